//! The management library, as `libnvidia-ml.so.1` exports it.

mod constants;
mod results;
mod table;
mod types;

pub use core::ffi::{c_char, c_ulong, c_void};

pub use constants::*;
pub use results::*;
pub use types::*;
