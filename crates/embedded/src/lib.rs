//! The shared libraries that kerf carries and hands out, as bytes.
//!
//! They export the driver's names, so linking one would hijack the program that did. The build
//! script builds each with a cargo of its own instead.

pub mod simulator;

/// The limiter: preload it into a workload, with a directory laid out as `kerf_ledger::paths` says.
pub static LIMITER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libkerf-limiter.so"));
