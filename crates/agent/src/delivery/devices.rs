//! A container's directory of device nodes. The runtime cannot create the container without it, so
//! putting it in place is what lets the container start.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::fs::{CWD, Dev, FileType, Mode};

use crate::files::{self, At};

/// Character devices by name.
pub type Devices = BTreeMap<String, Dev>;

/// The name and number of one of the node's devices.
pub fn identify(path: &Path) -> io::Result<(String, Dev)> {
    let number = fs::metadata(path).at("find the device", path)?.rdev();
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), number))
}

/// Makes `dir` hold exactly these devices. No reader sees it with only some of them.
pub fn place(dir: &Path, devices: &Devices) -> io::Result<()> {
    let present = files::list(dir).map(|(_, path)| identify(&path));
    if present.collect::<io::Result<Devices>>().is_ok_and(|present| present == *devices) {
        return Ok(());
    }
    withdraw(dir)?;
    files::replace(dir, |draft| {
        fs::create_dir(draft)?;
        devices.iter().try_for_each(|(name, &number)| {
            let node = draft.join(name);
            rustix::fs::mknodat(CWD, &node, FileType::CharacterDevice, Mode::empty(), number)?;
            // The runtime copies the mode, and the container may run as anyone.
            fs::set_permissions(node, Permissions::from_mode(0o666))
        })
    })
}

/// Takes `dir` away in one step, so that the container cannot be created again.
pub fn withdraw(dir: &Path) -> io::Result<()> {
    let aside = dir.with_added_extension("withdrawn");
    files::remove(&aside)?;
    match fs::rename(dir, &aside) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        renamed => renamed.at("withdraw", dir).and_then(|()| files::remove(&aside)),
    }
}
