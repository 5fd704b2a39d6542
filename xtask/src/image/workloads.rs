//! The images that pods on a test cluster run, assembled from Debian's packages. Needs root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::oci::{self, Start};
use crate::fetch::{debian, pypi};
use crate::process::Run;
use crate::{cache, files, system};

/// The image that holds a pod's namespaces.
pub const PAUSE: &str = "localhost/pause:dev";

const PYTHON: &str = "3.13";
const CLIENTS: [&str; 3] = ["cuda-bindings", "cuda-pathfinder", "nvidia-ml-py"];
const HELLO: &str = include_str!("hello.c");

/// The archives that every node starts with.
pub fn archives() -> Result<[PathBuf; 3]> {
    let pause = cached("pause", Start::Entrypoint(&["/pause", "-P"]), pause)?;
    let musl = cached("kerf-musl", Start::Shell, musl)?;
    Ok([pause, musl, workload()?].map(|entry| entry.join("image.tar")))
}

/// The only layer of `localhost/kerf-workload:dev`.
pub fn base_layer() -> Result<Vec<u8>> {
    Ok(fs::read(workload()?.join("layer.tar"))?)
}

fn workload() -> Result<PathBuf> {
    cached("kerf-workload", Start::Shell, glibc_and_python)
}

fn cached(name: &str, start: Start, assemble: fn(&Path) -> Result<()>) -> Result<PathBuf> {
    // This file is the recipe, so an edit to it cannot leave a stale image in use.
    let recipe =
        [include_str!("workloads.rs"), HELLO, debian::SUITE, &clients().join(" ")].concat();
    cache::entry(&format!("{name}-image"), &recipe, |entry| {
        let root = entry.join("root");
        assemble(&root)?;
        let layer = oci::layer(&root)?;
        files::write(entry.join("layer.tar"), &layer)?;
        oci::write(&entry.join("image.tar"), &format!("localhost/{name}:dev"), &[layer], start)?;
        files::remove(root)
    })
}

fn clients() -> Vec<&'static str> {
    let pins = pypi::REQUIREMENTS.lines();
    pins.filter(|pin| CLIENTS.iter().any(|client| pin.starts_with(client))).collect()
}

fn pause(root: &Path) -> Result<()> {
    let package = debian::packages("catatonit", &["catatonit"])?;
    files::copy(package.join("usr/bin/catatonit"), root.join("pause"))
}

fn glibc_and_python(root: &Path) -> Result<()> {
    let python = [
        format!("python{PYTHON}-minimal"),
        format!("libpython{PYTHON}-minimal"),
        format!("libpython{PYTHON}-stdlib"),
    ];
    let mut packages = vec!["busybox", "libc-bin", "libc6", "libgcc-s1", "libstdc++6"];
    packages.extend(["libexpat1", "libffi8", "zlib1g"]);
    packages.extend(python.iter().map(String::as_str));
    files::create_dir(root)?;
    debian::unpack(&packages, root)?;
    files::remove(root.join("usr/lib/x86_64-linux-gnu/gconv"))?;
    files::symlink(format!("python{PYTHON}"), root.join("usr/bin/python3"))?;
    finish_root(root)?;

    let site = "usr/lib/python3/dist-packages";
    pypi::unpack_into(&root.join(site))?
        .args(["--python-version", PYTHON])
        .args(["2014", "_2_24", "_2_28"].map(|tag| format!("--platform=manylinux{tag}_x86_64")))
        .args(clients())
        .read()?;
    inside(root, "/sbin/ldconfig").read()?;
    // The image keeps no times, so the compiled files must not be checked against any.
    inside(root, "/usr/bin/python3")
        .args(["-B", "-m", "compileall", "-qf", "--invalidation-mode=unchecked-hash"])
        .args([format!("/usr/lib/python{PYTHON}"), format!("/{site}")])
        .read()?;
    files::remove(root.join("var/cache"))
}

fn musl(root: &Path) -> Result<()> {
    system::require(&[("cc", "gcc")])?;
    files::create_dir(root)?;
    debian::unpack(&["busybox-static", "musl"], root)?;
    finish_root(root)?;

    let kit = debian::packages("musl-dev", &["musl", "musl-dev"])?;
    let (source, libraries) = (root.join("hello.c"), kit.join("usr/lib/x86_64-linux-musl"));
    files::write(&source, HELLO)?;
    Command::new("cc")
        .args(["-Wall", "-Wextra", "-Werror", "-O2", "-fPIE", "-pie", "-nostdinc", "-nostdlib"])
        .args(["-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1", "-isystem"])
        .arg(kit.join("usr/include/x86_64-linux-musl"))
        .args([&libraries.join("Scrt1.o"), &source])
        .arg("-L")
        .arg(libraries)
        .args(["-lc", "-o"])
        .arg(root.join("usr/bin/hello"))
        .read()?;
    files::remove(source)
}

/// Adds what Debian's base system and BusyBox's installer would have.
fn finish_root(root: &Path) -> Result<()> {
    for directory in ["bin", "sbin", "lib", "lib64"] {
        files::create_dir(root.join("usr").join(directory))?;
        files::symlink(Path::new("usr").join(directory), root.join(directory))?;
    }
    for unread in ["initramfs-tools", "lintian", "locale", "man"] {
        files::remove(root.join("usr/share").join(unread))?;
    }
    files::create_dir(root.join("tmp"))?;
    files::set_mode(root.join("tmp"), 0o1777)?;
    files::write(root.join("etc/passwd"), "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:\n")?;
    files::write(root.join("etc/group"), "root:x:0:\nnogroup:x:65534:\n")?;
    for applet in inside(root, "/usr/bin/busybox").arg("--list").read()?.lines() {
        let link = root.join("usr/bin").join(applet);
        if !link.exists() {
            files::symlink("busybox", link)?;
        }
    }
    Ok(())
}

fn inside(root: &Path, program: &str) -> Command {
    let mut chroot = Command::new("chroot");
    chroot.arg(root).arg(program).env_clear().env("PATH", system::PATH);
    chroot
}
