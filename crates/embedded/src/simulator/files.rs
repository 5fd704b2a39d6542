//! Puts files in place so that nobody sees one half made, whatever the umask.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, makedev, mknodat};
use rustix::io::Errno;

use super::Error;

const ANY_ACCOUNT: u32 = 0o666;

/// A file that nobody changes. One that differs is replaced, since a process may have it mapped.
pub(super) fn publish(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    place(path, |draft| write(draft, bytes, mode).and_then(|()| fs::rename(draft, path)))
        .map_err(cannot_write(path))
}

/// A file that every account changes. One that exists is never replaced.
pub(super) fn share(path: &Path, initial: &[u8]) -> Result<(), Error> {
    if path.exists() {
        return Ok(());
    }
    let linked = place(path, |draft| {
        write(draft, initial, ANY_ACCOUNT).and_then(|()| fs::hard_link(draft, path))
    });
    tolerate(linked, ErrorKind::AlreadyExists).map_err(cannot_write(path))
}

pub(super) fn link(path: &Path, target: &str) -> Result<(), Error> {
    if fs::read_link(path).is_ok_and(|present| present == Path::new(target)) {
        return Ok(());
    }
    place(path, |draft| symlink(target, draft).and_then(|()| fs::rename(draft, path)))
        .map_err(cannot_write(path))
}

/// A character device with these numbers, or without them a plain file.
pub(super) fn device(path: &Path, numbers: Option<(u32, u32)>) -> Result<(), Error> {
    let Some(wanted) = numbers.map(|(major, minor)| makedev(major, minor)) else {
        return share(path, &[]);
    };
    if path.metadata().is_ok_and(|it| it.file_type().is_char_device() && it.rdev() == wanted) {
        return Ok(());
    }
    let made = place(path, |draft| {
        mknodat(CWD, draft, FileType::CharacterDevice, Mode::empty(), wanted)?;
        fs::set_permissions(draft, Permissions::from_mode(ANY_ACCOUNT))?;
        match File::open(draft) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::ACCESS) => Err(error),
            _ => fs::rename(draft, path),
        }
    });
    made.map_err(|source| Error::DeviceNode { path: path.into(), source })
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    tolerate(fs::remove_file(path), ErrorKind::NotFound).map_err(cannot_write(path))
}

/// Gives `make` an unused name beside `path`, and removes whatever it leaves there.
fn place(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    create_directories(directory)?;
    // PIDs are not unique across containers, and a new `RandomState` is.
    let unique = RandomState::new().hash_one(path);
    let draft = directory.join(format!(".draft-{unique:016x}"));
    let made = make(&draft);
    made.and(tolerate(fs::remove_file(draft), ErrorKind::NotFound))
}

fn create_directories(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_directories)?;
    let created = fs::create_dir(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)));
    tolerate(created, ErrorKind::AlreadyExists)
}

fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(bytes)?;
    file.set_permissions(Permissions::from_mode(mode))?;
    // A child that another thread has just forked may still have it open for writing, and until
    // that ends it cannot be run. The lock lasts exactly as long.
    file.lock()?;
    drop(file);
    File::open(path)?.lock_shared()
}

fn tolerate(result: io::Result<()>, harmless: ErrorKind) -> io::Result<()> {
    result.or_else(|error| if error.kind() == harmless { Ok(()) } else { Err(error) })
}

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |source| Error::Write { path: path.into(), source }
}
