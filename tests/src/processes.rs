//! The processes of the cluster's containers. Nodes are namespaces of this machine, so its `/proc`
//! shows them all.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{eventually, text};

/// A process in a container.
pub struct Process {
    /// Its id on this machine.
    pub pid: u32,
    /// Its pod's UID.
    pub pod_uid: String,
    /// Its container's name.
    pub container: String,
}

/// Every process that is in a container.
pub fn in_containers() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").expect("/proc is mounted").flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?))
}

impl Process {
    /// The kubelet mounts each container's termination log from `pods/<uid>/containers/<name>/`.
    fn read(pid: u32) -> Option<Self> {
        let mounts = fs::read_to_string(format!("/proc/{pid}/mountinfo")).ok()?;
        let source = mounts.lines().find_map(|line| {
            let mut fields = line.split(' ').skip(3);
            fields.next().filter(|_| fields.next() == Some("/dev/termination-log"))
        })?;
        let mut parts = source.split('/').skip_while(|&part| part != "pods").skip(1);
        Some(Self { pid, pod_uid: parts.next()?.to_owned(), container: parts.nth(1)?.to_owned() })
    }
}

/// Sends a signal, such as `KILL` or `STOP`, to every process of a pod, and says whether it had any.
pub fn try_signal(pod: &Value, signal: &str) -> bool {
    let uid = text(&pod["metadata"]["uid"]);
    let pids: Vec<_> =
        in_containers().filter(|p| p.pod_uid == uid).map(|p| p.pid.to_string()).collect();
    let mut kill = Command::new("sh");
    kill.args(["-c", r#"kill -s "$0" "$@""#, signal]).args(&pids).output().expect("sh runs");
    !pids.is_empty()
}

/// Waits for a pod to have processes, and sends them a signal.
#[track_caller]
pub fn signal(pod: &Value, signal: &str) {
    let name = &pod["metadata"]["name"];
    eventually("a pod to signal", || try_signal(pod, signal).then_some(()).ok_or(name));
}
