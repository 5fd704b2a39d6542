//! How a run is named to the accounts that it keeps waiting.

use std::{
    ffi::{CStr, OsString},
    mem::MaybeUninit,
    ptr,
};

use rustix::process::geteuid;

use crate::Holder;

const COMMAND_CHARS: usize = 60;

/// This account, running this command.
pub fn holder(command: &[OsString]) -> Holder {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let mut command = words.join(" ");
    if let Some((end, _)) = command.char_indices().nth(COMMAND_CHARS) {
        command.replace_range(end.., "...");
    }
    let uid = geteuid().as_raw();
    Holder::Run { user: user_name(uid).unwrap_or_else(|| format!("uid {uid}")), command }
}

fn user_name(uid: u32) -> Option<String> {
    let mut entry = MaybeUninit::uninit();
    let mut text = [0; 4096];
    let mut found = ptr::null_mut();
    // SAFETY: each pointer is to a local of the right size. Where `found` is set it points to
    // `entry`, whose name is a C string within `text`.
    let name = unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), text.as_mut_ptr(), text.len(), &raw mut found);
        CStr::from_ptr(found.as_ref()?.pw_name)
    };
    Some(name.to_string_lossy().into_owned())
}
