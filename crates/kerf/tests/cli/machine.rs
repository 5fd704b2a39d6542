//! A machine of the test's own: a state directory, and the processes started on it.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

pub const KERF: &str = env!("CARGO_BIN_EXE_kerf");
pub const TENANT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/programs/tenant.py");
pub const OUT_OF_MEMORY: &str = "CUDA_ERROR_OUT_OF_MEMORY";
pub const SUCCESS: &str = "CUDA_SUCCESS";

pub struct Machine {
    dir: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A command that is still running. It ends when its input is closed, or when this is dropped.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    stderr: NamedTempFile,
}

impl Machine {
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o1777)).unwrap();
        Self { dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("KERF_STATE_DIR", self.path("state")).current_dir(&self.dir);
        for inherited in ["CUDA_VISIBLE_DEVICES", "LD_PRELOAD", "LD_LIBRARY_PATH", "KERF_RUN"] {
            command.env_remove(inherited);
        }
        command
    }

    /// `kerf` with these arguments, which are split at spaces.
    pub fn kerf(&self, arguments: &str) -> Command {
        let mut command = self.command(KERF);
        command.args(arguments.split_whitespace());
        command
    }

    /// `kerf run FLAGS -- sh -c SCRIPT`, in which `$PYTHON $TENANT` is the GPU program.
    pub fn shell(&self, flags: &str, script: &str) -> Command {
        let mut command = self.kerf(&format!("run {flags} -- sh -c"));
        command.arg(script).env("PYTHON", python()).env("TENANT", TENANT).env("KERF", KERF);
        command
    }

    /// The GPU program under `kerf run FLAGS`.
    pub fn tenant(&self, flags: &str) -> Running {
        Running::start(self.kerf(&format!("run {flags} --")).arg(python()).arg(TENANT))
    }

    /// A run that has its room, and keeps it until it is ended.
    pub fn holder(&self, flags: &str) -> Running {
        let mut running = Running::start(&mut self.kerf(&format!("run {flags} -- cat")));
        assert_eq!(running.ask("here"), "here");
        running
    }

    /// How a run that does nothing fares.
    pub fn attempt(&self, flags: &str) -> Outcome {
        Outcome::of(&mut self.kerf(&format!("run {flags} -- true")))
    }

    /// Installs a simulator as if it were the machine's driver, and gives its library directory.
    pub fn install_driver(&self, cards: &str) -> PathBuf {
        Outcome::of(&mut self.kerf(&format!("simulate install --root driver {cards}"))).passed();
        self.path("driver/usr/lib/x86_64-linux-gnu")
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        Running::start(command).finish()
    }

    /// Its standard output, having checked that it succeeded.
    #[track_caller]
    pub fn passed(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout.trim_end().into()
    }

    /// Checks that it ended with this status, printed nothing, and said each of these things.
    #[track_caller]
    pub fn failed(&self, code: i32, says: &[&str]) {
        assert_eq!((self.status.code(), self.stdout.as_str()), (Some(code), ""), "{self:#?}");
        for words in says {
            assert!(self.stderr.contains(words), "{words:?} is not in:\n{}", self.stderr);
        }
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { stdin: child.stdin.take(), stdout, stderr, child }
    }

    /// Its next line, or nothing once it has ended.
    pub fn line(&mut self) -> Option<String> {
        (&mut self.stdout).lines().next().map(Result::unwrap)
    }

    pub fn tell(&mut self, line: &str) {
        // If it has ended, what it said is more telling than the broken pipe.
        let _ = writeln!(self.stdin.as_ref().unwrap(), "{line}");
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.line().unwrap_or_else(|| panic!("no answer to {line:?}:\n{}", self.stderr()))
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Waits for the process itself, leaving its input and output open for its children.
    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    /// Closes its input, and waits until it and all that share its output have ended.
    pub fn finish(mut self) -> Outcome {
        self.stdin = None;
        let mut stdout = String::new();
        self.stdout.read_to_string(&mut stdout).unwrap();
        Outcome { status: self.wait(), stdout, stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn python() -> PathBuf {
    let usual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/python/bin/python");
    let python = env::var_os("KERF_TEST_PYTHON").map_or_else(|| usual.into(), PathBuf::from);
    assert!(python.exists(), "{} is missing; run `cargo xtask test`", python.display());
    python
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(50));
    }
}
