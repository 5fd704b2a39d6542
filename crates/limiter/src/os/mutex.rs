//! A lock between the threads of one process.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Syscall, syscall};

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

const FUTEX_WAIT_PRIVATE: usize = 128;
const FUTEX_WAKE_PRIVATE: usize = 129;

pub struct Mutex<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

pub struct Guard<'a, T>(&'a Mutex<T>);

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).ok().map(|_| Guard(self))
    }

    /// Takes over a lock across a fork.
    ///
    /// # Safety
    ///
    /// No other guard will be used again: it was forgotten, or its thread is gone.
    pub unsafe fn adopt(&self) -> Guard<'_, T> {
        Guard(self)
    }

    #[cold]
    fn wait(&self) -> Guard<'_, T> {
        while self.state.swap(AWAITED, Acquire) != FREE {
            self.futex(FUTEX_WAIT_PRIVATE, AWAITED);
        }
        Guard(self)
    }

    #[cold]
    fn futex(&self, operation: usize, value: u32) {
        let args = [self.state.as_ptr() as usize, operation, value as usize];
        // SAFETY: the address is that of a live 32-bit word.
        let _ = unsafe { syscall(Syscall::Futex, args) };
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.swap(FREE, Release) == AWAITED {
            self.0.futex(FUTEX_WAKE_PRIVATE, 1);
        }
    }
}
