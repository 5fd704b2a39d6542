//! The file formats for limits and usage.
