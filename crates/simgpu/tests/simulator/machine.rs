//! A simulated machine in a temporary directory, and the programs that run on it.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use kerf_embedded::simulator::{self, Options, layout};
use serde_json::Value;
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const CONTEXT: u64 = 300 * MIB;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/simulator");

/// Something of NVIDIA's that `cargo xtask test` fetches.
fn fixture(variable: &str, default: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target");
    let path = env::var_os(variable).map_or_else(|| target.join(default), PathBuf::from);
    assert!(path.exists(), "{} is missing; run `cargo xtask test`", path.display());
    path
}

pub fn headers(release: &str) -> PathBuf {
    fixture("KERF_TEST_HEADERS", "cuda-headers").join(release).join("include")
}

pub struct Machine(TempDir);

impl Machine {
    pub fn new(spec: &str) -> Self {
        Self::with(spec, &Options::default())
    }

    pub fn with(spec: &str, options: &Options) -> Self {
        let machine = Self::empty();
        simulator::install(machine.root(), &spec.parse().unwrap(), options).unwrap();
        machine
    }

    pub fn empty() -> Self {
        Self(tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn inject(&self, fault: &str) {
        simulator::inject(self.root(), fault.parse().unwrap()).unwrap();
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("LD_LIBRARY_PATH", self.root().join(layout::LIBRARIES));
        command.env_remove("CUDA_VISIBLE_DEVICES").env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    pub fn python(&self) -> Command {
        self.command(fixture("KERF_TEST_PYTHON", "python/bin/python"))
    }

    pub fn harness(&self) -> Command {
        let mut python = self.python();
        python.arg(format!("{SOURCES}/python/harness.py"));
        python
    }

    /// A Python process that evaluates what it is asked.
    pub fn client(&self) -> Process {
        Process::start(&mut self.harness())
    }

    /// Run as from outside the machine, with no help in finding its libraries.
    pub fn nvidia_smi(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.root().join(layout::NVIDIA_SMI));
        command.env_remove("LD_LIBRARY_PATH").args(arguments.split_whitespace());
        command
    }

    pub fn truth(&self) -> Value {
        serde_json::from_str(&stdout(&mut self.nvidia_smi("--simulator-state"))).unwrap()
    }

    /// Builds the C program into the root, beside a copy of its PTX that any account can read.
    pub fn compile(&self, release: &str, flags: &[&str]) {
        fs::copy(format!("{SOURCES}/kernels.ptx"), self.root().join("kernels.ptx")).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-Wall", "-Wextra", "-Werror", "-DCUDA_ENABLE_DEPRECATED"]).args(flags);
        cc.arg("-isystem").arg(headers(release)).arg(format!("{SOURCES}/c/program.c"));
        cc.arg("-L").arg(self.root().join(layout::LIBRARIES)).args(["-lcuda", "-lnvidia-ml"]);
        stdout(cc.arg("-o").arg(self.root().join("program")));
    }

    /// The C program, started by the words of `wrapper` if there are any.
    pub fn program(&self, wrapper: &[&str], task: &str) -> Command {
        let mut command = self.command("env");
        command.current_dir(self.root()).args(wrapper).args(["./program", task, "kernels.ptx"]);
        command
    }
}

/// The output of a command that must succeed.
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into_owned()
}

/// A process that is talked to a line at a time, and killed when dropped.
pub struct Process {
    pub child: Child,
    replies: BufReader<ChildStdout>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { replies: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.replies.read_line(&mut line).unwrap(), 0, "the process has ended");
        line.trim_end().to_owned()
    }

    pub fn ask(&mut self, expression: &str) -> String {
        self.tell(expression);
        self.line()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
