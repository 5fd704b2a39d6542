//! The webhook and the scheduling loop.
