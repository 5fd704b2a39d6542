//! `kerf agent`.

use std::{io, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use kerf_agent::Settings;
use kerf_api::names::DEFAULT_NAMESPACE;
use tokio::signal::unix::{SignalKind, signal};

#[derive(clap::Args)]
pub struct Args {
    /// The name of this node
    #[arg(long, env = "KERF_NODE_NAME")]
    node: String,
    /// Kerf's namespace
    #[arg(long, env = "KERF_NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// Where the node's root is mounted
    #[arg(long, default_value = "/host", value_name = "DIR")]
    host_root: PathBuf,
    /// Where the kubelet's directory for device plugins is mounted
    #[arg(long, default_value = "/var/lib/kubelet/device-plugins", value_name = "DIR")]
    device_plugins: PathBuf,
    /// Evict a pod that stays above its memory limit, and not only report it
    #[arg(long)]
    evict_over_limit: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<ExitCode> {
    tracing_subscriber::fmt().with_target(false).with_writer(io::stderr).init();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let settings = Settings {
        node: args.node,
        namespace: args.namespace,
        host_root: args.host_root,
        plugins_dir: args.device_plugins,
        evict_over_limit: args.evict_over_limit,
        limiter: kerf_embedded::LIMITER,
        simulator: None,
    };
    let client = kube::Client::try_default().await.context("cannot find the cluster")?;
    kerf_agent::run(client, settings, stop).await?;
    Ok(ExitCode::SUCCESS)
}
