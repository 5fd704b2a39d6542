//! The kernel, reached directly: that leaves `errno` alone, is no cancellation point, and needs no
//! particular C library.

mod file;
mod mutex;
mod pages;
mod text;

use core::arch::asm;
use core::ffi::{CStr, c_char};
use core::fmt;

pub use file::{File, Status};
pub use mutex::{Guard, Mutex};
pub use pages::{Pages, Zeroable, overwrite};
pub use text::{Text, say};

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: *mut [u64; 2]) -> i32;
    fn getenv(name: *const c_char) -> *const c_char;
}

/// The system calls in use, by their numbers on x86-64.
#[derive(Clone, Copy)]
enum Syscall {
    Read = 0,
    Write = 1,
    Open = 2,
    Close = 3,
    Fstat = 5,
    Mmap = 9,
    Mprotect = 10,
    Munmap = 11,
    Nanosleep = 35,
    Getpid = 39,
    Fcntl = 72,
    Ftruncate = 77,
    Futex = 202,
    Getdents64 = 217,
    Openat = 257,
}

/// Why a system call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(usize);

impl Errno {
    pub const NOT_FOUND: Self = Self(2);
    const AGAIN: Self = Self(11);
    const NO_MEMORY: Self = Self(12);
    const DENIED: Self = Self(13);
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NOT_FOUND => f.write_str("there is no such file"),
            Self::DENIED => f.write_str("permission is denied"),
            Self(number) => write!(f, "OS error {number}"),
        }
    }
}

/// # Safety
///
/// The arguments are valid for that call.
unsafe fn syscall<const N: usize>(call: Syscall, args: [usize; N]) -> Result<usize, Errno> {
    let arg = |index: usize| args.get(index).copied().unwrap_or(0);
    let result: usize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the rest.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") call as usize => result,
            in("rdi") arg(0), in("rsi") arg(1), in("rdx") arg(2),
            in("r10") arg(3), in("r8") arg(4), in("r9") arg(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    match result.wrapping_neg() {
        number @ 1..4096 => Err(Errno(number)),
        _ => Ok(result),
    }
}

/// Monotonic milliseconds, good to a scheduler tick. Reading them makes no system call.
#[inline]
pub fn coarse_millis() -> u64 {
    coarse_nanos() / 1_000_000
}

/// The same in nanoseconds. It is never ahead of [`nanos`].
#[inline]
pub fn coarse_nanos() -> u64 {
    const CLOCK_MONOTONIC_COARSE: i32 = 6;
    read_clock(CLOCK_MONOTONIC_COARSE)
}

/// Monotonic nanoseconds.
#[inline]
pub fn nanos() -> u64 {
    const CLOCK_MONOTONIC: i32 = 1;
    read_clock(CLOCK_MONOTONIC)
}

#[inline]
fn read_clock(clock: i32) -> u64 {
    let mut time = [0; 2];
    // SAFETY: `time` is laid out as a `timespec`.
    unsafe { clock_gettime(clock, &raw mut time) };
    time[0] * 1_000_000_000 + time[1]
}

/// A number that no other running thread of the process has.
#[inline]
pub fn thread() -> usize {
    let thread;
    // SAFETY: on x86-64 a thread's control block starts with its own address.
    unsafe {
        asm!("mov {}, fs:0", out(reg) thread, options(nostack, pure, readonly, preserves_flags))
    };
    thread
}

/// Sleeps for less than a second. A signal cuts it short.
pub fn sleep_micros(micros: u32) {
    let time = [0, u64::from(micros) * 1000];
    // SAFETY: `time` is laid out as a `timespec`.
    let _ = unsafe { syscall(Syscall::Nanosleep, [time.as_ptr() as usize]) };
}

pub fn pid() -> u32 {
    // SAFETY: the call takes nothing.
    unsafe { syscall(Syscall::Getpid, []) }.ok().and_then(|pid| pid.try_into().ok()).unwrap_or(0)
}

/// An environment variable's value, if it is set and fits.
pub fn variable<const N: usize>(name: &str) -> Option<Text<N>> {
    let name = Text::<64>::new().and(name.as_bytes());
    // SAFETY: the name is terminated, and so is the value, which is copied at once.
    let value = unsafe { CStr::from_ptr(getenv(name.as_c_str().as_ptr()).as_ref()?) }.to_bytes();
    (value.len() < N).then(|| Text::new().and(value))
}
