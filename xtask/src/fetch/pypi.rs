//! Packages from PyPI, through pip.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::{cache, system};

/// The pinned packages that tests use.
pub const REQUIREMENTS: &str = include_str!("../../../tests/requirements.txt");

/// Makes a virtual environment, and returns its `pip install`, to which packages can be added.
pub fn create_environment(directory: &Path) -> Result<Command> {
    system::require(&[("python3", "python3-venv")])?;
    Command::new("python3").args(["-m", "venv"]).arg(directory).read().context(
        "cannot make a Python environment. On Debian or Ubuntu: apt-get install python3-venv",
    )?;
    Ok(pip_install(directory))
}

/// A `pip install` that unpacks just the wheels that it is given into `directory`.
pub fn unpack_into(directory: &Path) -> Result<Command> {
    let environment = cache::entry("pip", "", |directory| create_environment(directory).map(drop))?;
    let mut pip = pip_install(&environment);
    pip.args(["--no-deps", "--no-compile", "--only-binary=:all:", "--target"]).arg(directory);
    Ok(pip)
}

fn pip_install(environment: &Path) -> Command {
    let mut pip = Command::new(environment.join("bin/python"));
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-cache-dir"]);
    pip
}
