//! Kerf's development commands: the test cluster, images, the checks, the demo and the benchmarks.
//!
//! Every other command waits for this crate to build, so it uses no Kubernetes client, no async
//! runtime and none of the product's crates. It drives the product as a user would.

mod bench;
mod cache;
mod cluster;
mod fetch;
mod files;
mod image;
mod process;
mod progress;
mod system;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// Kerf's development commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start, use and end a real Kubernetes cluster with simulated cards (needs root)
    Cluster(cluster::Args),
    /// Build Kerf's image, and push it to a registry
    Image(image::Args),
    /// Run a benchmark: prints a table, then the figures as one line of JSON
    #[command(subcommand)]
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Cluster(args) => cluster::run(args),
        Task::Image(args) => image::run(&args),
        Task::Bench(bench) => bench.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
