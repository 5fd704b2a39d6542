//! The library that holds a workload to its limits.
