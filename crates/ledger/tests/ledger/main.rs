//! The formats, as a host writes and reads them.

mod activity;
mod limits;
mod usage;
