//! Where a pod goes, or why it waits.

pub mod constraints;
