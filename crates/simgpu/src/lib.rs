//! The simulated cards, which all processes of a machine share. It plays the kernel module's part.
//!
//! ```text
//! cuda/, nvml/, smi/  ->  Machine  ->  Card (a mapped file)  ->  State  ->  timeslice::Engine
//! ```
//!
//! [`timeslice`] and [`State`] are pure. No process runs the card: whichever one looks at it next
//! brings it up to date from the clock. The crate uses `kerf-simgpu-machine` and `libc`.

#![allow(unsafe_code, reason = "it maps files, takes locks and receives C pointers")]

#[macro_use]
mod words;

mod card;
mod driver_root;
pub mod ffi;
mod meter;
mod state;
pub mod system;
pub mod timeslice;

pub use card::{Card, Seat};
pub use driver_root::Machine;
pub use kerf_simgpu_machine as machine;
pub use meter::{Meter, Sample};
pub use state::{Client, State};
