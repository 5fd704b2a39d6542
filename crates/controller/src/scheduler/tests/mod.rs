//! The scheduler as a whole, driven by the calls that the loop makes.

mod agents;
mod autoscaling;
mod grants;
mod placing;
mod preemption;
mod quota;
mod telling;
mod volumes;
mod world;
