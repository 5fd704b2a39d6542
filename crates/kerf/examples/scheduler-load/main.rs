//! The part of `cargo xtask bench scheduler` that talks to the API server. Each step prints its
//! figures as one line of JSON.

mod objects;
mod server;
mod stopwatch;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use serde_json::json;

use self::{objects::Ask, server::Server};

#[derive(Parser)]
enum Step {
    /// Make nodes, each with a GpuNode and a Lease
    Nodes { count: usize },
    /// Make a namespace of pods
    Pods { namespace: String, count: usize, ask: Ask, scheduler: String },
    /// Bind a namespace's pods to the nodes in turn, with no thought for what fits
    Bind { namespace: String, pods: usize, nodes: usize },
    /// Publish every grant in its node's book, as the agents would
    Books,
    /// Time the placing of a namespace's pods, by this command if one is given
    Time {
        namespace: String,
        /// Then count the writes to the cluster for so many seconds
        linger: u64,
        #[arg(last = true)]
        command: Vec<String>,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (step, server) = (Step::parse(), Server::connect().await?);
    let start = Instant::now();
    match step {
        Step::Nodes { count } => objects::make_nodes(&server, count).await?,
        Step::Pods { namespace, count, ask, scheduler } => {
            objects::make_pods(&server, namespace, count, ask, scheduler).await?;
        }
        Step::Bind { namespace, pods, nodes } => {
            objects::bind(&server, namespace, pods, nodes).await?
        }
        Step::Books => objects::publish_books(&server).await?,
        Step::Time { namespace, linger, command } => {
            let linger = Duration::from_secs(linger);
            println!("{}", stopwatch::time(&server, &namespace, linger, &command).await?);
            return Ok(());
        }
    }
    println!("{}", json!({"seconds": start.elapsed().as_secs_f64()}));
    Ok(())
}
