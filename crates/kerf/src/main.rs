//! The `kerf` command: every role in one binary.

mod commands;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    commands::Cli::parse().run().unwrap_or_else(|error| {
        eprintln!("kerf: {error:#}");
        ExitCode::FAILURE
    })
}
