//! Runs Kerf's placement on a recorded trace.
