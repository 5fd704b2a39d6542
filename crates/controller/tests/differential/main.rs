//! Gives the same seeded cases to the real kube-scheduler and to Kerf, and compares exactly which
//! nodes each pod may run on.
//!
//! ```text
//! cargo xtask cluster up --nodes 0 --no-controller-manager --no-scheduler
//! source target/cluster/env
//! KERF_CASES=2000 cargo test -p kerf-controller --test differential -- --nocapture
//! ```
//!
//! A case is one waiting pod in one generated world of nodes, running pods and storage.

mod api;
mod coverage;
mod generate;
mod kerf;
mod oracle;

use std::{collections::BTreeSet, env, path::PathBuf};

use anyhow::{Context, Result, ensure};

use self::{api::Server, coverage::Coverage, generate::World, kerf::Kerf};

const CASES_PER_WORLD: usize = 125;
const QUICK_CASES: usize = 500;

/// The names of the nodes that a pod may run on.
type Feasible = BTreeSet<String>;

#[tokio::test]
async fn kerf_and_kube_scheduler_agree_and_would_not_with_any_predicate_disabled() -> Result<()> {
    let cluster = env::var_os("KERF_CLUSTER").map(PathBuf::from);
    let cluster = cluster.context("no test cluster is named. Run `cargo xtask test`")?;
    let cases = env::var("KERF_CASES").map_or(Ok(QUICK_CASES), |text| text.parse());
    let worlds = cases.context("KERF_CASES is not a number")?.div_ceil(CASES_PER_WORLD);

    let server = Server::connect(&cluster).await?;
    let mut coverage = Coverage::default();
    for seed in (0..).take(worlds) {
        server.clear().await?;
        server.create(World::generate(seed, CASES_PER_WORLD)).await?;
        let stored = server.list().await?;
        let answers = oracle::ask(&cluster, &server).await?;
        ensure!(answers.len() == CASES_PER_WORLD, "world {seed} has {} answers", answers.len());

        let kerf = Kerf::read(&stored)?;
        let differences: Vec<_> = (answers.iter())
            .filter(|(pod, answer)| kerf.feasible(pod) != answer.nodes)
            .map(|(pod, answer)| {
                let (nodes, message, ours) = (&answer.nodes, &answer.message, kerf.explain(pod));
                format!("{pod}: kube-scheduler allows {nodes:?} and says: {message}\n{ours}")
            })
            .collect();
        ensure!(
            differences.is_empty(),
            "in world {seed}, which is left in the cluster to look at:\n\n{}",
            differences.join("\n")
        );
        coverage.add(&stored, &kerf, &answers)?;
    }
    server.clear().await?;
    println!("{coverage}");
    let gaps = coverage.gaps();
    ensure!(gaps.is_empty(), "no case would fail if Kerf disregarded: {gaps:?}");
    Ok(())
}
