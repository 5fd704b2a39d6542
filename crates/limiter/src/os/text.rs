//! Paths and messages, built without a heap.

use core::ffi::CStr;
use core::fmt::{self, Write};

use super::{Syscall, syscall};

/// Up to `N - 1` bytes and a terminator. What does not fit is dropped.
#[derive(Clone)]
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn and(mut self, more: &[u8]) -> Self {
        self.push(more);
        self
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_c_str(&self) -> &CStr {
        // SAFETY: the last byte is never written.
        unsafe { CStr::from_ptr(self.bytes.as_ptr().cast()) }
    }

    fn push(&mut self, more: &[u8]) {
        for (place, byte) in self.bytes.iter_mut().take(N - 1).skip(self.length).zip(more) {
            *place = *byte;
            self.length += 1;
        }
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().utf8_chunks().try_for_each(|chunk| f.write_str(chunk.valid()))
    }
}

/// Writes one line to stderr, in one piece.
#[cold]
pub fn say(message: fmt::Arguments<'_>) {
    let mut line = Text::<2048>::new();
    let _ = writeln!(line, "kerf: {message}");
    let line = line.as_bytes();
    // SAFETY: the buffer has that length.
    let _ = unsafe { syscall(Syscall::Write, [2, line.as_ptr() as usize, line.len()]) };
}
