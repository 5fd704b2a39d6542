//! What a share costs, beside the bare driver.

use std::time::Instant;

use anyhow::Result;

use super::Check;
use crate::finding::Finding;
use crate::rig::{Access, Rig};
use crate::worker::{Order, Worker};

/// Capped, so that launches are metered.
const METERED: Access = Access::Share("--memory 2Gi --compute-limit 90");

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("overhead.calls", "The limiter adds little to a call.", calls),
        Check::new("overhead.start", "A share adds little to a program's start.", start),
    ]
}

fn calls(rig: &Rig) -> Result<Finding> {
    let mut workers = Worker::start_all(rig, &[Access::Bare, METERED])?;
    let order = Order::TimeCalls { rounds: if rig.quick { 2 } else { 10 } };
    let mut best = [(f64::INFINITY, f64::INFINITY); 2];
    // In turns, so that both meet the same clocks and the same load.
    for _ in 0..5 {
        for (worker, best) in workers.iter_mut().zip(&mut best) {
            let (launch, pair): (f64, f64) = worker.ask(&order)?;
            *best = (best.0.min(launch), best.1.min(pair));
        }
    }
    let [(bare_launch, bare_pair), (launch, pair)] = best;
    let holds = launch <= 1.1 * bare_launch + 500.0 && pair <= 1.1 * bare_pair + 500.0;
    let seen = format!(
        "a launch takes {launch:.0} ns ({bare_launch:.0} bare), \
         allocating and freeing {pair:.0} ns ({bare_pair:.0} bare)"
    );
    let finding = rig.timed(holds, "each within 10% and 500 ns of bare", seen);
    let finding = finding.with("launch_ns", launch).with("bare_launch_ns", bare_launch);
    Ok(finding.with("allocate_free_ns", pair).with("bare_allocate_free_ns", bare_pair))
}

fn start(rig: &Rig) -> Result<Finding> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..if rig.quick { 1 } else { 3 } {
        for (access, best) in [Access::Bare, METERED].into_iter().zip(&mut best) {
            let start = Instant::now();
            let _worker = Worker::start(rig, access)?;
            *best = best.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    let [bare, shared] = best;
    let seen = format!("{shared:.0} ms to a first context with kerf run ({bare:.0} bare)");
    let finding = rig.timed(shared <= bare + 1000.0, "within 1000 ms of bare", seen);
    Ok(finding.with("start_ms", shared).with("bare_start_ms", bare))
}
