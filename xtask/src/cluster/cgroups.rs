//! The cgroups that hold a cluster's processes, and through which all of them are found and ended.
//!
//! They are made beneath the caller's own, with no v2 controller and never in the v1 memory
//! hierarchy. So a cluster stays within the limits and the accounting of whoever started it.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::plan::{HostCgroups, Layout};
use crate::files;

/// A mounted cgroup hierarchy.
#[derive(Debug, PartialEq)]
pub struct Hierarchy {
    /// The v1 controllers, as mount options; empty for v2.
    pub controllers: String,
    pub mount: PathBuf,
    /// The directory of this process's cgroup.
    own: PathBuf,
}

impl Hierarchy {
    pub fn has(&self, controller: &str) -> bool {
        self.controllers.split(',').any(|own| own == controller)
    }

    pub fn is_v2(&self) -> bool {
        self.controllers.is_empty()
    }
}

/// The hierarchies that this process can see.
pub fn hierarchies() -> Result<Vec<Hierarchy>> {
    Ok(parse(&files::read("/proc/self/cgroup")?, &files::read("/proc/self/mountinfo")?))
}

fn parse(memberships: &str, mounts: &str) -> Vec<Hierarchy> {
    let hierarchy = |membership: &str| {
        let (controllers, own) = membership.split_once(':')?.1.split_once(':')?;
        mounts.lines().find_map(|mount| {
            let (place, filesystem) = mount.split_once(" - ")?;
            let matches = match filesystem.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup2", ..] => controllers.is_empty(),
                ["cgroup", _, options] => {
                    controllers.split(',').all(|name| options.split(',').any(|has| has == name))
                }
                _ => false,
            };
            let mut place = place.split(' ').skip(3);
            let (root, mount) = (place.next()?, PathBuf::from(place.next()?));
            // In a cgroup namespace, a mount made outside has a root that cannot be named.
            let own = mount.join(Path::new(own).strip_prefix(root).unwrap_or(Path::new("")));
            matches.then(|| Hierarchy { controllers: controllers.to_owned(), mount, own })
        })
    };
    memberships.lines().filter_map(hierarchy).collect()
}

/// Which layouts this machine can give to nodes.
pub fn on_host() -> Result<HostCgroups> {
    let all = hierarchies()?;
    let v1 = all.iter().any(|hierarchy| hierarchy.has("devices"));
    Ok(HostCgroups { v1, v2: all.iter().any(Hierarchy::is_v2) })
}

/// Where a cgroup called `name` belongs in each hierarchy that `layout` uses.
pub fn place(name: &str, layout: Layout) -> Result<Vec<PathBuf>> {
    let used = |hierarchy: &Hierarchy| {
        hierarchy.is_v2() == (layout != Layout::V1) && !hierarchy.has("memory")
    };
    Ok(hierarchies()?.into_iter().filter(used).map(|hierarchy| hierarchy.own.join(name)).collect())
}

/// Creates a cgroup whose parent exists.
pub fn create(cgroup: &Path) -> Result<()> {
    fs::create_dir(cgroup).with_context(|| format!("cannot create {}", cgroup.display()))?;
    // A new v1 cpuset is empty, and takes no process until it is filled.
    if cgroup.join("cpuset.sched_load_balance").exists() {
        for file in ["cpuset.cpus", "cpuset.mems"] {
            files::write(cgroup.join(file), files::read(cgroup.with_file_name(file))?)?;
        }
    }
    Ok(())
}

/// Moves this process into a cgroup.
pub fn join(cgroup: &Path) -> Result<()> {
    fs::write(cgroup.join("cgroup.procs"), "0")
        .with_context(|| format!("cannot join {}", cgroup.display()))
}

/// Finds every cgroup called `name`. This needs no record, so it works after `cargo clean` too.
pub fn find(name: &str) -> Result<Vec<PathBuf>> {
    let hierarchies = hierarchies()?;
    let all = hierarchies.iter().flat_map(|hierarchy| deepest_first(&hierarchy.mount));
    Ok(all.filter(|cgroup| cgroup.ends_with(name)).collect())
}

/// Kills every process in and beneath `roots`, and removes the cgroups.
pub fn destroy(roots: &[PathBuf]) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let remaining: Vec<_> = roots.iter().flat_map(|root| deepest_first(root)).collect();
        let Some(first) = remaining.first() else { return Ok(()) };
        ensure!(Instant::now() < deadline, "the processes in {} do not end", first.display());
        // Processes and cgroups vanish as we go, and one that is busy is tried again.
        for cgroup in &remaining {
            let processes = fs::read_to_string(cgroup.join("cgroup.procs")).unwrap_or_default();
            for pid in processes.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
                let _ = kill_process(pid, Signal::KILL);
            }
            let _ = fs::remove_dir(cgroup);
        }
        thread::sleep(Duration::from_millis(50));
    }
}

fn deepest_first(root: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(root) else { return Vec::new() };
    let children = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
    children.flat_map(|child| deepest_first(&child.path())).chain([root.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(memberships: &str, mounts: &str) -> Vec<String> {
        let describe = |it: Hierarchy| format!("{} {}", it.controllers, it.own.display());
        parse(memberships, mounts).into_iter().map(describe).collect()
    }

    #[test]
    fn a_v2_host_has_one_hierarchy_in_which_the_session_is_found() {
        let mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
                      35 24 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        assert_eq!(
            found("0::/user.slice/session-2.scope", mounts),
            [" /sys/fs/cgroup/user.slice/session-2.scope"]
        );
    }

    #[test]
    fn v1_hierarchies_may_be_shared_unmounted_or_mounted_from_a_subtree() {
        let mounts = "31 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n\
                      32 30 0:28 /job /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct";
        assert_eq!(
            found("3:cpu,cpuacct:/job/step\n2:rdma:/\n0::/", mounts),
            ["cpu,cpuacct /sys/fs/cgroup/cpu,cpuacct/step"]
        );
    }
}
