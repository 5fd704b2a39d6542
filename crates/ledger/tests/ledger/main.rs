//! The formats, as a host writes and reads them.

mod limits;
mod usage;
