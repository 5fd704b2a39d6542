//! Finding the tenant's directory, and following its limits.

use core::{fmt, mem};

use kerf_ledger::limits::{Limits, MAX_SIZE};
use kerf_ledger::paths::{CONTAINER_DIR, LIMITS, TENANT_DIR_VARIABLE};

use crate::os::{self, Errno, File, Text};

pub type Path = Text<1024>;

pub struct LimitsFile {
    /// Fixed once limits have been read from it.
    directory: Path,
    limits: Option<Limits>,
    complained: bool,
}

impl LimitsFile {
    pub const fn new() -> Self {
        Self { directory: Path::new(), limits: None, complained: false }
    }

    /// The last limits that could be read.
    pub fn get(&self) -> Option<&Limits> {
        self.limits.as_ref()
    }

    /// A path in the tenant's directory.
    pub fn path(&self, relative: &str) -> Path {
        self.directory.clone().and(b"/").and(relative.as_bytes())
    }

    pub fn reload(&mut self) {
        let mut buffer = [0; MAX_SIZE];
        match self.open().and_then(|file| file.read(&mut buffer)).map(Limits::parse) {
            Ok(Ok(limits)) => (self.limits, self.complained) = (Some(limits), false),
            Ok(Err(error)) => self.complain(&error),
            Err(errno) => self.complain(&errno),
        }
    }

    fn open(&mut self) -> Result<File, Errno> {
        if self.limits.is_none() {
            self.directory = Path::new().and(CONTAINER_DIR.as_bytes());
            match File::open(self.path(LIMITS).as_c_str()) {
                // Only where a container has no limits may the environment name some.
                Err(Errno::NOT_FOUND) => {
                    self.directory = os::variable(TENANT_DIR_VARIABLE).ok_or(Errno::NOT_FOUND)?;
                }
                opened => return opened,
            }
        }
        File::open(self.path(LIMITS).as_c_str())
    }

    /// With no limits nothing is allowed, since anything could be a neighbour's.
    fn complain(&mut self, cause: &dyn fmt::Display) {
        if !mem::replace(&mut self.complained, true) {
            let path = self.path(LIMITS);
            let outcome = match self.limits {
                Some(_) => format_args!("The last ones that were read still hold."),
                None => format_args!(
                    "No GPU memory can be allocated without them. Recreate the pod; under kerf run, \
                     keep {TENANT_DIR_VARIABLE} in the environment."
                ),
            };
            os::say(format_args!("cannot read the GPU limits in {path}: {cause}. {outcome}"));
        }
    }
}
