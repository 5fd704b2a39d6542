//! Copies of the driver's files. A node's own may be upgraded in place, or vanish with their driver
//! container, while workloads have them mapped and must be able to restart.

use std::{
    fs::{self, File, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use kerf_host::Driver;
use kerf_model::Bytes;

use super::{
    Layout,
    manifest::{ALIASES, LIBRARIES, Library, Manifest, PROGRAMS, RuntimeDir},
};
use crate::{
    files::{self, At},
    image, mounts,
};

const MANIFEST: &str = "manifest.json";

/// The manifest of the copy that containers get now, which may be from before a reboot.
pub fn current(layout: &Layout) -> Option<Manifest> {
    files::load(&layout.current_driver().join(MANIFEST))
}

/// Makes `driver` the one that containers get from now on, copying it if it is new.
pub fn adopt(layout: &Layout, driver: &Driver) -> io::Result<Manifest> {
    let manifest = describe(layout, driver);
    let copy = layout.drivers().join(copy_name(driver, &manifest)?);
    if files::load(&copy.join(MANIFEST)).as_ref() != Some(&manifest) {
        files::make_dir(&layout.drivers())?;
        check_room(layout, driver)?;
        files::replace(&copy, |draft| fill(draft, driver, &manifest))?;
        tracing::info!("copied driver {} to {}", driver.version, layout.on_node(&copy).display());
    }
    let target = copy.strip_prefix(layout.own()).unwrap_or(&copy);
    if !fs::read_link(layout.current_driver()).is_ok_and(|current| current == target) {
        files::link(&layout.current_driver(), target)?;
    }
    Ok(manifest)
}

/// Removes the earlier copies that no container has mounted.
pub fn sweep(layout: &Layout) -> io::Result<()> {
    let current = fs::read_link(layout.current_driver()).unwrap_or_default();
    files::list(&layout.drivers())
        .filter(|(name, _)| !current.ends_with(name))
        .filter(|(name, _)| mounts::holder(&format!("/drivers/{name}")).is_none())
        .try_for_each(|(_, path)| files::remove(&path))
}

fn describe(layout: &Layout, driver: &Driver) -> Manifest {
    let library = |library: &kerf_host::Library| Library {
        soname: library.soname.clone(),
        aliases: library.links.iter().filter(|link| **link != library.soname).cloned().collect(),
    };
    let runtime_dir = |dir: &kerf_host::RuntimeDir| RuntimeDir {
        source: layout.on_node(&dir.source),
        target: dir.target.clone(),
        writable: dir.writable,
    };
    Manifest {
        libraries: driver.libraries.iter().map(library).collect(),
        programs: driver.programs.iter().map(|path| file_name(path)).collect(),
        runtime_dirs: driver.runtime_dirs.iter().map(runtime_dir).collect(),
    }
}

/// Differs whenever the copy would, even between two builds of one version.
fn copy_name(driver: &Driver, manifest: &Manifest) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    manifest.hash(&mut hasher);
    for file in originals(driver)? {
        (file.len(), file.mtime()).hash(&mut hasher);
    }
    Ok(format!("{}-{:016x}", driver.version, hasher.finish()))
}

fn originals(driver: &Driver) -> io::Result<Vec<fs::Metadata>> {
    let paths = driver.libraries.iter().map(|library| &library.path).chain(&driver.programs);
    paths.map(|path| fs::metadata(driver.reach(path)).at("read", path)).collect()
}

/// A copy that cannot fit would fill the disk at every try, and the kubelet would evict pods.
fn check_room(layout: &Layout, driver: &Driver) -> io::Result<()> {
    let dir = layout.drivers();
    let disk = rustix::fs::statvfs(&dir).at("measure", &dir)?;
    let free = Bytes::new(disk.f_bavail.saturating_mul(disk.f_frsize));
    let needed: Bytes = originals(driver)?.iter().map(|file| Bytes::new(file.len())).sum();
    if needed <= free {
        return Ok(());
    }
    let (version, dir) = (&driver.version, layout.on_node(&dir));
    let message = format!(
        "a copy of driver {version} needs {needed} in {}, where {free} is free; make room there",
        dir.display()
    );
    Err(io::Error::new(io::ErrorKind::StorageFull, message))
}

fn fill(dir: &Path, driver: &Driver, manifest: &Manifest) -> io::Result<()> {
    let [libraries, programs, aliases] = [LIBRARIES, PROGRAMS, ALIASES].map(|name| dir.join(name));
    [dir, &libraries, &programs, &aliases].into_iter().try_for_each(files::make_dir)?;
    let copy = |source: &PathBuf, into: &Path| {
        let copy = into.join(file_name(source));
        fs::copy(driver.reach(source), &copy).at("copy", source)?;
        fs::set_permissions(&copy, Permissions::from_mode(0o555))?;
        File::open(copy)?.sync_all()
    };
    for library in &driver.libraries {
        copy(&library.path, &libraries)?;
        let own_name = file_name(&library.path);
        library.links.iter().try_for_each(|link| symlink(&own_name, libraries.join(link)))?;
    }
    driver.programs.iter().try_for_each(|program| copy(program, &programs))?;
    for library in &manifest.libraries {
        for name in &library.aliases {
            files::write(&aliases.join(name), &image::alias(name, &library.path()))?;
        }
    }
    files::store(&dir.join(MANIFEST), manifest)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(host: &Path, version: &str) -> Driver {
        let dir = host.join("usr/lib64");
        files::remove(&dir).unwrap();
        files::make_dir(&dir).unwrap();
        for stem in ["libcuda.so", "libnvidia-ml.so"] {
            let (file, soname) = (format!("{stem}.{version}"), format!("{stem}.1"));
            fs::write(dir.join(&file), image::alias(&soname, version)).unwrap();
            symlink(file, dir.join(soname)).unwrap();
        }
        Driver::find(host).unwrap()
    }

    #[test]
    fn a_driver_that_does_not_fit_is_refused_with_figures() {
        let host = tempfile::tempdir().unwrap();
        let layout = Layout::for_tests(host.path());
        files::make_dir(&layout.drivers()).unwrap();
        let driver = install(host.path(), "580.2");
        for library in &driver.libraries {
            let sparse = File::options().write(true).open(driver.reach(&library.path)).unwrap();
            sparse.set_len(15 << 40).unwrap();
        }
        let error = check_room(&layout, &driver).unwrap_err().to_string();
        assert!(error.contains("580.2 needs 30") && error.contains("is free"), "{error}");
    }

    #[test]
    fn an_upgrade_keeps_the_paths_and_rewrites_no_file() {
        let host = tempfile::tempdir().unwrap();
        let layout = Layout::for_tests(host.path());
        let served = layout.current_driver().join("lib64/libcuda.so.1");
        // What a runtime leaves when it finds no source for a mount.
        files::make_dir(&served).unwrap();

        let driver = install(host.path(), "550.1");
        let manifest = adopt(&layout, &driver).unwrap();
        assert_eq!(current(&layout), Some(manifest));
        let old = fs::canonicalize(&served).unwrap();
        let inode = fs::metadata(&old).unwrap().ino();
        adopt(&layout, &driver).unwrap();

        adopt(&layout, &install(host.path(), "580.2")).unwrap();
        assert_eq!(fs::read(&served).unwrap(), image::alias("libcuda.so.1", "580.2"));
        assert_eq!(fs::metadata(&old).unwrap().ino(), inode);
        assert_eq!(fs::read(&old).unwrap(), image::alias("libcuda.so.1", "550.1"));

        sweep(&layout).unwrap();
        assert!(!old.exists() && served.exists());
    }
}
