//! Checks Kerf, and what its simulator and limiter assume about the driver, on a real GPU.
//!
//! ```text
//! session  ->  a child for each check  ->  workers: bare, or under `kerf run`
//! ```
//!
//! The first process never calls the driver, so a crash or a hang there is one row of the report.
//! Kerf is used as a user would use it: of its crates, this one has only the table of entry points.

#![allow(unsafe_code, reason = "it calls the driver and the loader")]

mod checks;
mod child;
mod finding;
mod gpu;
mod report;
mod rig;
mod session;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Checks Kerf, and what it assumes about NVIDIA's driver, on one idle GPU.
///
/// Takes under 8 minutes, changes no setting of the card, and exits with 1 if a check failed.
#[derive(Parser)]
#[command(name = "gpu-check", version)]
struct Args {
    /// The card, by its index in nvidia-smi
    #[arg(long, value_name = "INDEX", default_value_t = 0)]
    gpu: u32,
    /// Use simulated cards, such as A100x2, in place of the machine's
    #[arg(long, value_name = "CARDS")]
    simulate: Option<String>,
    /// Shorten the timed checks, and judge only what would hold on a busy machine too
    #[arg(long)]
    quick: bool,
    /// Run only the checks whose names start with this, such as memory or compute.cap
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    only: Vec<String>,
    /// List the checks and what each assumes, and run none
    #[arg(long)]
    list: bool,
    /// Where to write the results
    #[arg(long, value_name = "FILE", default_value = "gpu-check.json")]
    json: PathBuf,
    /// The Python that has PyTorch
    #[arg(long, value_name = "PROGRAM", default_value = "python3")]
    python: String,
    #[command(subcommand)]
    role: Option<Role>,
}

/// What this program starts itself as.
#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Describe { index: u32 },
    #[command(hide = true)]
    Check { name: String },
    #[command(hide = true)]
    Work,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("gpu-check: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    match &args.role {
        None => return session::run(args),
        Some(Role::Describe { index }) => session::describe(*index)?,
        Some(Role::Check { name }) => child::answer(&checks::perform(name)?)?,
        Some(Role::Work) => worker::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}
