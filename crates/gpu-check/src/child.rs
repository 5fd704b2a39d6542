//! Child processes, which are asked and answer in lines of JSON, and never outlive their parent.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// Tells an answer from whatever else a driver or a library prints.
const MARK: &str = "answer: ";
const QUOTED_LINES: usize = 4;

pub struct Child {
    process: process::Child,
    answers: Receiver<String>,
    stderr: NamedTempFile,
}

impl Child {
    /// To be called from the main thread, since the child dies with the thread that started it.
    pub fn start(command: &mut Command) -> Result<Self> {
        let stderr = NamedTempFile::new().context("cannot create a temporary file")?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen()?);
        // SAFETY: it makes one system call.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        let started = command.spawn();
        let mut process =
            started.with_context(|| format!("cannot start {}", command.get_program().display()))?;

        let stdout = BufReader::new(process.stdout.take().context("no pipe")?);
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            let lines = stdout.split(b'\n').map_while(Result::ok);
            let mut answers = lines.filter_map(|line| {
                String::from_utf8_lossy(&line).split_once(MARK).map(|(_, json)| json.to_owned())
            });
            answers.try_for_each(|answer| sender.send(answer))
        });
        Ok(Self { process, answers, stderr })
    }

    pub fn tell(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        // If it has ended, `hear` says why, which tells more than a broken pipe.
        let _ = self.process.stdin.as_mut().map(|stdin| stdin.write_all(line.as_bytes()));
        Ok(())
    }

    pub fn hear<T: DeserializeOwned>(&mut self, patience: Duration) -> Result<T> {
        let fate = match self.answers.recv_timeout(patience) {
            Ok(answer) => return Ok(serde_json::from_str(&answer)?),
            Err(RecvTimeoutError::Timeout) => format!("no answer within {patience:.0?}"),
            Err(RecvTimeoutError::Disconnected) => match self.await_end() {
                Some(status) => format!("the process ended ({status})"),
                None => "the process closed its output".to_owned(),
            },
        };
        match self.last_words() {
            words if words.is_empty() => bail!("{fate}"),
            words => bail!("{fate}, having said: {words}"),
        }
    }

    /// The end of what it has written to stderr, as one line.
    pub fn last_words(&self) -> String {
        let bytes = fs::read(&self.stderr).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        lines[lines.len().saturating_sub(QUOTED_LINES)..].join(" / ")
    }

    /// A process that is stuck in the kernel module outlasts even `SIGKILL`, so this gives up.
    fn await_end(&mut self) -> Option<ExitStatus> {
        poll(Duration::from_secs(5), || Ok(self.process.try_wait()?)).ok()?
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        self.await_end();
    }
}

/// Answers the parent.
pub fn answer(message: &impl Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(message)?)?)
}

/// Repeats `attempt` until it gives something, or `patience` has passed.
pub fn poll<T>(
    patience: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        match attempt()? {
            None if start.elapsed() < patience => thread::sleep(Duration::from_millis(5)),
            outcome => return Ok(outcome),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hear(script: &str, patience: Duration) -> Result<u32> {
        Child::start(Command::new("sh").args(["-c", script]))?.hear(patience)
    }

    const PATIENTLY: Duration = Duration::from_secs(60);

    #[test]
    fn an_answer_is_found_among_other_output() {
        assert_eq!(hear("printf 'noise \\377\\nmore answer: 7\\n'", PATIENTLY).unwrap(), 7);
    }

    #[test]
    fn a_crash_is_an_error_with_the_signal_and_the_last_words() {
        let error = hear("echo oops >&2; kill -KILL $$", PATIENTLY).unwrap_err().to_string();
        assert!(error.contains("SIGKILL") && error.ends_with("having said: oops"), "{error}");
    }

    #[test]
    fn a_hang_ends_at_the_deadline() {
        let error = hear("read never", Duration::from_millis(50)).unwrap_err();
        assert_eq!(error.to_string(), "no answer within 50ms");
    }
}
