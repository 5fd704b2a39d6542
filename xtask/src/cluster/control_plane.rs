//! Starts the control plane, and gives every part of the cluster its credentials.

use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, chown};

use anyhow::Result;

use super::Cluster;
use super::network::{self, API_PORT, API_SERVICE, CONTROL_PLANE};
use super::pki::Authority;
use super::services::Service;
use crate::{files, workspace};

/// Makes the machine and its network, to which nodes can then be connected.
pub fn boot(cluster: &Cluster) -> Result<()> {
    let machine = cluster.control_plane();
    machine.power_on()?;
    network::create_bridge(machine)?;
    issue_credentials(cluster, network::publish(machine, API_PORT)?)
}

/// Starts the daemons, and returns when the API server is ready.
pub fn start(cluster: &Cluster) -> Result<()> {
    let machine = cluster.control_plane();
    Service::Etcd.start(machine)?;
    Service::Apiserver.start(machine)?;
    if !cluster.options.no_controller_manager {
        Service::ControllerManager.start(machine)?;
    }
    if !cluster.options.no_scheduler {
        Service::Scheduler.start(machine)?;
    }
    Ok(())
}

fn issue_credentials(cluster: &Cluster, host_port: u16) -> Result<()> {
    let authority = Authority::create(cluster.path("pki"))?;
    let mut hosts =
        [CONTROL_PLANE, API_SERVICE, Ipv4Addr::LOCALHOST].map(|ip| ip.to_string()).to_vec();
    hosts.push("kubernetes.default.svc".into());
    authority.issue("apiserver", "kube-apiserver", "kerf", &hosts)?;

    let inside = format!("{CONTROL_PLANE}:{API_PORT}");
    let admin = authority.issue("admin", "admin", "system:masters", &[])?;
    let scheduler = authority.issue("scheduler", "system:kube-scheduler", "kerf", &[])?;
    let proxy = authority.issue("proxy", "system:kube-proxy", "kerf", &[])?;
    let machine = cluster.control_plane();
    authority.write_kubeconfig(&machine.path("admin.kubeconfig"), &inside, &admin)?;
    authority.write_kubeconfig(&machine.path("scheduler.kubeconfig"), &inside, &scheduler)?;
    for node in cluster.nodes() {
        let (user, hosts) = (format!("system:node:{node}"), [network::address(node).to_string()]);
        let kubelet = authority.issue(&node.to_string(), &user, "system:nodes", &hosts)?;
        files::create_dir(node.path(""))?;
        authority.write_kubeconfig(&node.path("kubelet.kubeconfig"), &inside, &kubelet)?;
        authority.write_kubeconfig(&node.path("proxy.kubeconfig"), &inside, &proxy)?;
    }

    // The cluster's administrator can become root on the host. So the one other account that gets
    // the key is the checkout's owner, whose code root is running already.
    let (kubeconfig, home) = (cluster.path("kubeconfig"), cluster.path("home"));
    authority.write_kubeconfig(&kubeconfig, &format!("127.0.0.1:{host_port}"), &admin)?;
    files::create_dir(&home)?;
    let owner = workspace::root().metadata()?.uid();
    [kubeconfig, home].iter().try_for_each(|path| Ok(chown(path, Some(owner), None)?))
}
