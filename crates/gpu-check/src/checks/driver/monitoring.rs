//! What NVML tells the host.

use std::ffi::CString;
use std::time::{Duration, Instant};
use std::{fs, process};

use anyhow::Result;

use crate::checks::{Check, near};
use crate::child::poll;
use crate::finding::Finding;
use crate::gpu::family::PIECE;
use crate::gpu::nvml::Card;
use crate::gpu::{self, Gpu, mib};
use crate::rig::Rig;

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("driver.idle-card", "The other checks have the card to themselves.", idle),
        Check::new(
            "driver.nvml-processes",
            "NVML shows each process's memory at once, which is how surplus is found.",
            process_memory,
        ),
        Check::new(
            "driver.nvml-pids",
            "NVML's process ids are the caller's or the host's, so the limiter relies on neither.",
            pids,
        ),
        Check::new("driver.nvml-lag", "NVML's utilization is late, but not by seconds.", lag),
        Check::new(
            "driver.cgroup-limits",
            "Kerf cannot count on the driver's own memory limits. They are read, and never set.",
            cgroup_limits,
        ),
    ]
}

fn idle(rig: &Rig) -> Result<Finding> {
    let card = Card::of(&rig.card)?;
    let (free, processes) = (mib(card.memory()?.free), card.processes()?.len());
    let seen = format!("{processes} compute processes, {free:.0} MiB free");
    Ok(Finding::judged(processes == 0, "no compute process", seen).with("free_mib", free))
}

fn process_memory(rig: &Rig) -> Result<Finding> {
    let card = Card::of(&rig.card)?;
    let listed = || card.processes().map(|all| all.iter().map(|it| mib(it.usedGpuMemory)).sum());
    gpu::enter()?;
    let before: f64 = listed()?;
    gpu::allocate(PIECE)?;
    let rise = listed()? - before;
    let seen = format!("{before:.0} MiB listed, and then {rise:.0} MiB more");
    Ok(Finding::judged(near(rise, mib(PIECE), 4.0), "allocating 256 MiB lists 256 MiB more", seen))
}

fn pids(rig: &Rig) -> Result<Finding> {
    gpu::enter()?;
    let listed: Vec<_> = Card::of(&rig.card)?.processes()?.iter().map(|it| it.pid).collect();
    let whose = if listed.contains(&process::id()) { "the caller's" } else { "not the caller's" };
    let seen = format!("{whose}: process {} is told {listed:?}", process::id());
    Ok(Finding::noted("the caller's, or in a container the host's", seen))
}

fn lag(rig: &Rig) -> Result<Finding> {
    let (card, gpu) = (Card::of(&rig.card)?, Gpu::open()?);
    let patience = Duration::from_secs(3);
    poll(patience, || Ok((card.busy_percent()? < 10).then_some(())))?;
    let start = Instant::now();
    let noticed = poll(patience, || {
        gpu.spin(Duration::from_millis(10))?;
        Ok((card.busy_percent()? >= 50).then(|| start.elapsed().as_secs_f64() * 1e3))
    })?;
    gpu::synchronize()?;
    let expected = "a busy card shows as half busy within 2000 ms";
    Ok(match noticed {
        Some(lag) => {
            rig.timed(lag <= 2000.0, expected, format!("after {lag:.0} ms")).with("lag_ms", lag)
        }
        None => rig.timed(false, expected, format!("not after {patience:?}")),
    })
}

fn cgroup_limits(rig: &Rig) -> Result<Finding> {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = cgroups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let seen = match Card::of(&rig.card)?.limits_of(&CString::new(format!("/sys/fs/cgroup{own}"))?)
    {
        Ok(it) => format!("soft limit {}, hard limit {}, {} bytes used", it.soft, it.hard, it.used),
        Err(failure) => failure.to_string(),
    };
    Ok(Finding::noted("nothing: only the newest drivers have them", seen))
}
