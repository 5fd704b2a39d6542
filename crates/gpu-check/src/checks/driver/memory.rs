//! What takes a card's memory, how much, and when.

use anyhow::Result;

use crate::checks::{Check, near};
use crate::finding::Finding;
use crate::gpu::family::{self, FAMILIES, PHYSICAL, PIECE};
use crate::gpu::library::{Outcome, cu::*, out};
use crate::gpu::nvml::Card;
use crate::gpu::{self, DEVICE, Gpu, MIB, mib};
use crate::rig::{Access, Rig};
use crate::worker::{Order, Worker};

/// The driver's own bookkeeping comes and goes in a few blocks of 2 MiB.
const SLACK: f64 = 8.0;

pub fn checks() -> Vec<Check> {
    let check = |name, assumption, body: fn(&Rig) -> _| Check::new(name, assumption, body);
    vec![
        check("driver.reserved", "What can be granted is NVML's total less its reserve.", reserved),
        check("driver.context", "The limiter's estimate of a context errs high.", context),
        check(
            "driver.granularity",
            "Memory comes in 2 MiB blocks, which small buffers share.",
            blocks,
        ),
        check("driver.sizes", "No way of allocating takes more than the limiter works out.", sizes),
        check("driver.managed", "Managed memory takes nothing until it is touched.", managed),
        check("driver.pool", "A pool grows by 32 MiB, and keeps freed memory if asked to.", pool),
        check("driver.mapping", "A released handle's memory lasts until it is unmapped.", mapping),
        check(
            "driver.graph-memory",
            "A graph holds memory from launch until it is trimmed.",
            graph,
        ),
        check("driver.lazy-loading", "A library takes its memory at first use.", lazy_loading),
        check(
            "driver.stack",
            "A launch can take memory, with no call for a limiter to see.",
            stack,
        ),
    ]
}

/// Tells how many MiB have been taken since it was made.
fn meter() -> Outcome<impl Fn() -> Outcome<f64>> {
    let start = gpu::free()?;
    Ok(move || Ok(start - gpu::free()?))
}

/// Judges a series of readings: when each was taken, and the MiB expected and seen.
fn series(readings: &[(&str, f64, f64)]) -> Finding {
    let list = |figure: fn(&(&str, f64, f64)) -> f64| {
        let parts = readings.iter().map(|it| format!("{:.0} MiB {}", figure(it), it.0));
        parts.collect::<Vec<_>>().join(", ")
    };
    let holds = readings.iter().all(|&(_, expected, seen)| near(seen, expected, SLACK));
    Finding::judged(holds, list(|it| it.1), list(|it| it.2))
}

fn reserved(rig: &Rig) -> Result<Finding> {
    let nvml = Card::of(&rig.card)?.memory()?;
    gpu::enter()?;
    let (total, reserved, cuda) = (mib(nvml.total), mib(nvml.reserved), gpu::memory()?.1);
    let seen = format!("NVML has {total:.0} MiB with {reserved:.0} reserved; CUDA has {cuda:.0}");
    let finding = Finding::judged(near(cuda, total - reserved, SLACK), "CUDA has the rest", seen);
    Ok(finding.with("reserved_mib", reserved).with("cuda_total_mib", cuda))
}

fn context(rig: &Rig) -> Result<Finding> {
    let card = Card::of(&rig.card)?;
    let before = mib(card.memory()?.used);
    gpu::enter()?;
    let taken = mib(card.memory()?.used) - before;
    let mut limited = Worker::start(rig, Access::Share("--memory 2Gi"))?;
    let (free, total): (f64, f64) = limited.ask(&Order::Memory)?;
    let charged = total - free;
    let seen = format!("it takes {taken:.0} MiB, and is charged {charged:.0}");
    let finding =
        Finding::judged(taken > 0.0 && taken <= charged + SLACK, "no more than is charged", seen);
    Ok(finding.with("taken_mib", taken).with("charged_mib", charged))
}

fn blocks(_: &Rig) -> Result<Finding> {
    gpu::enter()?;
    let many = |count: u32, bytes| {
        let taken = meter()?;
        (0..count).try_for_each(|_| gpu::allocate(bytes).map(drop)).and_then(|()| taken())
    };
    // SAFETY: the result has room.
    let least = unsafe { out(|bytes| cuMemGetAllocationGranularity(bytes, &PHYSICAL, 0)) }?;
    Ok(series(&[
        ("for 32 of just over 1 MiB", 64.0, many(32, MIB + 1)?),
        ("for 32 of just over 2 MiB", 128.0, many(32, 2 * MIB + 1)?),
        ("for 1024 of 64 KiB", 64.0, many(1024, 64 << 10)?),
        ("for 32 of cuMemCreate's least", 64.0, 32.0 * mib(least)),
    ]))
}

