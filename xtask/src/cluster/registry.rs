//! A real image registry on the control plane. The host pushes to it, and nodes pull from it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use anyhow::Result;
use serde_json::json;

use super::Cluster;
use super::network::{self, CONTROL_PLANE};
use crate::fetch::debian;
use crate::files;

const PORT: u16 = 5000;
/// The user `kerf`, with the password `kerf`. It guards nothing, but has logins and pull secrets
/// tested as a private registry would.
const ACCOUNT: &str = "kerf:$2b$04$csA5nhpN0FzuacjgpDqX4ezzFzzIuTG79WamDWf2a/Y.kw8HLb.pu\n";

/// Starts the registry unless it is running. Returns its address, which host and nodes both use.
pub fn start(cluster: &Cluster) -> Result<String> {
    let _lock = cluster.place.lock()?;
    let machine = cluster.control_plane();
    let [record, accounts, settings] =
        ["address", "accounts", "settings.json"].map(|name| machine.path("registry").join(name));
    if let Ok(address) = files::read(&record) {
        return Ok(address);
    }
    let program =
        debian::packages("registry", &["docker-registry"])?.join("usr/bin/docker-registry");
    let content = json!({
        "version": "0.1",
        "http": {"addr": format!("{CONTROL_PLANE}:{PORT}")},
        "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
        "auth": {"htpasswd": {"realm": "kerf", "path": accounts}},
    });
    files::write(accounts, ACCOUNT)?;
    files::write(&settings, content.to_string())?;
    let words = [program.display().to_string(), "serve".into(), settings.display().to_string()];
    machine.spawn("registry", &words, Stdio::null())?;

    let address = format!("127.0.0.1:{}", network::publish(machine, PORT)?);
    machine.wait_for_daemon("registry", || answers(&address))?;
    let route = format!("[host.\"http://{CONTROL_PLANE}:{PORT}\"]\n");
    files::write(cluster.path("registries").join(&address).join("hosts.toml"), route)?;
    files::write(record, &address)?;
    Ok(address)
}

/// The forwarder accepts every connection, so only an answer shows that the registry is there.
fn answers(address: &str) -> Result<()> {
    let mut connection = TcpStream::connect(address)?;
    connection.write_all(b"GET /v2/ HTTP/1.0\r\n\r\n")?;
    Ok(connection.read_exact(&mut [0])?)
}
