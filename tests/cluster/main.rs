//! Kerf on Kubernetes 1.34 with cgroup v2: nodes `n1` and `n2`, each with two simulated A100s.

#![allow(clippy::unwrap_used, reason = "a test's helpers may panic")]

<<<<<<< HEAD
mod registry;
mod sharing;
mod test_cluster;
=======
mod admission;
mod chart;
mod races;
mod restarts;
mod sharing;
mod tampering;
>>>>>>> 92e591a (Test admission, the chart, restarts, races and tampering on a cluster)
