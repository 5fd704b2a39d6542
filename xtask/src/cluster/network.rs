//! The cluster's network: a bridge on the control plane, with one link to each node.
//!
//! No link leads to the host and no machine has a default route, so nothing can leave. The host
//! gets in through sockets that are opened outside and served inside.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::thread;

use anyhow::Result;

use super::machine::Machine;
use crate::process::Run;

/// Machines, pods and services.
pub const EVERYTHING: &str = "10.76.0.0/14";
pub const PODS: &str = "10.78.0.0/16";
pub const SERVICES: &str = "10.79.0.0/24";
pub const CONTROL_PLANE: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
/// The address of the `kubernetes` Service.
pub const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 79, 0, 1);
pub const DNS_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 79, 0, 10);
pub const API_PORT: u16 = 6443;

pub fn address(machine: Machine) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 0, 1 + machine.number)
}

pub fn pod_subnet(node: Machine) -> String {
    format!("10.78.{}.0/24", node.number)
}

pub fn create_bridge(control_plane: Machine) -> Result<()> {
    ip(
        control_plane,
        &[
            "link set lo up",
            // A bridge with no address of its own takes a port's, and changes it as nodes reboot.
            "link add br0 address 02:00:00:77:00:01 up type bridge",
            &format!("address add {CONTROL_PLANE}/24 dev br0"),
        ],
    )
}

pub fn connect(node: Machine) -> Result<()> {
    let (pid, number, address) = (node.pid()?, node.number, address(node));
    // The kernel removes the link of a node's last boot in its own time, so the name is new. The
    // hardware address is not, as the other machines remember it.
    let (link, hardware) = (format!("{node}-{pid}"), format!("02:00:00:77:01:{number:02x}"));
    ip(
        node.cluster.control_plane(),
        &[
            &format!("link add {link} type veth peer name eth0 address {hardware} netns {pid}"),
            &format!("link set {link} master br0 up"),
            &format!("route replace {} via {address}", pod_subnet(node)),
        ],
    )?;
    ip(
        node,
        &[
            "link set lo up",
            "link set eth0 up",
            &format!("address add {address}/24 dev eth0"),
            &format!("route add {EVERYTHING} via {CONTROL_PLANE}"),
        ],
    )
}

fn ip(machine: Machine, lines: &[&str]) -> Result<()> {
    lines
        .iter()
        .try_for_each(|line| machine.on_network("ip")?.args(line.split(' ')).read().map(drop))
}

/// Makes a port of the control plane reachable on the host's loopback, and returns the port there.
pub fn publish(control_plane: Machine, port: u16) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let published = listener.local_addr()?.port();
    let forward = ["xtask", "cluster", "forward", &port.to_string()].map(String::from);
    control_plane.spawn(&format!("forward-{port}"), &forward, OwnedFd::from(listener).into())?;
    Ok(published)
}

/// Runs on the control plane, and passes on connections to the socket that is its standard input.
pub fn forward(port: u16) -> Result<()> {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    for outside in listener.incoming().flatten() {
        thread::spawn(move || -> io::Result<()> {
            let inside = TcpStream::connect((CONTROL_PLANE, port))?;
            inside.set_nodelay(true)?;
            outside.set_nodelay(true)?;
            thread::scope(|scope| {
                scope.spawn(|| pass_on(&inside, &outside));
                pass_on(&outside, &inside);
            });
            Ok(())
        });
    }
    Ok(())
}

fn pass_on(mut from: &TcpStream, mut to: &TcpStream) {
    let ended = if io::copy(&mut from, &mut to).is_ok() { Shutdown::Write } else { Shutdown::Both };
    // This fails only if the peer has gone already.
    let _ = to.shutdown(ended);
}
