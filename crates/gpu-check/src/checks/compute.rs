//! Compute shares. A real card does not say whose time it spent, so a tenant's part is the work that it
//! completed, as a percentage of what one bare process completes alone.

use std::time::Duration;

use anyhow::Result;
use kerf_cuda::driver::CU_STREAM_CAPTURE_MODE_GLOBAL;

use super::Check;
use crate::finding::Finding;
use crate::gpu::{self, Gpu};
use crate::rig::{Access, Rig};
use crate::worker::{Load, Order, Progress, Worker, now};

const PLAIN: Load = Load { kernel: Duration::from_millis(1), as_graph: false };

/// In a quick session's short window, a few kernels more or less are many points.
const GENEROUS_POINTS: f64 = 35.0;

/// One `kerf run`.
#[derive(Clone, Copy)]
struct Tenant {
    share: u8,
    cap: u8,
    /// How many of its processes are busy.
    processes: usize,
    /// Whether it sleeps until 250 ms before the window.
    wakes: bool,
    /// The least and the most that it should get, in percent.
    target: Option<(f64, f64)>,
}

impl Tenant {
    fn busy(share: u8, cap: u8) -> Self {
        Self { share, cap, processes: 1, wakes: false, target: None }
    }

    fn gets(self, percent: u8, points: f64) -> Self {
        let percent = f64::from(percent);
        Self { target: Some((percent - points, percent + points)), ..self }
    }

    fn gets_at_least(self, percent: f64) -> Self {
        Self { target: Some((percent, f64::INFINITY)), ..self }
    }
}

pub fn checks() -> Vec<Check> {
    let case = |name: &str, promise, load, tenants: &[Tenant]| {
        let tenants = tenants.to_vec();
        Check::new(format!("compute.{name}"), promise, move |rig| judge(rig, load, &tenants))
    };
    let (busy, capped) = (Tenant::busy, |cap| Tenant::busy(0, cap).gets(cap, 2.0));
    let cap = |name, load, tenant| case(name, "A cap holds, whatever the work.", load, &[tenant]);
    vec![
        cap("cap-10", PLAIN, capped(10)),
        cap("cap-30", PLAIN, capped(30)),
        cap("cap-50", PLAIN, capped(50)),
        cap("cap-80", PLAIN, capped(80)),
        cap("cap-short-kernels", Load { kernel: Duration::from_micros(20), ..PLAIN }, capped(30)),
        cap("cap-long-kernels", Load { kernel: Duration::from_millis(50), ..PLAIN }, capped(30)),
        cap("cap-graphs", Load { as_graph: true, ..PLAIN }, capped(30)),
        cap("cap-two-processes", PLAIN, Tenant { processes: 2, ..capped(30) }),
        case(
            "cap-among-neighbours",
            "A share that is also a cap is met beside busy neighbours.",
            PLAIN,
            &[busy(50, 50).gets(50, 5.0), busy(0, 100), busy(0, 100)],
        ),
        case(
            "shares",
            "Busy tenants each get their share.",
            PLAIN,
            &[20, 30, 50].map(|share| busy(share, 100).gets(share, 5.0)),
        ),
        case(
            "lending",
            "An idle neighbour's time is lent out.",
            PLAIN,
            &[busy(20, 100).gets_at_least(97.0), Tenant { processes: 0, ..busy(80, 100) }],
        ),
        case(
            "waking",
            "An idle tenant has its share within 250 ms of waking.",
            PLAIN,
            &[Tenant { wakes: true, ..busy(70, 100).gets_at_least(65.0) }, busy(30, 100)],
        ),
        Check::new("compute.capture", "Metering never ruins a capture.", capture)
            .under("--memory 2Gi --compute-limit 30"),
    ]
}

