//! Changes to files that readers see whole or not at all, and errors that name their path.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::{
        self,
        fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

/// Adds what was being done, and to which path, to an error.
pub trait At<T> {
    fn at(self, verb: &str, path: &Path) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> io::Result<T> {
        self.map_err(Into::into).map_err(|error: io::Error| {
            io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
        })
    }
}

/// Makes a directory, and its parents, that any user of a container can search.
pub fn make_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).create(path).at("create", path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755)).at("open up", path)
}

/// Makes a directory that only its owner can enter.
pub fn make_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Removes whatever is at `path`, if anything.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .at("remove", path)
}

/// Puts a file that everyone can read at `path`.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, |draft| {
        fs::write(draft, bytes)?;
        fs::set_permissions(draft, Permissions::from_mode(0o644))?;
        fs::File::open(draft)?.sync_all()
    })
}

/// Makes `path` a symbolic link to `target`.
pub fn link(path: &Path, target: &Path) -> io::Result<()> {
    replace(path, |draft| unix::fs::symlink(target, draft))
}

/// Has `make` build something beside `path`, and then puts it there. A directory that is in the way
/// is removed: runtimes make one of each mount source that they miss.
pub fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension("draft");
    remove(&draft)?;
    // On a full disk, half a draft would keep it full.
    make(&draft).at("write", path).inspect_err(|_| drop(remove(&draft)))?;
    if fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
        remove(path)?;
    }
    fs::rename(draft, path).at("write", path)
}

/// Stores a value as JSON, with the format's version.
pub fn store(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write(path, &serde_json::to_vec(&Stored { version: VERSION, value })?)
}

/// What [`store`] left at `path`. All that the agent stores can be worked out again, so a file that
/// is missing, damaged or of another version is simply nothing.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let stored: Stored<T> = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (stored.version == VERSION).then_some(stored.value)
}

/// The names and paths of what a directory holds.
pub fn list(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_keeps_the_old_file_and_takes_no_room() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        write(&path, b"old").unwrap();
        let half =
            |draft: &Path| fs::write(draft, "ne").and(Err(io::ErrorKind::StorageFull.into()));
        replace(&path, half).unwrap_err();
        assert_eq!(list(dir.path()).count(), 1);
        assert_eq!(fs::read(path).unwrap(), b"old");
    }
}
