//! The GPU check's bundle, unpacked elsewhere and run on the simulator.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::files;
use crate::gpu_check::{self, NAME};
use crate::process::Run;
use crate::workspace::Profile;

pub fn check() -> Result<()> {
    let elsewhere = tempfile::tempdir()?;
    let archive = elsewhere.path().join("bundle.tar.gz");
    gpu_check::bundle(Profile::Debug, &archive)?;
    Command::new("tar").arg("-xzf").arg(archive).current_dir(&elsewhere).run()?;

    // With no `PATH`, it can lean on no other program.
    let mut bundle = Command::new(elsewhere.path().join(NAME).join("gpu-check"));
    bundle.env_clear().env("PATH", "/nonexistent").current_dir(&elsewhere);
    bundle.args(["--simulate", "A100x2", "--gpu", "1", "--quick"]).run()?;

    let report = files::read(elsewhere.path().join("gpu-check.json"))?;
    let report: Value = serde_json::from_str(&report)?;
    ensure!(report["simulated"] == true, "the report does not say that the card is simulated");
    let checks = report["checks"].as_array().context("the report lists no checks")?;
    ensure!(report["planned"] == checks.len(), "the report lacks some checks");
    for check in checks {
        let name = check["name"].as_str().unwrap_or_default();
        let may_not_run = name.starts_with("pytorch.");
        ensure!(may_not_run || check["verdict"] != "not-run", "{name} was not run");
    }
    Ok(())
}
