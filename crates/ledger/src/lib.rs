//! The files through which a host and a tenant (one container, or one `kerf run`) speak.
//!
//! ```text
//! host --limits--> limiter --usage--> host
//!                  limiter <--activity--> its neighbours
//! ```
//!
//! This crate owns their names and formats. It does no I/O and uses nothing but `core`, because the
//! limiter carries it into other people's processes.

#![no_std]

pub mod activity;
pub mod limits;
pub mod paths;
pub mod usage;
mod uuid;

pub use uuid::{CardUuid, InvalidUuid};

/// The most cards that one tenant can hold.
pub const MAX_CARDS: usize = 16;
