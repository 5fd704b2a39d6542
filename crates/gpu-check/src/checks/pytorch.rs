//! PyTorch, which reaches the driver through NVIDIA's runtime library and so cannot be simulated.

use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::memory::{LIMIT, LIMITED};
use super::{Check, PATIENCE, near};
use crate::child::Child;
use crate::finding::Finding;
use crate::gpu::mib;
use crate::rig::{Access, Rig};

const PROGRAM: &str = include_str!("pytorch.py");

/// Each allocator takes its memory through another family of calls.
const ALLOCATORS: [(&str, &str); 3] = [
    ("native", "backend:native"),
    ("expandable", "expandable_segments:True"),
    ("async", "backend:cudaMallocAsync"),
];

pub fn checks() -> Vec<Check> {
    let memory = ALLOCATORS.map(|(name, setting)| {
        let promise = "PyTorch sees the limit, gets its usual error there, and carries on.";
        check(&format!("memory-{name}"), promise, move |rig| memory(rig, setting))
    });
    let promise = "PyTorch runs at full speed in a share, and a cap holds it, with graphs too.";
    memory.into_iter().chain([check("compute", promise, compute)]).collect()
}

fn check(
    name: &str,
    promise: &'static str,
    body: impl Fn(&Rig) -> Result<Finding> + 'static,
) -> Check {
    let body =
        move |rig: &Rig| obstacle(rig).map_or_else(|| body(rig), |it| Ok(Finding::not_run(it)));
    Check { patience: 2 * PATIENCE, ..Check::new(format!("pytorch.{name}"), promise, body) }
}

fn obstacle(rig: &Rig) -> Option<String> {
    if rig.card.simulated {
        return Some("PyTorch cannot start on a simulated card".into());
    }
    match ask(&mut Command::new(&rig.python), "installed") {
        Ok(true) => None,
        Ok(false) => Some(format!("{} has no PyTorch; name another with --python", rig.python)),
        Err(error) => Some(format!("{error:#}")),
    }
}

fn ask<T: DeserializeOwned>(python: &mut Command, question: &str) -> Result<T> {
    Child::start(python.args(["-c", PROGRAM, question]))?.hear(PATIENCE * 3 / 2)
}

fn memory(rig: &Rig, allocator: &str) -> Result<Finding> {
    #[derive(Deserialize)]
    struct Seen {
        version: String,
        total: u64,
        held: u64,
        recovered: bool,
    }
    let mut python = rig.command(Access::Share(LIMITED), &rig.python)?;
    let seen: Seen = ask(python.env("PYTORCH_CUDA_ALLOC_CONF", allocator), "memory")?;
    let (total, held) = (mib(seen.total), mib(seen.held));
    let holds = total == mib(LIMIT) && (2560.0..total).contains(&held) && seen.recovered;
    let then = if seen.recovered { "carried on" } else { "computed wrongly" };
    let seen = format!("PyTorch {} got {held:.0} of {total:.0} MiB, and {then}", seen.version);
    let expected = "it gets 2560 MiB or more of 4096, but not all, and carries on";
    Ok(Finding::judged(holds, expected, seen).with("held_mib", held))
}

fn compute(rig: &Rig) -> Result<Finding> {
    let rates = |access| {
        let question = if rig.quick { "speed-briefly" } else { "speed" };
        ask::<[f64; 2]>(&mut rig.command(access, &rig.python)?, question)
    };
    let bare = rates(Access::Bare)?;
    let parts =
        |flags| rates(Access::Share(flags)).map(|it| [0, 1].map(|at| 100.0 * it[at] / bare[at]));
    let [free, free_graph] = parts("--memory 4Gi --compute 50")?;
    let [capped, capped_graph] = parts("--memory 4Gi --compute-limit 30")?;

    // A card that rests between bursts runs at a higher clock, so a cap is given more room here.
    let holds =
        free.min(free_graph) >= 97.0 && near(capped, 30.0, 5.0) && near(capped_graph, 30.0, 5.0);
    let seen = format!(
        "uncapped {free:.1}% (graph {free_graph:.1}%), \
         at a cap of 30 {capped:.1}% (graph {capped_graph:.1}%)"
    );
    let finding = rig.timed(holds, "97% of bare or more, and 25 to 35% at the cap", seen);
    let finding = finding.with("uncapped_percent", free).with("uncapped_graph_percent", free_graph);
    Ok(finding.with("capped_percent", capped).with("capped_graph_percent", capped_graph))
}
