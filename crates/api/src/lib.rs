//! Kerf's custom resources, and the dialects in which pods ask for GPUs.
