//! A simulated card with tenants on it, and what the card itself says of their busy time.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, iter};

use anyhow::{Context, Result, ensure};
use kerf_ledger::limits::{CardLimits, Limits};
use kerf_ledger::{paths, usage};
use serde::Deserialize;
use tempfile::TempDir;

use super::cases::{Card, Program, Tenant};
use crate::process::Run;
use crate::workspace;

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const MEMORY: u64 = 4 << 30;

/// What every case needs, built once.
pub struct Tools {
    simulate: PathBuf,
    directory: TempDir,
}

pub struct Machine<'a> {
    tools: &'a Tools,
    root: TempDir,
}

/// A tenant's processes, which are ready to launch. They end with it.
pub struct Job(Vec<Child>);

/// What `nvidia-smi --simulator-state` prints.
#[derive(Deserialize)]
pub struct State {
    cards: [CardState; 1],
    processes: Vec<ProcessState>,
}

#[derive(Deserialize)]
struct CardState {
    uuid: String,
    at_nanoseconds: f64,
}

#[derive(Deserialize)]
struct ProcessState {
    own_pid: u32,
    busy_nanoseconds: f64,
}

impl Tools {
    pub fn build() -> Result<Self> {
        let example = ["--package=kerf-limiter", "--example=simulate"];
        workspace::cargo().args(["build", "--quiet", "--locked"]).args(example).run()?;
        let simulate = workspace::target().join("debug/examples/simulate");
        let tools = Self { simulate, directory: tempfile::tempdir()? };

        let machine = tools.machine((2, 0))?;
        fs::write(tools.directory.path().join("load.c"), include_str!("load.c"))?;
        Command::new("cc")
            .current_dir(&tools.directory)
            .args(["-O2", "-Wall", "-Wextra", "-Werror", "load.c", "-o", "load"])
            .arg(machine.path(LIBRARIES).join("libcuda.so.1"))
            .run()?;
        drop(machine);
        Ok(tools)
    }

    pub fn machine(&self, (slice, noise): Card) -> Result<Machine<'_>> {
        let root = tempfile::tempdir_in(&self.directory)?;
        let settings = [slice, noise].map(|figure| figure.to_string());
        Command::new(&self.simulate).arg(root.path()).args(settings).run()?;
        Ok(Machine { tools: self, root })
    }
}

impl Machine<'_> {
    pub fn state(&self) -> Result<State> {
        let mut smi = Command::new(self.path("usr/bin/nvidia-smi"));
        Ok(serde_json::from_str(&smi.arg("--simulator-state").read()?)?)
    }

    /// Lays out a tenant's directory as the host does, and gets its processes ready.
    pub fn admit(&self, id: usize, tenant: &Tenant) -> Result<Job> {
        let (id, [CardState { uuid, .. }]) = (format!("tenant-{id}"), self.state()?.cards);
        let (directory, cards) = (self.path(&id), self.path(paths::CARDS_DIR));
        let inside = |path| directory.join(path);
        for made in [inside(paths::LIMITS_DIR), inside(paths::USAGE_DIR), cards.join(&uuid)] {
            fs::create_dir_all(made)?;
        }
        let card = CardLimits::new(uuid.parse()?, MEMORY);
        let card = CardLimits { compute_share: tenant.share, compute_limit: tenant.limit, ..card };
        let limits = Limits::new(&id, 1, tenant.priority, &[card])?;
        fs::write(inside(paths::LIMITS), limits.to_string())?;
        fs::write(inside(paths::USAGE), usage::initial().collect::<Vec<_>>())?;
        fs::write(inside(paths::ACTIVITY), [0; paths::ACTIVITY_SIZE])?;
        fs::hard_link(inside(paths::ACTIVITY), cards.join(&uuid).join(&id))?;
        std::os::unix::fs::symlink(&cards, inside(paths::CARDS_DIR))?;

        let mut load = self.load(tenant.program);
        load.env("LD_PRELOAD", self.path("libkerf-limiter.so"));
        Job::spawn(load.env(paths::TENANT_DIR_VARIABLE, &directory), tenant.program)
    }

    /// Gets processes ready that run with no limiter.
    pub fn bare(&self, program: Program) -> Result<Job> {
        Job::spawn(&mut self.load(program), program)
    }

    fn load(&self, Program { micros, blocks, graph, sync, .. }: Program) -> Command {
        let mut load = Command::new(self.tools.directory.path().join("load"));
        load.args([micros * 1000, blocks, graph, sync].map(|figure| figure.to_string()));
        load.env_clear().env("LD_LIBRARY_PATH", self.path(LIBRARIES));
        load.stdin(Stdio::piped()).stdout(Stdio::piped());
        load
    }

    fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(relative)
    }
}

impl Job {
    fn spawn(load: &mut Command, program: Program) -> Result<Self> {
        let mut job = Self(Vec::new());
        for child in iter::repeat_with(|| load.spawn()).take(program.processes) {
            let (mut child, mut said) = (child?, String::new());
            let stdout = child.stdout.take();
            job.0.push(child);
            BufReader::new(stdout.context("the load has no output")?).read_line(&mut said)?;
            ensure!(said == "ready\n", "the load `{}` did not start", program.name);
        }
        Ok(job)
    }

    pub fn start(&self) -> Result<()> {
        let mut inputs = self.0.iter().filter_map(|child| child.stdin.as_ref());
        Ok(inputs.try_for_each(|mut input| writeln!(input))?)
    }

    /// The percentage of the card's time that it had between two readings.
    pub fn percent(&self, from: &State, to: &State) -> f64 {
        let busy = |state: &State| -> f64 {
            let is_ours = |it: &&ProcessState| self.0.iter().any(|child| child.id() == it.own_pid);
            state.processes.iter().filter(is_ours).map(|it| it.busy_nanoseconds).sum()
        };
        (busy(to) - busy(from)) / (to.millis_since(from) * 1e4)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for child in &mut self.0 {
            // It may have ended already.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl State {
    pub fn millis_since(&self, earlier: &Self) -> f64 {
        (self.cards[0].at_nanoseconds - earlier.cards[0].at_nanoseconds) / 1e6
    }
}
