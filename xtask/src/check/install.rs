//! Shows that `cargo install --git` gives a binary that needs nothing else from the repository.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::{files, workspace};

/// Installs what is committed, removes every trace of the source and the build, and runs it.
pub fn check() -> Result<()> {
    let elsewhere = tempfile::tempdir()?;
    files::copy(workspace::root().join("examples/app.py"), elsewhere.path().join("app.py"))?;
    install(elsewhere.path())?;

    let report = Command::new(elsewhere.path().join("bin/kerf"))
        .args(["run", "--simulate", "A100", "--memory", "4Gi", "--", "python3", "app.py"])
        .current_dir(elsewhere.path())
        .env("KERF_STATE_DIR", elsewhere.path().join("state"))
        .env_remove("LD_LIBRARY_PATH")
        .read()?;
    println!("{report}");
    ensure!(
        report.starts_with("sees 4Gi") && report.ends_with("3Gi, then CUDA_ERROR_OUT_OF_MEMORY"),
        "the installed kerf did not hold app.py to 4Gi"
    );
    Ok(())
}

fn install(root: &Path) -> Result<()> {
    // Not in /tmp, which may be too small for a build.
    let scratch = tempfile::Builder::new().prefix("install-").tempdir_in(workspace::target())?;
    let name = scratch.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (clone, build) = (scratch.path().join(&name), scratch.path().join("target"));
    workspace::git().args(["clone", "--quiet", "."]).arg(&clone).read()?;
    copy_built_dependencies(&build.join("debug"))?;
    let installed = workspace::cargo()
        .args(["install", "--locked", "--debug", "--git", &format!("file://{}", clone.display())])
        .arg("--root")
        .arg(root)
        .arg("--target-dir")
        .args([build.as_os_str(), "kerf".as_ref()])
        .run();
    forget_checkout(&name)?;
    installed
}

/// Cargo reuses those that were built with the same features, which is most of the work.
fn copy_built_dependencies(to: &Path) -> Result<()> {
    let from = workspace::target().join("debug");
    let is_library = |path: &PathBuf| path.extension().is_some();
    let libraries = files::list(from.join("deps"))?.into_iter().filter(is_library);
    let copy = |into: &Path| -> Result<Command> {
        files::create_dir(into)?;
        let mut copy = Command::new("cp");
        copy.args(["--archive", "--reflink=auto", "--target-directory"]).arg(into);
        Ok(copy)
    };
    copy(&to.join("deps"))?
        .current_dir(from.join("deps"))
        .args(libraries.filter_map(|path| Some(path.file_name()?.to_owned())))
        .run()?;
    copy(to)?.args([from.join(".fingerprint"), from.join("build")]).run()
}

/// Cargo keeps a copy of every repository that it installs from, under the repository's name.
fn forget_checkout(name: &str) -> Result<()> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo"))).context("HOME is not set")?;
    let copies = ["git/db", "git/checkouts"].map(|kind| files::list(home.join(kind)));
    let is_ours = |copy: &PathBuf| {
        copy.file_name().is_some_and(|own| own.to_string_lossy().starts_with(&format!("{name}-")))
    };
    copies.into_iter().flatten().flatten().filter(is_ours).try_for_each(files::remove)
}
