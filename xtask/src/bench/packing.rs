//! How well, and how fast, Kerf's policy packs, beside FGD.

use std::path::{self, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::json;

use super::report;
use crate::process::Run;
use crate::workspace;

/// Each list of the published trace, with Kerf's target and FGD's published figure.
const PUBLISHED: [(&str, f64, f64); 6] = [
    ("default", 95.9, 95.39),
    ("cpu250", 94.4, 93.41),
    ("gpushare60", 91.9, 91.40),
    ("gpushare100", 88.0, 86.90),
    ("gpuspec33", 95.8, 94.55),
    ("multigpu50", 97.6, 97.18),
];

#[derive(clap::Args)]
pub struct Args {
    /// The folder with Alibaba's openb_*.csv files; without it, only synthetic workloads run
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,
    /// How many seeds each figure is the mean of
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    seeds: u16,
}

#[derive(Serialize)]
struct Workload {
    group: String,
    name: String,
    kerf: Packing,
    fgd: Packing,
}

#[derive(Clone, Copy, Serialize)]
struct Packing {
    allocated_percent: f64,
    starved_percent: f64,
    decisions_per_second: f64,
}

#[derive(Serialize)]
struct Scale {
    nodes: u32,
    microseconds_per_decision: f64,
}

/// The table's rows: a measure, Kerf's and FGD's figures, the target, and whether it is met.
#[derive(Default)]
struct Table(Vec<Vec<String>>);

pub fn run(args: &Args) -> Result<()> {
    let example = ["--release", "--package=kerf-replay", "--example=measure"];
    workspace::cargo().args(["build", "--locked"]).args(example).run()?;
    eprintln!("replaying {} seeds of each workload under two policies", args.seeds);
    let mut measure = Command::new(workspace::target().join("release/examples/measure"));
    measure.arg(args.seeds.to_string()).args(args.traces.as_ref().map(path::absolute).transpose()?);
    let (workloads, scales) = parse(&measure.read()?)?;

    let mut table = Table::default();
    workloads.iter().for_each(|workload| table.allocation(workload));
    for Workload { name, kerf, fgd, .. } in workloads.iter().filter(|w| w.is_starved()) {
        let figures = [kerf, fgd].map(|policy| Some(policy.starved_percent));
        let met = kerf.starved_percent <= fgd.starved_percent;
        table.add(format!("% of multi-card pods starved, {name}"), figures, "FGD or less", met);
    }
    for Workload { name, kerf, fgd, .. } in workloads.iter().filter(|w| w.group == "published") {
        let figures = [kerf, fgd].map(|policy| Some(policy.decisions_per_second / 1000.0));
        let met = kerf.decisions_per_second >= 20_000.0;
        table.add(format!("thousand decisions a second, {name}"), figures, "20", met);
    }
    for Scale { nodes, microseconds_per_decision: cost } in &scales {
        let most = scales[0].microseconds_per_decision * f64::from(nodes / scales[0].nodes).sqrt();
        let target = format!("{most:.2} (square root)");
        table.add(
            format!("µs a decision, {nodes} nodes"),
            [Some(*cost), None],
            &target,
            *cost <= most,
        );
    }
    let missed = table.0.iter().filter(|row| row.last().is_some_and(|met| met != "yes")).count();
    report::print(
        &["measure", "Kerf", "FGD", "target", "met"],
        &table.0,
        &json!({"seeds": args.seeds, "workloads": workloads, "scale": scales, "missed": missed}),
    )
}

impl Workload {
    fn is_starved(&self) -> bool {
        self.name == "default" || self.kerf.starved_percent + self.fgd.starved_percent > 0.0
    }
}

impl Table {
    fn add(&mut self, measure: String, figures: [Option<f64>; 2], target: &str, met: bool) {
        let [kerf, fgd] =
            figures.map(|figure| figure.map(|f| format!("{f:.2}")).unwrap_or_default());
        self.0.push(vec![measure, kerf, fgd, target.into(), if met { "yes" } else { "NO" }.into()]);
    }

    fn allocation(&mut self, Workload { group, name, kerf, fgd }: &Workload) {
        let (kerf, fgd) = (kerf.allocated_percent, fgd.allocated_percent);
        let (measure, both) = (format!("% allocated, {name} ({group})"), [Some(kerf), Some(fgd)]);
        match PUBLISHED.iter().find(|(list, ..)| group == "published" && list == name) {
            Some(&(_, target, published)) => {
                self.add(
                    measure.clone(),
                    [Some(kerf), None],
                    &format!("{target:.1}"),
                    kerf >= target,
                );
                let met = (fgd - published).abs() <= 0.2;
                self.add(measure, [None, Some(fgd)], &format!("{published:.2} ± 0.2"), met);
            }
            None if name.starts_with("2d") => self.add(measure, both, "above FGD", kerf > fgd),
            None => self.add(measure, both, "FGD + 0.3", kerf >= fgd + 0.3),
        }
    }
}

/// Reads the lines that crates/replay/examples/measure prints.
fn parse(output: &str) -> Result<(Vec<Workload>, Vec<Scale>)> {
    let (mut workloads, mut scales, mut kerf) = (Vec::new(), Vec::new(), None);
    for line in output.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["pack", group, name, _, allocated, starved, speed] => {
                let packing = Packing {
                    allocated_percent: allocated.parse()?,
                    starved_percent: starved.parse()?,
                    decisions_per_second: speed.parse()?,
                };
                match kerf.take() {
                    None => kerf = Some(packing),
                    Some(kerf) => {
                        let (group, name) = (group.into(), name.into());
                        workloads.push(Workload { group, name, kerf, fgd: packing });
                    }
                }
            }
            ["scale", nodes, cost] => {
                scales.push(Scale {
                    nodes: nodes.parse()?,
                    microseconds_per_decision: cost.parse()?,
                });
            }
            _ => bail!("the measuring program printed an unknown line: {line}"),
        }
    }
    Ok((workloads, scales))
}
