//! Kerf on Kubernetes 1.34 with cgroup v2: nodes `n1` and `n2`, each with two simulated A100s.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

mod admission;
mod autoscaling;
mod chart;
mod constraints;
mod delivery;
mod images;
mod overuse;
mod preemption;
mod quota;
mod races;
mod registry;
mod restarts;
mod sharing;
mod tampering;
mod test_cluster;
mod volumes;
mod why;
