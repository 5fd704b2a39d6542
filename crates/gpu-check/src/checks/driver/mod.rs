//! What the simulator and the limiter assume about the driver, checked with no limiter in the way.

mod capture;
mod interface;
mod memory;
mod monitoring;
mod time;

use super::Check;

pub fn checks() -> Vec<Check> {
    let groups = [
        monitoring::checks(),
        interface::checks(),
        memory::checks(),
        time::checks(),
        capture::checks(),
    ];
    groups.into_iter().flatten().collect()
}
