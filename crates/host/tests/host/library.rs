//! Copies of embedded libraries.

use std::{fs, os::unix::fs::MetadataExt};

use crate::fixtures::Machine;

#[test]
fn each_version_has_its_own_file_which_is_never_rewritten() {
    let machine = Machine::new();
    let install = |bytes: &[u8]| machine.state.install_library("lib.so", bytes).unwrap();
    let old = install(b"old");
    let inode = old.metadata().unwrap().ino();
    let new = install(b"new");
    assert_eq!(install(b"old").metadata().unwrap().ino(), inode);
    assert_eq!([fs::read(old).unwrap(), fs::read(new).unwrap()], [b"old", b"new"]);
}

#[test]
fn a_damaged_copy_is_replaced() {
    let machine = Machine::new();
    let path = machine.state.install_library("lib.so", b"code").unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, "co").unwrap();
    assert_eq!(machine.state.install_library("lib.so", b"code").unwrap(), path);
    assert_eq!(fs::read(path).unwrap(), b"code");
}
