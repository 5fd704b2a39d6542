//! The benchmarks, one module each. All of them print through [`report`].

mod report;
mod startup;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// What `kerf run` adds to the start of a command
    Startup(startup::Args),
}

impl Bench {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Startup(args) => startup::run(&args),
        }
    }
}
