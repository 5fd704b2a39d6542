//! Talks to `c/workload.c`.

use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use kerf_cuda::driver::CUDA_ERROR_OUT_OF_MEMORY;
use tempfile::NamedTempFile;

use crate::machine::Machine;

pub struct Workload {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    errors: NamedTempFile,
}

impl Workload {
    pub fn program(machine: &Machine) -> PathBuf {
        machine.compile("workload", &["-l:libcuda.so.1", "-l:libnvidia-ml.so.1"])
    }

    pub fn spawn(mut command: Command) -> Self {
        let errors = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        Self { child, input, output: BufReader::new(output), errors }
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str) -> u64 {
        writeln!(self.input, "{command}").unwrap();
        let mut answer = String::new();
        self.output.read_line(&mut answer).unwrap();
        let Ok(answer) = answer.trim().parse() else {
            panic!("`{command}` gave {answer:?}, {:?}: {}", self.child.try_wait(), self.stderr())
        };
        answer
    }

    #[track_caller]
    pub fn does(&mut self, command: &str) {
        assert_eq!(self.ask(command), 0, "`{command}`: {}", self.stderr());
    }

    #[track_caller]
    pub fn is_refused(&mut self, command: &str) {
        assert_eq!(self.ask(command), u64::from(CUDA_ERROR_OUT_OF_MEMORY), "`{command}`");
    }

    /// The MiB that CUDA shows it as used.
    #[track_caller]
    pub fn used(&mut self) -> u64 {
        self.ask("cuda used")
    }

    /// Repeats a question until `is_done`.
    #[track_caller]
    pub fn asks_until(&mut self, command: &str, is_done: impl Fn(u64, &str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !is_done(self.ask(command), &self.stderr()) {
            assert!(Instant::now() < deadline, "`{command}` never changed: {}", self.stderr());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn stderr(&mut self) -> String {
        let mut text = String::new();
        self.errors.rewind().and_then(|()| self.errors.read_to_string(&mut text)).unwrap();
        text
    }

    /// Kills it, and leaves its input open for any child that it has forked.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.kill();
    }
}
