//! Timing a scheduler from outside. It polls for one pod at a time, which costs the API server far
//! less than a watch on them all would.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use kube::api::ListParams;
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    time,
};

use crate::{objects::pods_of, server::Server};

const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(600);
/// `USER_HZ`, which is fixed on Linux.
const TICKS_PER_SECOND: f64 = 100.0;

pub async fn time(
    server: &Server,
    namespace: &str,
    linger: Duration,
    command: &[String],
) -> Result<Value> {
    let start = Instant::now();
    let spawn = |(program, args)| Command::new(program).args(args).kill_on_drop(true).spawn();
    let mut child = command.split_first().map(spawn).transpose()?;
    let pods = pods_of(namespace);
    until(&mut child, || any(server, &pods, "spec.nodeName!=")).await?;
    let first = Instant::now();
    until(&mut child, || async { Ok(!any(server, &pods, "spec.nodeName=").await?) }).await?;
    let seconds = first.elapsed().as_secs_f64();

    let before = revision(server).await?;
    time::sleep(linger).await;
    let writes = revision(server).await? - before;
    let usage = child.as_ref().and_then(Child::id).map(usage).transpose()?;
    if let Some(child) = &mut child {
        child.kill().await?;
    }
    Ok(json!({
        "first_seconds": (first - start).as_secs_f64(),
        "seconds": seconds,
        "later_writes": writes,
        "peak_mib": usage.map(|(mib, _)| mib),
        "cpu_seconds": usage.map(|(_, seconds)| seconds),
    }))
}

async fn until<F>(child: &mut Option<Child>, holds: impl Fn() -> F) -> Result<()>
where
    F: Future<Output = Result<bool>>,
{
    let start = Instant::now();
    while !holds().await? {
        let ended = child.as_mut().map(Child::try_wait).transpose()?.flatten();
        ensure!(ended.is_none(), "the scheduler ended: {ended:?}");
        ensure!(start.elapsed() < PATIENCE, "the pods were not placed in {PATIENCE:?}");
        time::sleep(POLL).await;
    }
    Ok(())
}

async fn any(server: &Server, pods: &str, fields: &str) -> Result<bool> {
    let list = server.list(pods, &ListParams::default().fields(fields).limit(1)).await?;
    Ok(list["items"].as_array().is_some_and(|items| !items.is_empty()))
}

/// etcd's revision, which every write to the cluster raises by one.
async fn revision(server: &Server) -> Result<u64> {
    let list = server.list("/api/v1/namespaces", &ListParams::default().limit(1)).await?;
    Ok(list["metadata"]["resourceVersion"].as_str().unwrap_or_default().parse()?)
}

/// The most memory that a process has held, in MiB, and its CPU time in seconds.
fn usage(pid: u32) -> Result<(f64, f64)> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let kib: f64 = peak.context("the kernel reports no VmHWM")?.trim().parse()?;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("the kernel's stat has no name")?;
    let user_and_system = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
    Ok((kib / 1024.0, user_and_system.sum::<Result<f64, _>>()? / TICKS_PER_SECOND))
}
