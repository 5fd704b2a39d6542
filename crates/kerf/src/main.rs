//! Shares NVIDIA GPUs among workloads, on Kubernetes or on one machine.

fn main() {}
