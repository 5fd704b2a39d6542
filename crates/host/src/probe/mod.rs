//! Asks NVML through a child process, so that a driver that hangs or crashes takes only the child.
//!
//! The child stays between questions, since starting NVML can take seconds. Each question and each
//! answer is one line of JSON.

mod child;
mod nvml;
mod survey;
mod topology;

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

pub use child::serve_probe;
use kerf_ledger::paths::TENANT_DIR_VARIABLE;
use kerf_model::CardId;
use serde::{Deserialize, Serialize};
pub use survey::{CardState, GpuProcess, LostCard, Survey};

use crate::{Driver, process};

/// Without persistence mode, NVML takes about a second a card to start.
const DEADLINE: Duration = Duration::from_secs(20);

/// A way to ask one driver about its cards.
#[derive(Debug)]
pub struct Probe {
    program: PathBuf,
    nvml: PathBuf,
    deadline: Duration,
    child: Option<Running>,
    known: BTreeMap<u32, CardId>,
}

/// Why there is no survey.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// The child could not be started.
    #[error("cannot start the process that asks the NVIDIA driver: {0}")]
    Start(io::Error),
    /// The driver refused.
    #[error("the NVIDIA driver does not work: {0}")]
    Driver(String),
    /// The driver did not answer in time.
    #[error("the NVIDIA driver did not answer within {0:?}; look for NVRM or Xid lines in dmesg")]
    Hung(Duration),
    /// The child ended without an answer.
    #[error("the NVIDIA driver crashed the process that asked it; see whether nvidia-smi runs")]
    Crashed,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Question {
    links: bool,
    /// How long to wait for one card before calling it lost.
    patience: Duration,
}

type Answer = Result<Survey, String>;

impl Probe {
    /// A probe whose child is this very program, run as `kerf probe`.
    pub fn new(driver: &Driver) -> Self {
        Self::of_library(&driver.reach(driver.nvml()))
    }

    /// A probe whose child is `program probe LIBRARY`, which must call [`serve_probe`].
    pub fn with_program(driver: &Driver, program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::new(driver) }
    }

    pub(crate) fn of_library(nvml: &Path) -> Self {
        let (program, nvml) = (process::THIS_PROGRAM.into(), nvml.into());
        Self { program, nvml, deadline: DEADLINE, child: None, known: BTreeMap::new() }
    }

    /// Sets how long an answer may take.
    #[must_use]
    pub fn with_deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// The cards, their use, and the links between them.
    pub fn survey(&mut self) -> Result<Survey, ProbeError> {
        self.ask(true)
    }

    /// The cards and their use, without the cost of finding their links.
    pub fn sample(&mut self) -> Result<Survey, ProbeError> {
        self.ask(false)
    }

    fn ask(&mut self, links: bool) -> Result<Survey, ProbeError> {
        let mut child = match self.child.take() {
            Some(child) => child,
            None => self.start().map_err(ProbeError::Start)?,
        };
        let mut survey = match child.ask(Question { links, patience: self.deadline / 2 }) {
            Ok(answer) => answer.map_err(ProbeError::Driver)?,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                return Err(ProbeError::Hung(self.deadline));
            }
            Err(_) => return Err(ProbeError::Crashed),
        };
        self.known.extend(survey.cards.iter().map(|s| (s.card.index, s.card.id.clone())));
        for lost in &mut survey.lost {
            lost.id = lost.id.take().or_else(|| self.known.get(&lost.index).cloned());
        }
        // After any fault the next question goes to a new child, which sees a driver that recovered.
        self.child = survey.lost.is_empty().then_some(child);
        Ok(survey)
    }

    fn start(&self) -> io::Result<Running> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(self.deadline))?;
        let process = Command::new(&self.program)
            .arg0("kerf")
            .arg("probe")
            .arg(&self.nvml)
            // Under a limiter, NVML would give a slice's size for the card's.
            .env_remove("LD_PRELOAD")
            .env_remove(TENANT_DIR_VARIABLE)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Running { process: Some(process), socket: BufReader::new(ours) })
    }
}

#[derive(Debug)]
struct Running {
    process: Option<Child>,
    socket: BufReader<UnixStream>,
}

impl Running {
    fn ask(&mut self, question: Question) -> io::Result<Answer> {
        let mut line = serde_json::to_string(&question)? + "\n";
        self.socket.get_mut().write_all(line.as_bytes())?;
        line.clear();
        self.socket.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let _ = process.kill();
        // A child that is stuck inside the kernel module outlasts even that, so it is reaped from a
        // thread, which is awaited only briefly.
        let (reaped, wait) = std::sync::mpsc::channel();
        let _ = thread::Builder::new().spawn(move || reaped.send(process.wait().is_ok()));
        let _ = wait.recv_timeout(Duration::from_secs(1));
    }
}
