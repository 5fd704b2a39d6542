//! A container's directory of device nodes. The runtime cannot create the container without it, so
//! putting it in place is what lets the container start.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use rustix::fs::{CWD, Dev, FileType, Mode, makedev};

use crate::files::{self, At};

const UVM: &str = "nvidia-uvm";

/// Character devices by name.
pub type Devices = BTreeMap<String, Dev>;

/// The name and number of one of the node's devices.
pub fn identify(path: &Path) -> io::Result<(String, Dev)> {
    let number = fs::metadata(path).at("find the device", path)?.rdev();
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), number))
}

/// The driver's control devices, with those of unified memory, without which CUDA cannot start.
///
/// A node has those only once a program with the right to make them has run CUDA, which on a node
/// that runs only containers may be never. The kernel's list of `drivers` then gives their number.
pub fn with_uvm(
    mut controls: Devices,
    drivers: impl FnOnce() -> String,
) -> Result<Devices, String> {
    if !controls.contains_key(UVM) {
        let major = |line: &str| line.strip_suffix(UVM)?.trim().parse().ok();
        let major = drivers().lines().find_map(major).ok_or(
            "the kernel module nvidia-uvm, which CUDA needs, is not loaded; run `modprobe \
             nvidia-uvm` on the node, and list it in /etc/modules-load.d",
        )?;
        controls.insert(UVM.into(), makedev(major, 0));
        controls.insert(format!("{UVM}-tools"), makedev(major, 1));
    }
    Ok(controls)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unified_memory_needs_its_module_but_no_device_node() {
        let controls = Devices::from([("nvidiactl".into(), makedev(195, 255))]);
        let unloaded = "Character devices:\n  1 mem\n195 nvidia\n";
        let error = with_uvm(controls.clone(), || unloaded.into()).unwrap_err();
        assert!(error.contains("modprobe nvidia-uvm"), "{error}");

        let devices = with_uvm(controls, || format!("{unloaded}509 nvidia-uvm\n")).unwrap();
        let numbers = ["nvidia-uvm", "nvidia-uvm-tools"].map(|name| devices[name]);
        assert_eq!(numbers, [makedev(509, 0), makedev(509, 1)]);
        assert_eq!(with_uvm(devices.clone(), || unloaded.into()), Ok(devices));
    }
}
