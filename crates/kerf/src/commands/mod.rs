//! The command line. Each command has a module with its arguments and a `run`.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Shares NVIDIA GPUs among workloads, on Kubernetes or on one machine.
#[derive(Parser)]
#[command(name = "kerf", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {}

impl Cli {
    /// Runs the command. An error ends in exit status 1; clap ends misuse with 2.
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            None => Ok(ExitCode::from(2)),
        }
    }
}
