//! Kerf's development commands.

fn main() {}
