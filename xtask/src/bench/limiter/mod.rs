//! What the limiter adds to a call, on a driver that does nothing, beside any other limiter.

mod rig;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::report::{self, median};
use crate::process::Run;
use rig::{MEMORY, Rig};

/// The numbers of live allocations at which allocating is timed.
const LIVE: [u32; 3] = [1, 1_000, 100_000];

const STARTS_PER_ROUND: u16 = 40;

#[derive(clap::Args)]
pub struct Args {
    /// Another limiter to preload, which takes HAMi-core's settings
    #[arg(long, value_name = "LIBRARY")]
    peer: Option<PathBuf>,
    /// How often everything is measured, in turn; the figures are medians
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// What `calls.c` prints. Times are in nanoseconds.
#[derive(Deserialize)]
struct Sample {
    launch: f64,
    extra_calls: f64,
    get_info: f64,
    alloc: [f64; LIVE.len()],
    total: u64,
}

/// One way of running the program, and what has been measured of it.
struct Subject {
    name: &'static str,
    start: Command,
    time: Command,
    samples: Vec<Sample>,
    starts: Vec<f64>,
}

#[derive(Serialize)]
struct Figures {
    launch_ns: f64,
    extra_driver_calls_per_launch: f64,
    get_info_ns: f64,
    alloc_ns: [f64; LIVE.len()],
    start_us: f64,
}

pub fn run(args: &Args) -> Result<()> {
    let peer = args.peer.as_ref().map(|library| {
        library.canonicalize().with_context(|| format!("cannot find {}", library.display()))
    });
    let (peer, rig) = (peer.transpose()?, Rig::build()?);
    let mut subjects =
        vec![Subject::new("bare", || rig.bare()), Subject::new("kerf", || rig.under_kerf())];
    subjects.extend(peer.map(|library| Subject::new("peer", || rig.under_peer(&library))));

    for _ in 0..args.rounds {
        subjects.iter_mut().try_for_each(Subject::time_calls)?;
        for _ in 0..STARTS_PER_ROUND {
            subjects.iter_mut().try_for_each(Subject::time_start)?;
        }
    }
    let names = subjects.iter().map(|subject| subject.name);
    let header: Vec<_> = ["on a no-op driver"].into_iter().chain(names).collect();
    let figures: Vec<_> = subjects.iter().map(Subject::figures).collect();
    report::print(&header, &rows(&figures), &summary(&figures[0], &figures[1], figures.get(2)))
}

impl Subject {
    fn new(name: &'static str, command: impl Fn() -> Command) -> Self {
        let mut time = command();
        time.arg("time");
        Self { name, start: command(), time, samples: Vec::new(), starts: Vec::new() }
    }

    fn time_calls(&mut self) -> Result<()> {
        let sample: Sample = serde_json::from_str(&self.time.read()?)?;
        ensure!(
            self.name == "bare" || sample.total == MEMORY,
            "the {} limiter is not in effect: the card shows {} bytes, and the limit is {MEMORY}",
            self.name,
            sample.total,
        );
        self.samples.push(sample);
        Ok(())
    }

    fn time_start(&mut self) -> Result<()> {
        let began = Instant::now();
        self.start.read()?;
        self.starts.push(began.elapsed().as_secs_f64() * 1e6);
        Ok(())
    }

    fn figures(&self) -> Figures {
        let of =
            |figure: &dyn Fn(&Sample) -> f64| median(self.samples.iter().map(figure).collect());
        Figures {
            launch_ns: of(&|sample| sample.launch),
            extra_driver_calls_per_launch: of(&|sample| sample.extra_calls),
            get_info_ns: of(&|sample| sample.get_info),
            alloc_ns: std::array::from_fn(|step| of(&|sample| sample.alloc[step])),
            start_us: median(self.starts.clone()),
        }
    }
}

fn rows(figures: &[Figures]) -> Vec<Vec<String>> {
    let row = |name: &str, figure: &dyn Fn(&Figures) -> f64| {
        let cells = figures.iter().map(|figures| format!("{:.1}", figure(figures)));
        [name.to_owned()].into_iter().chain(cells).collect()
    };
    let mut rows = vec![
        row("launch, capped (ns)", &|it| it.launch_ns),
        row("extra driver calls a launch", &|it| it.extra_driver_calls_per_launch),
        row("cuMemGetInfo (ns)", &|it| it.get_info_ns),
    ];
    rows.extend(LIVE.iter().enumerate().map(|(step, live)| {
        row(&format!("allocate and free, {live} live (ns)"), &|it| it.alloc_ns[step])
    }));
    rows.push(row("start, cuInit, context, exit (µs)", &|it| it.start_us));
    rows
}

/// Each ratio is what Kerf adds over what the peer adds. `alloc_ratio` is the worst of its steps.
fn summary(bare: &Figures, kerf: &Figures, peer: Option<&Figures>) -> serde_json::Value {
    let ratio = |figure: &dyn Fn(&Figures) -> f64| {
        peer.map(|peer| (figure(kerf) - figure(bare)) / (figure(peer) - figure(bare)))
    };
    let alloc_ratios = (0..LIVE.len()).filter_map(|step| ratio(&|it| it.alloc_ns[step]));
    let [fewest, .., most] = kerf.alloc_ns;
    json!({
        "driver": "no-op",
        "launch_ratio": ratio(&|it| it.launch_ns),
        "alloc_ratio": alloc_ratios.reduce(f64::max),
        "start_ratio": ratio(&|it| it.start_us),
        "alloc_growth": most / fewest,
        "live_allocations": LIVE,
        "bare": bare,
        "kerf": kerf,
        "peer": peer,
    })
}
