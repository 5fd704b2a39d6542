//! Decides when a launch may go. It has no clock, file or driver but those that it is handed, so
//! its tests run it in virtual time. All times are nanoseconds.
//!
//! ```text
//! Lane (one stream) -> Meter (what its work took) -> Account (the tenant's limit and turns)
//! ```
//!
//! Tenants that want one card take turns on it. So the time between two of a tenant's events is its
//! own, and a tenant that waits after each kernel is not crowded out by one that queues thousands.

mod account;
mod lane;
mod meter;
mod rivals;
mod spans;
#[cfg(test)]
mod tests;

pub use account::{Account, Terms};
pub use lane::{Lane, Step};
pub use meter::{MARKS, Mark, Pass, Stream, Work};
pub use rivals::Rivals;

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

/// No honest time in a record is further ahead. It is thus the longest pause, and the longest hold.
const HORIZON: u64 = 10_000 * MS;

/// A time from a record, or 0 if it can only be damage or date from before a reboot.
fn believed(time: u64, now: u64) -> u64 {
    if time > now + HORIZON + 1000 * MS { 0 } else { time }
}
