//! All that the limiter knows in one process, behind one lock, and what a fork does to it.

use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::memory::{self, Holdings};
use crate::os::{Guard, Mutex};
use crate::tenant::Tenant;
use crate::{compute, loader};

pub struct Process {
    pub tenant: Tenant,
    pub holdings: Holdings,
}

static PROCESS: Mutex<Process> = Mutex::new(Process::new());
static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);

impl Process {
    const fn new() -> Self {
        Self { tenant: Tenant::new(), holdings: Holdings::new() }
    }
}

/// Never call the driver or the loader while holding this: their locks and `fork` would deadlock.
#[inline]
pub fn lock() -> Guard<'static, Process> {
    if !WATCHING_FORKS.load(Relaxed) && !WATCHING_FORKS.swap(true, Relaxed) {
        loader::at_fork(before_fork, in_parent, in_child);
    }
    PROCESS.lock()
}

unsafe extern "C" fn before_fork() {
    mem::forget(PROCESS.lock());
}

unsafe extern "C" fn in_parent() {
    // SAFETY: `before_fork` forgot its guard.
    drop(unsafe { PROCESS.adopt() });
}

/// A child owns none of its parent's memory. And while it kept the usage file open or mapped, its
/// parent's slot would look alive.
unsafe extern "C" fn in_child() {
    // SAFETY: `before_fork` forgot its guard, and this is the child's only thread.
    unsafe {
        *PROCESS.adopt() = Process::new();
        memory::after_fork();
        compute::after_fork();
    }
}
