//! How a card's time is divided, and what a process can learn of that.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::checks::{Check, near};
use crate::finding::Finding;
use crate::gpu::library::{Outcome, cu::*, out};
use crate::gpu::{self, DEVICE, Gpu};
use crate::rig::{Access, Rig};
use crate::worker::{Load, Order, Worker, now};

const LONG: Duration = Duration::from_millis(100);

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("driver.spin", "kerf_spin takes the time that it is given.", spin),
        Check::new("driver.queue", "Hundreds of launches return before any has run.", queue),
        Check::new(
            "driver.streams",
            "The simulator runs one process's streams in turn. A real card may overlap them.",
            streams,
        ),
        Check::new(
            "driver.neighbour",
            "Busy processes get equal turns, and the time between events includes the other's.",
            neighbour,
        ),
        Check::new("driver.event-delay", "An event on an idle stream is stamped at once.", delay),
        Check::new("driver.event-context", "An event can be read from any context.", context),
        Check::new("driver.time-slice", "A turn on the card lasts from 1 to 5 ms.", time_slice),
    ]
}

/// A first launch loads the kernel, and that is not to be timed.
fn warm() -> Result<Gpu> {
    let gpu = Gpu::open()?;
    gpu.spin(Duration::ZERO)?;
    gpu::synchronize()?;
    Ok(gpu)
}

fn time_long_kernel(gpu: &Gpu) -> Outcome<f64> {
    let start = gpu.mark()?;
    gpu.spin(LONG)?;
    gpu.mark()?.milliseconds_since(&start)
}

/// A process that keeps the card busy until it is dropped.
fn busy_neighbour(rig: &Rig) -> Result<Worker> {
    let mut worker = Worker::start(rig, Access::Bare)?;
    let load = Load { kernel: Duration::from_millis(50), as_graph: false };
    worker.tell(&Order::Spin { load, from: now(), until: Duration::MAX })?;
    Ok(worker)
}

fn spin(rig: &Rig) -> Result<Finding> {
    let took = time_long_kernel(&warm()?)?;
    let seen = format!("100 ms took {took:.1} ms");
    Ok(rig.timed(near(took, 100.0, 2.0), "within 2%", seen).with("took_ms", took))
}

fn queue(rig: &Rig) -> Result<Finding> {
    let gpu = warm()?;
    gpu.spin(2 * LONG)?;
    let first = gpu.mark()?;
    let mut queued = 0;
    while queued < 4096 && !gpu.spin(Duration::ZERO).and_then(|()| first.has_passed())? {
        queued += 1;
    }
    gpu::synchronize()?;
    let seen = format!("{queued} launches returned");
    Ok(rig.timed(queued >= 256, "256 or more", seen).with("launch_count", f64::from(queued)))
}

fn streams(_: &Rig) -> Result<Finding> {
    let (one, other) = (warm()?, warm()?);
    let start = one.mark()?;
    one.spin(LONG)?;
    other.spin(LONG)?;
    let took = other.mark()?.milliseconds_since(&start)?;
    let seen = format!("two kernels of 100 ms on two streams took {took:.0} ms");
    Ok(Finding::noted("from 100 to 200 ms", seen).with("took_ms", took))
}

fn neighbour(rig: &Rig) -> Result<Finding> {
    let (gpu, _neighbour) = (warm()?, busy_neighbour(rig)?);
    // The neighbour starts during the first.
    let took = time_long_kernel(&gpu).and_then(|_| time_long_kernel(&gpu))?;
    let seen = format!("100 ms took {took:.0} ms beside a busy neighbour");
    Ok(rig.timed(near(took, 205.0, 25.0), "180 to 230 ms", seen).with("took_ms", took))
}

fn delay(rig: &Rig) -> Result<Finding> {
    let gpu = warm()?;
    let event = gpu.mark()?;
    let once = |_| {
        let start = Instant::now();
        gpu.record(&event)?;
        // A sleep would take longer than what is measured.
        while !event.has_passed()? {}
        Ok(start.elapsed().as_secs_f64() * 1e6)
    };
    let mut delays = (0..101).map(once).collect::<Outcome<Vec<_>>>()?;
    delays.sort_by(f64::total_cmp);
    let median = delays[delays.len() / 2];
    let seen = format!("it has passed after a median of {median:.1} µs");
    Ok(rig.timed(median <= 25.0, "within 25 µs", seen).with("delay_us", median))
}

fn context(_: &Rig) -> Result<Finding> {
    let gpu = warm()?;
    let (start, end) = (gpu.mark()?, gpu.mark()?);
    end.wait()?;
    // SAFETY: the result has room. The new context becomes the current one.
    unsafe { out(|context| cuCtxCreate_v2(context, 0, DEVICE)) }?;
    let passed = end.has_passed()?;
    end.milliseconds_since(&start)?;
    let seen = if passed { "it has passed, and has a time" } else { "it has not passed" };
    Ok(Finding::judged(passed, "it has passed, and has a time", seen))
}

/// The neighbour's turns show as gaps in a row of short kernels.
fn time_slice(rig: &Rig) -> Result<Finding> {
    let (gpu, _neighbour) = (warm()?, busy_neighbour(rig)?);
    // The row is queued while this runs, so that no gap is ours.
    gpu.spin(LONG)?;
    let short = |_| gpu.spin(Duration::from_micros(200)).and_then(|()| gpu.mark());
    let ends = (0..200).map(short).collect::<Outcome<Vec<_>>>()?;
    let gap = |pair: &[gpu::Event]| Ok(pair[1].milliseconds_since(&pair[0])? - 0.2);
    let mut gaps = ends.windows(2).map(gap).collect::<Outcome<Vec<_>>>()?;
    gaps.retain(|&gap| gap > 0.2);
    gaps.sort_by(f64::total_cmp);

    let expected = "a median of 1 to 5 ms, and up to 0.5 ms for switching";
    let Some(&median) = gaps.get(gaps.len() / 2) else {
        return Ok(rig.timed(false, expected, "the neighbour had no turn in 40 ms"));
    };
    let seen = format!("{} turns, with a median of {median:.2} ms", gaps.len());
    Ok(rig.timed((1.0..=5.5).contains(&median), expected, seen).with("slice_ms", median))
}
