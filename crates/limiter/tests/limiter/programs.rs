//! Compiles the C programs in `c/`, once for each state of their sources.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;
use std::{env, fs};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/limiter/c");

/// Something that `cargo xtask test` installs, named by a variable or else found under `target/`.
pub fn installed(variable: &str, default: &str) -> PathBuf {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target").join(default);
    let path = env::var_os(variable).map_or(default, PathBuf::from);
    assert!(path.exists(), "{} is missing; run `cargo xtask test`", path.display());
    path
}

pub fn headers(release: &str) -> PathBuf {
    installed("KERF_TEST_HEADERS", "cuda-headers").join(release).join("include")
}

/// Builds `c/NAME.c`. `-l` flags find their libraries in `libraries`.
pub fn compile(name: &str, flags: &[&str], libraries: &Path) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();

    let mut state = DefaultHasher::new();
    let mut sources: Vec<_> = fs::read_dir(SOURCES).unwrap().map(|f| f.unwrap().path()).collect();
    sources.sort();
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut state));
    flags.hash(&mut state);
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let built = directory.join(format!("{name}-{:016x}", state.finish()));
    if !built.exists() {
        let scratch = tempfile::tempdir_in(directory).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(SOURCES).arg(format!("{name}.c")).arg("-o").arg(scratch.path().join(name));
        cc.args(["-Wall", "-Wextra", "-Werror", "-pthread", "-isystem"]).arg(headers("13"));
        stdout(cc.arg("-L").arg(libraries).args(flags).arg("-ldl"));
        fs::rename(scratch.path().join(name), &built).unwrap();
    }
    built
}

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    (stdout, stderr)
}

pub fn stdout(command: &mut Command) -> String {
    run(command).0
}
