//! Packages from Debian, through an apt with a state of its own.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::Run;
use crate::{cache, files, system};

/// A mirror keeps only the newest build of a package, so the suite is all that can be pinned.
pub const SUITE: &str = "trixie";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Returns a directory that holds the files of `packages`, without their dependencies.
pub fn packages(name: &str, packages: &[&str]) -> Result<PathBuf> {
    cache::entry(name, &format!("{SUITE} {}", packages.join(" ")), |root| unpack(packages, root))
}

/// Unpacks `packages` into `root`. None of their scripts is run.
pub fn unpack(packages: &[&str], root: &Path) -> Result<()> {
    system::require(&[("apt-get", "apt"), ("dpkg-deb", "dpkg")])?;
    let state = cache::root()?.join("apt");
    let lock = files::lock(state.with_extension("lock"))?;
    let configuration = configure(&state)?;
    let downloads = tempfile::tempdir_in(&state)?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.arg("-qq").arg("-c").arg(&configuration).current_dir(downloads.path());
        apt
    };
    let download = || apt().arg("download").args(packages).read();
    // The index may be missing, or name builds that the mirror has since replaced.
    if download().is_err() {
        apt().args(["update", "--error-on=any"]).read()?;
        download()?;
    }
    drop(lock);
    for archive in files::list(downloads.path())? {
        Command::new("dpkg-deb").arg("--extract").args([&archive, root]).read()?;
    }
    Ok(())
}

/// The machine's settings, such as proxies, still apply. Its sources, state and hooks do not.
fn configure(state: &Path) -> Result<PathBuf> {
    ensure!(
        Path::new(KEYRING).exists(),
        "Debian's packages cannot be verified without {KEYRING}: \
         apt-get install debian-archive-keyring"
    );
    for directory in ["lists/partial", "archives/partial", "empty"] {
        files::create_dir(state.join(directory))?;
    }
    files::write(state.join("status"), "")?;
    let source = format!("deb [arch=amd64 signed-by={KEYRING}] {} {SUITE} main\n", mirror()?);
    files::write(state.join("sources.list"), source)?;
    let configuration = state.join("apt.conf");
    let state = state.display();
    let settings = format!(
        r#"#clear APT::Update;
Dir::State "{state}";
Dir::State::lists "{state}/lists";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "{state}/empty";
Dir::Etc::preferences "{state}/status";
Dir::Etc::preferencesparts "{state}/empty";
APT::Default-Release "";
APT::Sandbox::User "root";
Acquire::Retries "3";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
"#
    );
    files::write(&configuration, settings)?;
    Ok(configuration)
}

fn mirror() -> Result<String> {
    if let Ok(mirror) = env::var("KERF_DEBIAN_MIRROR") {
        return Ok(mirror);
    }
    let sources = Command::new("apt-get")
        .args(["indextargets", "--no-release-info"])
        .args(["--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"])
        .read()?;
    debian_among(&sources).map(str::to_owned).context(
        "this machine's apt sources name no Debian mirror. Set KERF_DEBIAN_MIRROR to the URL of one",
    )
}

fn debian_among(sources: &str) -> Option<&str> {
    const SUITES: [&str; 7] = ["bookworm", SUITE, "forky", "sid", "stable", "testing", "unstable"];
    sources.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [uri, suite, "main"] if SUITES.contains(&suite) && uri.contains("debian") => Some(uri),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_told_from_security_updates_and_vendors() {
        let others = "http://mirror.test/debian-security/ bookworm-security main\n\
                      https://vendor.test/linux/debian/ bookworm stable\n\
                      https://vendor.test/browser/ stable main\n";
        assert_eq!(debian_among(others), None);
        let all = format!("{others}http://mirror.test/debian/ bookworm main");
        assert_eq!(debian_among(&all), Some("http://mirror.test/debian/"));
    }
}
