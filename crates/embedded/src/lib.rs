//! The shared libraries that kerf carries and hands out.
