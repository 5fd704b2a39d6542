//! Which cluster is meant. A cluster is known by its directory.

use std::env;
use std::fs::File;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};

use super::RECORD;
use crate::{cache, files, workspace};

/// The directory of a cluster, which may or may not be up.
#[derive(Clone, Default)]
pub struct Place(PathBuf);

impl Place {
    /// The cluster of that name; or else the one whose `env` was sourced; or else the default.
    pub fn choose(name: Option<&str>) -> Result<Self> {
        match (name, env::var_os("KERF_CLUSTER")) {
            (Some(name), _) => Self::named(name),
            (None, Some(directory)) if !directory.is_empty() => Self::at(Path::new(&directory)),
            (None, _) => Self::at(&workspace::target().join("cluster")),
        }
    }

    /// The cluster in `target/cluster-NAME`.
    pub fn named(name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'),
            "{name:?} cannot name a cluster. Use letters, digits and hyphens"
        );
        Self::at(&workspace::target().join(format!("cluster-{name}")))
    }

    fn at(directory: &Path) -> Result<Self> {
        let directory: PathBuf = path::absolute(directory)?.components().collect();
        // Its contents get deleted, so a stray KERF_CLUSTER must not be taken at its word.
        let name = directory.file_name().unwrap_or_default().to_string_lossy();
        let ours =
            directory.join(RECORD).exists() || directory.parent() == Some(&workspace::target());
        ensure!(
            ours && (name == "cluster" || name.starts_with("cluster-")),
            "{} is not a cluster's directory, such as target/cluster. Unset KERF_CLUSTER",
            directory.display()
        );
        Ok(Self(directory))
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    /// The name of the cluster's cgroups, which no other cluster on the machine has.
    pub fn cgroup_name(&self) -> String {
        format!("kerf-cluster-{}", &cache::sha256(self.0.as_os_str().as_encoded_bytes())[..12])
    }

    /// Keeps others from bringing this cluster up or down.
    pub fn lock(&self) -> Result<File> {
        files::lock(self.0.with_added_extension("lock"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_the_target_directory() {
        assert_eq!(Place::named("a-1").unwrap().0, workspace::target().join("cluster-a-1"));
        assert!(Place::named("x/../../src").is_err());
    }

    #[test]
    fn a_directory_of_the_users_is_not_taken_for_a_cluster() {
        let home = tempfile::tempdir().unwrap();
        assert!(Place::at(home.path()).is_err());
        assert!(Place::at(&home.path().join("cluster")).is_err());
        assert!(Place::at(&workspace::target().join("debug")).is_err());
    }
}
