//! Open files, and the byte locks that say which processes are alive.

use core::ffi::CStr;

use super::{Errno, Syscall, syscall};

const O_RDWR: usize = 0o2;
/// A pipe in a file's place must not hang the program, and a program that it runs gets no copy.
const O_NONBLOCK_CLOEXEC: usize = 0o4000 | 0o2_000_000;
const F_OFD_SETLK: usize = 37;
const F_WRLCK: i16 = 1;
const F_UNLCK: i16 = 2;

pub struct File(pub(super) usize);

#[derive(Clone, Copy)]
pub struct Status {
    /// Device and inode.
    pub identity: (u64, u64),
    pub length: u64,
}

#[repr(C)]
struct Flock {
    kind: i16,
    whence: i16,
    start: i64,
    length: i64,
    pid: i32,
}

impl File {
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        Self::open_with(path, 0)
    }

    pub fn open_writable(path: &CStr) -> Result<Self, Errno> {
        Self::open_with(path, O_RDWR)
    }

    fn open_with(path: &CStr, flags: usize) -> Result<Self, Errno> {
        let args = [path.as_ptr() as usize, flags | O_NONBLOCK_CLOEXEC];
        // SAFETY: the path is terminated.
        unsafe { syscall(Syscall::Open, args) }.map(Self)
    }

    /// Opens a file of this directory.
    pub fn open_inside(&self, name: &CStr) -> Result<Self, Errno> {
        let args = [self.0, name.as_ptr() as usize, O_NONBLOCK_CLOEXEC];
        // SAFETY: the name is terminated.
        unsafe { syscall(Syscall::Openat, args) }.map(Self)
    }

    /// Visits the names in this directory, as far as they can be read.
    pub fn for_each_name(&self, mut visit: impl FnMut(&CStr)) {
        // In a `linux_dirent64`, the entry's length is at byte 16 and its name at byte 19.
        const HEAD: usize = 19;
        let mut buffer = [0_u8; 2048];
        loop {
            let args = [self.0, buffer.as_mut_ptr() as usize, buffer.len()];
            // SAFETY: the buffer has that length.
            let Ok(length @ 1..) = (unsafe { syscall(Syscall::Getdents64, args) }) else { return };
            let mut entries = buffer.get(..length).unwrap_or_default();
            while let Some((&[.., low, high, _], name)) = entries.split_first_chunk::<HEAD>() {
                // SAFETY: the kernel terminates each name.
                let name = unsafe { CStr::from_ptr(name.as_ptr().cast()) };
                if !matches!(name.to_bytes(), b"." | b"..") {
                    visit(name);
                }
                let length = usize::from(u16::from_le_bytes([low, high])).max(HEAD);
                entries = entries.get(length..).unwrap_or_default();
            }
        }
    }

    /// Reads once, which for a regular file gives all that fits.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        let args = [self.0, buffer.as_mut_ptr() as usize, buffer.len()];
        // SAFETY: the buffer has that length.
        let length = unsafe { syscall(Syscall::Read, args) }?;
        Ok(buffer.get(..length).unwrap_or_default())
    }

    pub fn status(&self) -> Result<Status, Errno> {
        let mut stat = [0_u64; 18];
        // SAFETY: the array has the size of a `stat`.
        unsafe { syscall(Syscall::Fstat, [self.0, stat.as_mut_ptr() as usize]) }?;
        Ok(Status { identity: (stat[0], stat[1]), length: stat[6] })
    }

    pub fn set_length(&self, length: usize) -> Result<(), Errno> {
        // SAFETY: the call takes no pointer.
        unsafe { syscall(Syscall::Ftruncate, [self.0, length]) }.map(drop)
    }

    /// Locks one byte for this open file, unless another has it. Never waits.
    pub fn try_lock(&self, offset: i64) -> Result<bool, Errno> {
        match self.set_lock(F_WRLCK, offset) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::DENIED) => Ok(false),
            Err(errno) => Err(errno),
        }
    }

    pub fn unlock(&self, offset: i64) {
        let _ = self.set_lock(F_UNLCK, offset);
    }

    fn set_lock(&self, kind: i16, start: i64) -> Result<usize, Errno> {
        let lock = Flock { kind, whence: 0, start, length: 1, pid: 0 };
        // SAFETY: the command takes a `flock`.
        unsafe { syscall(Syscall::Fcntl, [self.0, F_OFD_SETLK, &raw const lock as usize]) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        let _ = unsafe { syscall(Syscall::Close, [self.0]) };
    }
}
