//! A process with a context of its own, which does as a check tells it. Dropping it kills it.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use kerf_cuda::driver::CU_STREAM_CAPTURE_MODE_GLOBAL;
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::checks::PATIENCE;
use crate::child::{Child, answer};
use crate::gpu::{self, Gpu, MIB};
use crate::rig::{Access, Rig};

/// The step in which [`Order::Fill`] allocates.
pub const STEP: usize = 32 * MIB;

/// About how much work is launched between two looks at the card's progress.
const BATCH: Duration = Duration::from_millis(5);

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Gives the free and the total MiB.
    Memory,
    /// Allocates until it is refused or has this many bytes, and gives the MiB that it got.
    Fill(usize),
    /// Frees all that it has filled.
    Empty,
    /// Answers, and then allocates and frees until it is killed.
    Churn,
    /// Starts another worker in its own share, which will spin whenever it does.
    Recruit,
    /// Keeps the card busy between two readings of [`now`], and gives each process's [`Progress`].
    Spin { load: Load, from: Duration, until: Duration },
    /// Gives the nanoseconds that a launch takes at best, and that allocating and freeing does.
    TimeCalls { rounds: u32 },
}

/// A stream of equal kernels.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Load {
    pub kernel: Duration,
    pub as_graph: bool,
}

/// How many kernels were complete at each of a series of times.
pub type Progress = Vec<(Duration, u32)>;

pub struct Worker(Child);

impl Worker {
    /// Starts several at once, and waits until each has its context.
    pub fn start_all(rig: &Rig, accesses: &[Access]) -> Result<Vec<Self>> {
        let spawn = |&access| Self::spawn(rig, access);
        let workers = accesses.iter().map(spawn).collect::<Result<Vec<_>>>()?;
        workers.into_iter().map(Self::ready).collect()
    }

    pub fn start(rig: &Rig, access: Access) -> Result<Self> {
        Self::spawn(rig, access)?.ready()
    }

    fn spawn(rig: &Rig, access: Access) -> Result<Self> {
        Child::start(rig.command(access, &rig.program)?.arg("work")).map(Self)
    }

    fn ready(mut self) -> Result<Self> {
        self.hear().map(|()| self)
    }

    pub fn tell(&mut self, order: &Order) -> Result<()> {
        self.0.tell(order)
    }

    /// Gives up before the check's own deadline, so that the worker's last words are reported.
    pub fn hear<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.0.hear(PATIENCE * 2 / 3)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, order: &Order) -> Result<T> {
        self.tell(order)?;
        self.hear()
    }

    pub fn last_words(&self) -> String {
        self.0.last_words()
    }
}

/// A clock that all processes share.
pub fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

pub fn serve() -> Result<()> {
    let gpu = Gpu::open()?;
    let (mut recruits, mut held) = (Vec::new(), Vec::new());
    answer(&())?;
    for line in io::stdin().lines() {
        match serde_json::from_str(&line?)? {
            Order::Memory => answer(&gpu::memory()?)?,
            Order::Fill(most) => {
                while held.len() * STEP < most {
                    if gpu::refused(gpu::allocate(STEP).map(|address| held.push(address)))? {
                        break;
                    }
                }
                answer(&gpu::mib(held.len() * STEP))?;
            }
            Order::Empty => answer(&held.drain(..).try_for_each(gpu::release)?)?,
            Order::Churn => {
                answer(&())?;
                loop {
                    gpu::release(gpu::allocate(STEP)?)?;
                }
            }
            Order::Recruit => {
                recruits.push(Worker::start(&Rig::inherited()?, Access::Inherited)?);
                answer(&())?;
            }
            order @ Order::Spin { load, from, until } => {
                recruits.iter_mut().try_for_each(|recruit| recruit.tell(&order))?;
                let mut all = vec![spin(&gpu, load, from, until)?];
                for recruit in &mut recruits {
                    all.extend(recruit.hear::<Vec<Progress>>()?);
                }
                answer(&all)?;
            }
            Order::TimeCalls { rounds } => {
                let launch = best_nanoseconds(rounds, || Ok(gpu.spin(Duration::ZERO)?))?;
                let pair = best_nanoseconds(rounds, || Ok(gpu::release(gpu::allocate(STEP)?)?))?;
                answer(&(launch, pair))?;
            }
        }
    }
    Ok(())
}

/// Launches each batch before it waits for the last, so that the card never runs dry.
fn spin(gpu: &Gpu, load: Load, from: Duration, until: Duration) -> Result<Progress> {
    let kernels = u32::try_from(BATCH.as_nanos().div_ceil(load.kernel.as_nanos()))?;
    let launch = || (0..kernels).try_for_each(|_| gpu.spin(load.kernel));
    let graph = load.as_graph.then(|| gpu.capture(CU_STREAM_CAPTURE_MODE_GLOBAL, launch));
    let graph = graph.transpose()?;
    let submit = |end| {
        graph.as_ref().map_or_else(launch, |graph| gpu.replay(graph)).and_then(|()| gpu.record(end))
    };
    let ends = [gpu.mark()?, gpu.mark()?];

    thread::sleep(from.saturating_sub(now()));
    let mut progress = vec![(now(), 0)];
    submit(&ends[0])?;
    for batch in 1_u32.. {
        submit(&ends[batch as usize % 2])?;
        ends[(batch as usize - 1) % 2].wait()?;
        let time = now();
        progress.push((time, batch * kernels));
        if time >= until {
            break;
        }
    }
    gpu::synchronize()?;
    Ok(progress)
}

/// The best round is the one that the rest of the machine disturbed least.
fn best_nanoseconds(rounds: u32, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    const CALLS: u32 = 50;
    let mut best = Duration::MAX;
    for _ in 0..rounds {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        best = best.min(start.elapsed());
        gpu::synchronize()?;
    }
    Ok(best.as_secs_f64() * 1e9 / f64::from(CALLS))
}
