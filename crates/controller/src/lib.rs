//! The webhook and the scheduling loop.

pub mod webhook;

pub mod translate;
pub mod volumes;
