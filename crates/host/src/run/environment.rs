//! The variables through which a command gets the driver and the limiter.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use kerf_ledger::paths::TENANT_DIR_VARIABLE;

use crate::{Driver, NoPrivateDir, StateDir};

/// The limiter goes last, so that the user's own preloads call through it.
pub(super) fn add_limiter(command: &mut Command, limiter: &Path, tenant: &Path) {
    let preload = joined([env::var_os("LD_PRELOAD"), Some(limiter.into())]);
    command.env("LD_PRELOAD", preload).env(TENANT_DIR_VARIABLE, tenant);
}

/// Leads the loader and the shell to a driver that is not the machine's own installation.
pub(super) fn add_driver(
    command: &mut Command,
    driver: &Driver,
    state: &StateDir,
) -> Result<(), NoPrivateDir> {
    if driver.root == Path::new("/") {
        return Ok(());
    }
    // A driver container keeps its own libc and shell beside the driver, so the command is given
    // directories of links to the driver's files alone.
    let files = driver.libraries.iter().map(|library| &library.path).chain(&driver.programs);
    let files: Vec<_> = files.map(|path| path.as_os_str().as_bytes()).collect();
    let links: PathBuf = state.in_private_dir(&files, |dir| {
        let libraries = driver.libraries.iter().flat_map(|library| {
            let names = library.links.iter().map(OsStr::new).chain(library.path.file_name());
            names.map(|name| (name, &library.path))
        });
        let programs = driver.programs.iter().filter_map(|path| Some((path.file_name()?, path)));
        for (name, target) in libraries.chain(programs) {
            dir.symlink(&name.to_string_lossy(), target).map_err(|error| error.to_string())?;
        }
        Ok(dir.path().into())
    })?;

    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    command.env("PATH", joined([Some(links.clone().into()), Some(path)]));
    command.env("LD_LIBRARY_PATH", joined([Some(links.into()), env::var_os("LD_LIBRARY_PATH")]));
    Ok(())
}

/// An empty member of a search path would mean the working directory.
fn joined(parts: [Option<OsString>; 2]) -> OsString {
    let parts: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
    parts.join(OsStr::new(":"))
}
