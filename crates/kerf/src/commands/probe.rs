//! `kerf probe`: the child in which Kerf calls the driver.

use std::{path::PathBuf, process::ExitCode};

/// Answers another Kerf process's questions about the driver.
#[derive(clap::Args)]
pub struct Args {
    /// The driver's NVML library.
    nvml: PathBuf,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        kerf_host::serve_probe(&self.nvml)?;
        Ok(ExitCode::SUCCESS)
    }
}