fn sizes(_: &Rig) -> Result<Finding> {
    let gpu = Gpu::open()?;
    let (mut figures, mut wrong) = (Vec::new(), Vec::new());
    for (name, take) in FAMILIES {
        let taken = meter()?;
        let undo = match take(&gpu) {
            Err(failure) if failure.is_unsupported() => continue,
            undo => undo?,
        };
        let held = taken()?;
        undo()?;
        let kept = taken()?;
        if held > mib(PIECE) + SLACK || kept > SLACK {
            wrong.push(format!("{name} took {held:.0} MiB and kept {kept:.0}"));
        }
        figures.push((format!("{name}_mib"), held));
    }
    let finding = Finding::of_cases(figures.len(), &wrong, "256 MiB takes no more, and comes back");
    Ok(figures.iter().fold(finding, |finding, (name, held)| finding.with(name, *held)))
}

fn managed(_: &Rig) -> Result<Finding> {
    let (gpu, taken) = (Gpu::open()?, meter()?);
    let _held = family::managed(&gpu)?;
    Ok(series(&[("for 256 MiB untouched", 0.0, taken()?)]))
}

fn pool(_: &Rig) -> Result<Finding> {
    let (gpu, taken) = (Gpu::open()?, meter()?);
    let mut threshold = u64::MAX;
    // SAFETY: the pool and the stream are alive, and both attributes have 64 bits.
    unsafe {
        let pool = out(|pool| cuDeviceGetDefaultMemPool(pool, DEVICE))?;
        cuMemFreeAsync(out(|at| cuMemAllocAsync(at, 1, gpu.stream))?, gpu.stream)?;
        let step = taken()?;
        gpu::synchronize()?;
        let synchronized = taken()?;

        cuMemPoolSetAttribute(
            pool,
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            (&raw mut threshold).cast(),
        )?;
        family::stream_ordered(&gpu)?()?;
        let kept = taken()?;
        let said = out(|bytes: *mut u64| {
            cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, bytes.cast())
        })?;
        cuMemPoolTrimTo(pool, 0)?;
        Ok(series(&[
            ("for a byte", 32.0, step),
            ("synchronised", 0.0, synchronized),
            ("kept", mib(PIECE), kept),
            ("reported", mib(PIECE), mib(said)),
            ("trimmed", 0.0, taken()?),
        ]))
    }
}

fn mapping(_: &Rig) -> Result<Finding> {
    let (gpu, taken) = (Gpu::open()?, meter()?);
    let unmap = family::physical(&gpu)?;
    let mapped = taken()?;
    unmap()?;
    Ok(series(&[("released but mapped", mib(PIECE), mapped), ("unmapped", 0.0, taken()?)]))
}

fn graph(_: &Rig) -> Result<Finding> {
    let (gpu, taken) = (Gpu::open()?, meter()?);
    // SAFETY: the stream is alive, and the attribute has 64 bits.
    unsafe {
        let temporary =
            || cuMemFreeAsync(out(|at| cuMemAllocAsync(at, PIECE, gpu.stream))?, gpu.stream);
        let graph = gpu.capture(CU_STREAM_CAPTURE_MODE_GLOBAL, || temporary().and(temporary()))?;
        let instantiated = taken()?;
        gpu.replay(&graph)?;
        gpu::synchronize()?;
        let ran = taken()?;
        let said = out(|bytes: *mut u64| {
            cuDeviceGetGraphMemAttribute(
                DEVICE,
                CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                bytes.cast(),
            )
        })?;
        cuDeviceGraphMemTrim(DEVICE)?;
        Ok(series(&[
            ("instantiated", 0.0, instantiated),
            ("after two temporaries in turn", mib(PIECE), ran),
            ("reported", mib(PIECE), mib(said)),
            ("trimmed", 0.0, taken()?),
        ]))
    }
}

fn lazy_loading(_: &Rig) -> Result<Finding> {
    gpu::enter()?;
    let taken = meter()?;
    // SAFETY: the library is loaded, and each result has room.
    unsafe {
        if out(|mode| cuModuleGetLoadingMode(mode))? != CU_MODULE_LAZY_LOADING {
            return Ok(Finding::not_run("loading is eager here; set CUDA_MODULE_LOADING=LAZY"));
        }
        let library = family::load_library()?;
        let loaded = taken()?;
        out(|module| cuLibraryGetModule(module, library))?;
        Ok(series(&[("loaded", 0.0, loaded), ("in a context", mib(PIECE), taken()?)]))
    }
}

fn stack(_: &Rig) -> Result<Finding> {
    let (gpu, taken) = (Gpu::open()?, meter()?);
    // SAFETY: the result has room.
    let count = |of| unsafe { out(|value| cuDeviceGetAttribute(value, of, DEVICE)) }.map(f64::from);
    let threads = count(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        * count(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
    gpu.grow_stack()?;
    let (modelled, taken) = (threads * 3.0 / 1024.0, taken()?);
    let expected = format!("about {modelled:.0} MiB: 3 KiB more for each thread of the card");
    let seen = format!("a kernel with a stack of 4 KiB took {taken:.0} MiB");
    Ok(Finding::judged(near(taken, modelled, modelled / 4.0), expected, seen)
        .with("taken_mib", taken))
}