fn judge(rig: &Rig, load: Load, tenants: &[Tenant]) -> Result<Finding> {
    let wakes = tenants.iter().any(|tenant| tenant.wakes);
    let [warm_up, baseline, window] = match (rig.quick, wakes) {
        (true, _) => [250, 150, 500],
        (false, true) => [1000, 1000, 1000],
        (false, false) => [1000, 1000, 10_000],
    }
    .map(Duration::from_millis);

    let alone = vec![(Worker::start(rig, Access::Bare)?, Tenant::busy(0, 100))];
    let unshared = rates(alone, load, warm_up / 4, baseline)?[0];
    let rates = rates(start(rig, tenants)?, load, warm_up, window)?;
    let parts: Vec<_> = rates.iter().map(|rate| 100.0 * rate / unshared).collect();

    let seen: Vec<_> = parts.iter().map(|part| format!("{part:.1}%")).collect();
    let seen = seen.join(", ") + " of the unshared work";
    let generous = f64::from(tenants[0].cap) + GENEROUS_POINTS;
    let finding = if rig.quick && tenants.len() == 1 && generous < 100.0 {
        // A busy machine can lower the baseline, but cannot shorten a kernel.
        let filled = 100.0 * rates[0] * load.kernel.as_secs_f64();
        let expected = format!("kernels fill at most {generous}% of the time");
        Finding::judged(filled <= generous, expected, seen)
    } else {
        let targets = tenants.iter().zip(&parts).filter_map(|(it, part)| Some((it.target?, part)));
        let holds = targets.clone().all(|((least, most), part)| (least..=most).contains(part));
        let describe = |((least, most), _): ((f64, f64), _)| match most.is_finite() {
            true => format!("{least} to {most}%"),
            false => format!("{least}% or more"),
        };
        rig.timed(holds, targets.map(describe).collect::<Vec<_>>().join(", "), seen)
    };
    let finding = finding.with("unshared_kernels_per_second", unshared);
    Ok((1..)
        .zip(parts)
        .fold(finding, |it, (n, part)| it.with(&format!("tenant_{n}_percent"), part)))
}

fn start(rig: &Rig, tenants: &[Tenant]) -> Result<Vec<(Worker, Tenant)>> {
    let flags =
        |it: &Tenant| format!("--memory 2Gi --compute {} --compute-limit {}", it.share, it.cap);
    let flags: Vec<_> = tenants.iter().map(flags).collect();
    let accesses: Vec<_> = flags.iter().map(|flags| Access::Share(flags)).collect();
    let mut workers = Worker::start_all(rig, &accesses)?;
    for (worker, tenant) in workers.iter_mut().zip(tenants) {
        (1..tenant.processes).try_for_each(|_| worker.ask(&Order::Recruit))?;
    }
    Ok(workers.into_iter().zip(tenants.iter().copied()).collect())
}

/// The kernels that each tenant completes in a second, within one window that they all share.
fn rates(
    mut tenants: Vec<(Worker, Tenant)>,
    load: Load,
    warm_up: Duration,
    window: Duration,
) -> Result<Vec<f64>> {
    let start = now();
    let (opens, until) = (start + warm_up, start + warm_up + window);
    for (worker, tenant) in tenants.iter_mut().filter(|(_, tenant)| tenant.processes > 0) {
        let from = if tenant.wakes { opens - Duration::from_millis(250) } else { start };
        worker.tell(&Order::Spin { load, from, until })?;
    }
    let rate = |(worker, tenant): &mut (Worker, Tenant)| {
        let all: Vec<Progress> = if tenant.processes > 0 { worker.hear()? } else { Vec::new() };
        let within = |progress: &Progress| done_by(progress, until) - done_by(progress, opens);
        Ok(all.iter().map(within).fold(0.0, |sum, done| sum + done) / window.as_secs_f64())
    };
    tenants.iter_mut().map(rate).collect()
}

/// How many kernels were complete at a time, taking each batch to progress evenly.
fn done_by(progress: &[(Duration, u32)], time: Duration) -> f64 {
    let (before, after) = progress.split_at(progress.partition_point(|&(at, _)| at <= time));
    match (before.last(), after.first()) {
        (None, _) => 0.0,
        (Some(&(_, done)), None) => f64::from(done),
        (Some(&(from, done)), Some(&(to, next))) => {
            f64::from(done) + f64::from(next - done) * (time - from).div_duration_f64(to - from)
        }
    }
}

/// Each capture begins with work outstanding, when the limiter most wants to look at the card.
fn capture(rig: &Rig) -> Result<Finding> {
    let gpu = Gpu::open()?;
    let launch = || (0..10).try_for_each(|_| gpu.spin(PLAIN.kernel));
    let (rounds, mut wrong) = (if rig.quick { 5 } else { 30 }, Vec::new());
    for round in 0..rounds {
        launch()?;
        match gpu.capture(CU_STREAM_CAPTURE_MODE_GLOBAL, launch) {
            Ok(graph) => gpu.replay(&graph)?,
            Err(failure) => wrong.push(format!("in round {round}, {failure}")),
        }
    }
    gpu::synchronize()?;
    Ok(Finding::of_cases(rounds, &wrong, "a capture under a cap succeeds, and its graph runs"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_straddles_a_time_counts_in_proportion() {
        let progress =
            [(10, 0), (20, 5), (60, 10)].map(|(at, done)| (Duration::from_secs(at), done));
        let done = [5, 10, 20, 30, 60, 99].map(|at| done_by(&progress, Duration::from_secs(at)));
        assert_eq!(done, [0.0, 0.0, 5.0, 6.25, 10.0, 10.0]);
    }
}
