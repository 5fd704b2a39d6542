//! The webhook and the scheduling loop.

pub mod webhook;
