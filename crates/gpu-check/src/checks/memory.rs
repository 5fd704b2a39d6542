//! Memory limits, from inside a share.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Check, near};
use crate::child::poll;
use crate::finding::Finding;
use crate::gpu::family::{FAMILIES, PIECE, Take};
use crate::gpu::nvml::Card;
use crate::gpu::{self, Gpu, MIB, mib};
use crate::rig::{Access, Rig};
use crate::worker::{Order, STEP, Worker};

pub const LIMIT: usize = 4096 * MIB;
pub const LIMITED: &str = "--memory 4Gi";

/// How long the host may take to see a change through NVML, on a busy machine.
const SETTLING: Duration = Duration::from_secs(20);

pub fn checks() -> Vec<Check> {
    let families = FAMILIES.map(|(name, take)| {
        let promise = "Every way of allocating is charged, refused at the limit, and credited.";
        Check::new(format!("memory.family.{name}"), promise, move |_| family(take))
    });
    let others = [
        Check::new("memory.reported", "CUDA and NVML show the limit as the card's size.", reported),
        Check::new("memory.shared", "Racing processes never pass their limit together.", shared),
        Check::new("memory.killed", "A killed process's memory comes back.", killed),
        Check::new("memory.surplus", "Memory that passes no hook lowers the allowance.", surplus),
    ];
    families.into_iter().chain(others).map(|check| check.under(LIMITED)).collect()
}

fn family(take: Take) -> Result<Finding> {
    let gpu = Gpu::open()?;
    ensure!(gpu::memory()?.1 == mib(LIMIT), "the limiter is not in effect");
    // Leaves room for one piece, and not for two.
    while gpu::free()? > 1.5 * mib(PIECE) {
        gpu::allocate(STEP)?;
    }
    let room = gpu::free()?;
    let undo = take(&gpu)?;
    let charged = room - gpu::free()?;
    let refused = gpu::refused(take(&gpu))?;
    undo()?;
    let kept = room - gpu::free()?;

    let holds = near(charged, mib(PIECE) + 4.0, 4.0) && refused && kept <= 8.0;
    let second = if refused { "refused" } else { "allowed" };
    let seen = format!("charged {charged:.0} MiB, a second {second}, {kept:.0} MiB kept");
    let finding = Finding::judged(holds, "charged 256 MiB, a second refused, 0 MiB kept", seen);
    Ok(finding.with("charged_mib", charged).with("kept_mib", kept))
}

fn reported(rig: &Rig) -> Result<Finding> {
    gpu::enter()?;
    gpu::allocate(PIECE)?;
    let ((free, total), nvml) = (gpu::memory()?, Card::of(&rig.card)?.memory()?);
    let (nvml_free, nvml_total) = (mib(nvml.free), mib(nvml.total));
    let holds = total == mib(LIMIT) && nvml_total == total && near(nvml_free, free, 8.0);
    let seen = format!(
        "CUDA has {free:.0} of {total:.0} MiB free, NVML {nvml_free:.0} of {nvml_total:.0}"
    );
    Ok(Finding::judged(holds, "both have the same free, of 4096 MiB", seen))
}

fn shared(rig: &Rig) -> Result<Finding> {
    let mut workers = Worker::start_all(rig, &[Access::Inherited; 3])?;
    let (before, _): (f64, f64) = workers[0].ask(&Order::Memory)?;
    workers.iter_mut().try_for_each(|worker| worker.tell(&Order::Fill(LIMIT / 2)))?;
    let got = workers.iter_mut().map(Worker::hear).collect::<Result<Vec<f64>>>()?;
    let sum: f64 = got.iter().sum();
    let said = workers.iter().any(|worker| worker.last_words().contains("the limit is 4Gi"));

    // The host may have corrected a context's charge meanwhile.
    workers.iter_mut().try_for_each(|worker| worker.ask(&Order::Empty))?;
    let (after, _): (f64, f64) = workers[0].ask(&Order::Memory)?;
    let room = before.max(after);
    let holds = sum <= room && before.min(after) - sum < mib(3 * STEP) && said;
    let told = if said { "were told why" } else { "were not told why" };
    let seen = format!("three got {sum:.0} of the {room:.0} MiB left, and {told}");
    Ok(Finding::judged(holds, "they fill what is left, get no more, and are told why", seen))
}

fn killed(rig: &Rig) -> Result<Finding> {
    gpu::enter()?;
    let before = gpu::free()?;
    let kills = if rig.quick { 3 } else { 8 };
    for kill in 0..kills {
        let mut victim = Worker::start(rig, Access::Inherited)?;
        let held: f64 = victim.ask(&Order::Fill(LIMIT / 2))?;
        ensure!(gpu::free()? <= before - held, "a sibling's {held} MiB were not counted");
        victim.ask::<()>(&Order::Churn)?;
        // So that each dies at another point of a call.
        thread::sleep(Duration::from_micros(700) * kill);
    }
    poll(SETTLING, || Ok((gpu::free()? >= before - 8.0).then_some(())))?;
    let (lost, refused) = (before - gpu::free()?, gpu::refused(gpu::allocate(LIMIT * 3 / 4))?);
    let then = if refused { "refused" } else { "allowed" };
    let seen = format!("{lost:.0} MiB lost in {kills} kills, and then 3072 MiB {then}");
    Ok(Finding::judged(lost <= 8.0 && !refused, "nothing lost, and 3072 MiB allowed", seen))
}

fn surplus(_: &Rig) -> Result<Finding> {
    let gpu = Gpu::open()?;
    let before = gpu::free()?;
    gpu.grow_stack()?;
    let start = Instant::now();
    let fall = poll(SETTLING, || Ok(Some(before - gpu::free()?).filter(|&fall| fall >= 32.0)))?;
    let (expected, waited) =
        ("the allowance falls after a kernel grows its stack", start.elapsed());
    Ok(match fall {
        Some(fall) => {
            Finding::judged(true, expected, format!("by {fall:.0} MiB, after {waited:.1?}"))
        }
        None => {
            Finding::judged(false, expected, "it did not; see driver.nvml-pids and driver.stack")
        }
    })
}
