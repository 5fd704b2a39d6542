//! What every GPU container is given. The answer to `Allocate` is made from this alone, since it is
//! fixed before the pod is known.

use std::path::{Path, PathBuf};

use kerf_ledger::paths;
use serde::{Deserialize, Serialize};

use super::{AllocationId, Layout};
use crate::{
    image,
    plugin::{
        Resource,
        protocol::{Answer, DeviceSpec, Mount},
    },
};

/// The whole copy of the driver, where CUDA images and GKE expect it.
pub const DRIVER_DIR: &str = "/usr/local/nvidia";
pub const LIBRARIES: &str = "lib64";
pub const PROGRAMS: &str = "bin";
pub const ALIASES: &str = "aliases";

/// Where the loaders of Debian's and of Red Hat's families look when their cache names nothing.
pub const LOADER_DIRS: [&str; 2] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64"];

pub const LIMITER: &str = "/run/kerf/libkerf-limiter.so";

/// What one copy of the driver holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub libraries: Vec<Library>,
    pub programs: Vec<String>,
    pub runtime_dirs: Vec<RuntimeDir>,
}

/// A directory of the node that all GPU containers share, and its place in them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RuntimeDir {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// One library of the driver.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Library {
    pub soname: String,
    /// Its other names, such as `libcuda.so`.
    pub aliases: Vec<String>,
}

impl Library {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.soname].into_iter().chain(&self.aliases)
    }

    /// Its path in a container.
    pub fn path(&self) -> String {
        format!("{DRIVER_DIR}/{LIBRARIES}/{}", self.soname)
    }
}

impl Manifest {
    /// The answer for one container.
    pub fn answer(&self, layout: &Layout, resource: Resource, id: &AllocationId) -> Answer {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let writable = |source: &Path, target: &Path| Mount {
            host_path: text(&layout.on_node(source)),
            container_path: text(target),
            read_only: false,
        };
        let read_only =
            |source: &Path, target: &Path| Mount { read_only: true, ..writable(source, target) };

        let driver = layout.current_driver();
        let mut mounts = vec![
            read_only(&driver, DRIVER_DIR.as_ref()),
            read_only(&layout.preload(id), image::PRELOAD.as_ref()),
        ];
        for name in self.libraries.iter().flat_map(Library::names) {
            let source = driver.join(LIBRARIES).join(name);
            mounts.extend(LOADER_DIRS.map(|dir| read_only(&source, &Path::new(dir).join(name))));
        }
        for name in &self.programs {
            mounts.push(read_only(
                &driver.join(PROGRAMS).join(name),
                &Path::new("/usr/bin").join(name),
            ));
        }
        mounts.extend(
            self.runtime_dirs.iter().map(|dir| Mount {
                read_only: !dir.writable,
                ..writable(&dir.source, &dir.target)
            }),
        );
        if resource == Resource::Slice {
            let (tenant, inside) = (layout.container(id), Path::new(paths::CONTAINER_DIR));
            mounts.extend([
                read_only(&layout.limiter(), LIMITER.as_ref()),
                read_only(&tenant.join(paths::LIMITS_DIR), &inside.join(paths::LIMITS_DIR)),
                writable(&tenant.join(paths::USAGE_DIR), &inside.join(paths::USAGE_DIR)),
                read_only(layout.cards(), &inside.join(paths::CARDS_DIR)),
            ]);
        }

        let envs = [
            // Where NVIDIA's runtime is the default, the image's `all` would add every card.
            ("NVIDIA_VISIBLE_DEVICES".into(), "void".into()),
            // Without this, Triton asks `ldconfig -p`, which knows only the image's libraries.
            ("TRITON_LIBCUDA_PATH".into(), format!("{DRIVER_DIR}/{LIBRARIES}")),
        ];
        let devices = DeviceSpec {
            host_path: text(&layout.on_node(&layout.devices(id))),
            container_path: "/dev".into(),
            permissions: "rw".into(),
        };
        Answer { envs: envs.into(), mounts, devices: vec![devices] }
    }
}

#[cfg(test)]
impl Manifest {
    pub fn for_tests() -> Self {
        let library = |soname: &str, aliases: &[&str]| Library {
            soname: soname.into(),
            aliases: aliases.iter().map(|&alias| alias.into()).collect(),
        };
        Self {
            libraries: vec![
                library("libcuda.so.1", &["libcuda.so"]),
                library("libnvidia-ml.so.1", &[]),
            ],
            programs: vec!["nvidia-smi".into()],
            runtime_dirs: vec![RuntimeDir {
                source: "/run/nvidia/driver/run/fabric".into(),
                target: "/run/fabric".into(),
                writable: false,
            }],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(resource: Resource) -> Vec<String> {
        let id = AllocationId::parse("00000000000000ab").unwrap();
        let answer =
            Manifest::for_tests().answer(&Layout::for_tests("/host".as_ref()), resource, &id);
        assert_eq!(AllocationId::of(&answer), Some(id));
        let mounts = answer.mounts.iter().map(|mount| {
            let mode = if mount.read_only { "ro" } else { "rw" };
            format!("{} {} {mode}", mount.host_path, mount.container_path)
        });
        mounts.chain(answer.devices.iter().map(|device| device.host_path.clone())).collect()
    }

    #[test]
    fn the_paths_that_kubelets_replay_never_change() {
        let driver = "/var/lib/kerf/agent/driver";
        let own = "/var/lib/kerf/containers/00000000000000ab";
        let expected = format!(
            "{driver} /usr/local/nvidia ro
             {own}/ld.so.preload /etc/ld.so.preload ro
             {driver}/lib64/libcuda.so.1 /usr/lib/x86_64-linux-gnu/libcuda.so.1 ro
             {driver}/lib64/libcuda.so.1 /usr/lib64/libcuda.so.1 ro
             {driver}/lib64/libcuda.so /usr/lib/x86_64-linux-gnu/libcuda.so ro
             {driver}/lib64/libcuda.so /usr/lib64/libcuda.so ro
             {driver}/lib64/libnvidia-ml.so.1 /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1 ro
             {driver}/lib64/libnvidia-ml.so.1 /usr/lib64/libnvidia-ml.so.1 ro
             {driver}/bin/nvidia-smi /usr/bin/nvidia-smi ro
             /run/nvidia/driver/run/fabric /run/fabric ro
             /var/lib/kerf/agent/limiter /run/kerf/libkerf-limiter.so ro
             {own}/limits /run/kerf/limits ro
             {own}/usage /run/kerf/usage rw
             /var/lib/kerf/cards /run/kerf/cards ro
             /run/kerf-agent/appears-once-the-gpu-is-granted/00000000000000ab"
        );
        assert_eq!(answer(Resource::Slice), expected.lines().map(str::trim).collect::<Vec<_>>());
    }

    #[test]
    fn whole_cards_get_the_bare_driver() {
        let mut expected = answer(Resource::Slice);
        expected.retain(|line| !line.contains(" /run/kerf/"));
        assert_eq!(answer(Resource::Whole), expected);
    }
}
