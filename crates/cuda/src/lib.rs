//! The one table of CUDA and NVML entry points.
