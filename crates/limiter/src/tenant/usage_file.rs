//! The table that the tenant's processes share, and this process's slot in it.

use core::{fmt, mem};

use kerf_ledger::CardUuid;
use kerf_ledger::usage::{Column, Error, SIZE, Slot, Table};

use super::limits_file::Path;
use crate::os::{self, Errno, File, Pages, Status};

pub struct UsageFile {
    /// `None` with a table means that the table is private.
    shared: Option<Shared>,
    table: Pages<Table>,
    /// Taken at the first charge, so that a process that only looks holds none.
    slot: Option<Slot>,
}

/// The open file. The program may close the descriptor, and its number may then mean another file.
struct Shared {
    file: mem::ManuallyDrop<File>,
    identity: (u64, u64),
}

impl UsageFile {
    pub const fn new() -> Self {
        Self { shared: None, table: Pages::empty(), slot: None }
    }

    #[inline]
    pub fn table(&self) -> Option<&Table> {
        self.table.first()
    }

    /// The table and this process's slot. `None` if every slot is taken.
    #[inline]
    pub fn seat(&mut self) -> Option<(&Table, Slot)> {
        if self.slot.is_none() {
            self.take_slot();
        }
        self.table().zip(self.slot)
    }

    /// Says what this process holds. Holding nothing takes no slot.
    pub fn publish(&mut self, column: Column, bytes: u64) {
        if let Some((table, slot)) =
            (bytes > 0 || self.slot.is_some()).then(|| self.seat()).flatten()
        {
            table.raise(slot, column, bytes);
        }
    }

    pub fn column(&self, card: CardUuid) -> Option<Column> {
        let table = self.table()?;
        table.column(card).or_else(|| {
            repair(table, &"it has no room for this card");
            table.column(card)
        })
    }

    /// Clears the slots of dead processes that held something on a card.
    pub fn reap(&self, column: Column) {
        let (Some(table), Some(shared)) = (self.table(), &self.shared) else { return };
        let mut others =
            table.holders(column).filter(|&(slot, _)| Some(slot) != self.slot).peekable();
        if others.peek().is_none() || shared.status().is_none() {
            return;
        }
        for (slot, _) in others {
            // While the lock is ours, no new process can move in and be wiped.
            if shared.file.try_lock(slot.lock_offset()) == Ok(true) {
                table.clear(slot);
                shared.file.unlock(slot.lock_offset());
            }
        }
    }

    /// Leaves a sound table: opens the file, or mends it, or does without it.
    pub fn check(&mut self, path: &Path) {
        let private = self.shared.is_none() && self.table().is_some();
        if !private && let Err(cause) = self.check_shared(path) {
            self.go_private(format_args!("cannot use {path}: {cause}"));
        }
        if let Some((table, slot)) = self.table().zip(self.slot) {
            table.occupy(slot, os::pid());
        }
    }

    fn check_shared(&mut self, path: &Path) -> Result<(), Fault> {
        let length = match self.shared.as_ref().and_then(Shared::status) {
            Some(status) => status.length,
            None => self.open(path)?,
        };
        let (Some(table), Some(shared)) = (self.table(), &self.shared) else { return Ok(()) };
        match usize::try_from(length) {
            Ok(length @ ..SIZE) => {
                shared.file.set_length(SIZE)?;
                repair(table, &Error::Truncated(length));
            }
            _ => match table.check() {
                Ok(()) => {}
                Err(error @ Error::Version(_)) => return Err(Fault::Format(error)),
                Err(error) => repair(table, &error),
            },
        }
        Ok(())
    }

    /// Returns the file's length.
    fn open(&mut self, path: &Path) -> Result<u64, Errno> {
        *self = Self::new();
        let file = File::open_writable(path.as_c_str())?;
        let Status { identity, length } = file.status()?;
        // SAFETY: a table is made of atomic integers.
        self.table = unsafe { Pages::shared(&file) }?;
        self.shared = Some(Shared { file: mem::ManuallyDrop::new(file), identity });
        Ok(length)
    }

    #[cold]
    fn take_slot(&mut self) {
        let is_ours = |slot: Slot| match &self.shared {
            Some(shared) => shared.file.try_lock(slot.lock_offset()),
            None => Ok(true),
        };
        let mut attempts = Slot::all().map(|slot| is_ours(slot).map(|ours| ours.then_some(slot)));
        match attempts.find_map(Result::transpose).transpose() {
            Ok(slot) => self.slot = slot,
            Err(errno) => {
                self.go_private(format_args!("cannot lock the GPU usage file: {errno}"));
                self.slot = Slot::all().next();
            }
        }
        if let Some((table, slot)) = self.table().zip(self.slot) {
            table.clear(slot);
            table.occupy(slot, os::pid());
        }
    }

    fn go_private(&mut self, cause: fmt::Arguments<'_>) {
        *self = Self::new();
        self.table = Pages::zeroed(1).unwrap_or(Pages::empty());
        os::say(format_args!(
            "{cause}. This process is held to the GPU memory limit, but sees the others' use only \
             through the host. Start the workload anew to mend that."
        ));
    }
}

#[cold]
fn repair(table: &Table, cause: &dyn fmt::Display) {
    table.reset();
    os::say(format_args!(
        "the GPU usage file was damaged ({cause}), and has been made anew. Each running process \
         counts again from its next allocation. Leave that file alone."
    ));
}

impl Shared {
    /// `None` if the descriptor is no longer ours.
    fn status(&self) -> Option<Status> {
        self.file.status().ok().filter(|status| status.identity == self.identity)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.status().is_some() {
            // SAFETY: the file is not used again.
            unsafe { mem::ManuallyDrop::drop(&mut self.file) };
        }
    }
}

enum Fault {
    Os(Errno),
    Format(Error),
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Os(errno)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Os(errno) => errno.fmt(f),
            Self::Format(error) => error.fmt(f),
        }
    }
}
