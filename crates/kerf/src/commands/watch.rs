//! `kerf watch`: the process that `kerf run` leaves beside its command.

use std::{path::PathBuf, process::ExitCode};

/// Watches over one run until it ends.
#[derive(clap::Args)]
pub struct Args {
    /// The run's directory.
    dir: PathBuf,
    /// The driver's NVML library.
    nvml: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        kerf_host::run::watch(&self.dir, &self.nvml)?;
        Ok(ExitCode::SUCCESS)
    }
}
