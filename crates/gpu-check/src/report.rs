//! The table and the JSON file. Both grow with each check, so a session cut short leaves its results.

use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::checks::Check;
use crate::finding::{Finding, Verdict};
use crate::gpu::nvml::Identity;
use crate::rig::Rig;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    version: u32,
    kerf: &'static str,
    linux: String,
    #[serde(flatten)]
    card: &'a Identity,
    quick: bool,
    /// More than there are `checks` if the session was cut short.
    planned: usize,
    checks: Vec<Row<'a>>,
    #[serde(skip)]
    path: &'a Path,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    assumption: &'a str,
    #[serde(flatten)]
    finding: Finding,
    seconds: f64,
}

impl<'a> Report<'a> {
    pub fn begin(rig: &'a Rig, path: &'a Path, planned: usize) -> Result<Self> {
        let card = &rig.card;
        let report = Self {
            version: FORMAT_VERSION,
            kerf: env!("CARGO_PKG_VERSION"),
            linux: rustix::system::uname().release().to_string_lossy().into_owned(),
            card,
            quick: rig.quick,
            planned,
            checks: Vec::new(),
            path,
        };
        report.save()?;
        println!("{}, driver {}, Kerf {}\n", card.name, card.driver, report.kerf);
        print_line("CHECK", "RESULT", "SEEN");
        Ok(report)
    }

    pub fn add(&mut self, check: &'a Check, finding: Finding, took: Duration) -> Result<()> {
        print_line(&check.name, word(finding.verdict), &finding.seen);
        if finding.verdict == Verdict::Failed {
            print_line("", "expected", &finding.expected);
            print_line("", "assumed", check.assumption);
        }
        let (name, assumption) = (&check.name, check.assumption);
        self.checks.push(Row { name, assumption, finding, seconds: took.as_secs_f64() });
        self.save()
    }

    pub fn end(self, took: Duration) -> ExitCode {
        let count = |of| self.checks.iter().filter(|row| row.finding.verdict == of).count();
        let counts = [Verdict::Passed, Verdict::Failed, Verdict::Noted, Verdict::NotRun]
            .map(|verdict| format!("{} {}", count(verdict), word(verdict).to_lowercase()));
        println!("\n{}, in {took:.0?}. Details: {}", counts.join(", "), self.path.display());
        if self.card.simulated {
            println!("The GPU was simulated: this says nothing about a real card.");
        }
        ExitCode::from(u8::from(count(Verdict::Failed) > 0))
    }

    fn save(&self) -> Result<()> {
        fs::write(self.path, serde_json::to_string_pretty(self)? + "\n").with_context(|| {
            format!("cannot write {} (name another file with --json)", self.path.display())
        })
    }
}

fn print_line(name: &str, result: &str, text: &str) {
    println!("{name:<32} {result:<8} {text}");
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "passed",
        Verdict::Failed => "FAILED",
        Verdict::Noted => "noted",
        Verdict::NotRun => "not run",
    }
}
