//! What the machine itself must provide.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

/// Where system programs live. An ordinary account's `PATH` lacks some of these.
pub const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// A program, and the Debian package that holds it.
pub type Tool = (&'static str, &'static str);

/// Fails unless every tool is installed, and names all that are not.
pub fn require(tools: &[Tool]) -> Result<()> {
    let (programs, mut packages): (Vec<_>, Vec<_>) =
        tools.iter().copied().filter(|(program, _)| find(program).is_none()).unzip();
    packages.dedup();
    ensure!(
        programs.is_empty(),
        "this machine lacks {}. On Debian or Ubuntu: apt-get install {}",
        programs.join(", "),
        packages.join(" ")
    );
    Ok(())
}

/// Finds a program on `PATH` or in the system's directories.
pub fn find(program: impl AsRef<Path>) -> Option<PathBuf> {
    let own = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&own).chain(env::split_paths(PATH));
    directories.map(|directory| directory.join(&program)).find(|path| path.is_file())
}

/// Whether this process runs as root.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// How to run this same task as root, with the user's own Rust toolchain.
pub fn sudo_hint() -> String {
    let task = env::args().skip(1).collect::<Vec<_>>().join(" ");
    format!("sudo -E env \"PATH=$PATH\" cargo xtask {task}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_missing_tool_is_named_with_its_package() {
        let tools = [("sh", "dash"), ("absent-a", "one"), ("absent-b", "one"), ("absent-c", "two")];
        assert_eq!(
            require(&tools).unwrap_err().to_string(),
            "this machine lacks absent-a, absent-b, absent-c. \
             On Debian or Ubuntu: apt-get install one two"
        );
    }
}
