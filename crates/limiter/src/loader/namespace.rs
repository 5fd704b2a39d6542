//! `dlmopen`: a new namespace gets a driver of its own, and no preloaded library.
//!
//! Such a driver gets a limiter of its own, which shares the limit as another process would. That
//! happens when the program first looks into the namespace, since loading anything earlier would
//! change how the namespace's symbols bind.

use core::ffi::{CStr, c_char, c_long, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::elf::Object;
use super::libdl::{self, DLMOPEN, LinkMap, RTLD_LAZY, RTLD_NOLOAD};
use super::lookup::{hooked, is_pseudo};
use super::{Verdict, deep_bind};
use crate::driver::Library;
use crate::os;

const FIRST_NAMESPACE: c_long = 0;

static OTHERS_EXIST: AtomicBool = AtomicBool::new(false);

pub extern "C" fn dlmopen(namespace: c_long, _: *const c_char, flags: i32) -> Verdict {
    match namespace {
        FIRST_NAMESPACE => deep_bind::prepare(flags),
        _ => OTHERS_EXIST.store(true, Relaxed),
    }
    Verdict::jump(DLMOPEN.address())
}

/// If `handle` lies in another namespace, and that has a driver, the limiter that guards it.
///
/// # Safety
///
/// `handle` is good for `dlsym`.
pub unsafe fn limiter_beside(handle: *mut c_void) -> Option<*mut c_void> {
    if !OTHERS_EXIST.load(Relaxed) || is_pseudo(handle) {
        return None;
    }
    // SAFETY: the caller's promise.
    let (namespace, map) = unsafe { (libdl::namespace_of(handle), LinkMap::of(handle)?) };
    let has =
        |library: Library| libdl::open_in(namespace, library.soname(), RTLD_LAZY | RTLD_NOLOAD);
    if namespace == FIRST_NAMESPACE
        || Library::ALL.into_iter().all(|library| has(library).is_none())
    {
        return None;
    }

    // SAFETY: the loader keeps our path, terminated.
    let own_path = unsafe { CStr::from_ptr(libdl::place(dlmopen as *const c_void)?.path) };
    let limiter = libdl::open_in(namespace, own_path, RTLD_LAZY);
    let mut objects = map.and_earlier().skip(1).chain(map.and_later());
    if limiter.and_then(|limiter| objects.try_for_each(|map| rebind(map, limiter))).is_none() {
        os::say(format_args!(
            "cannot limit a library that is loaded with dlmopen. Its GPU memory counts only once \
             the host has seen it. Load it with dlopen."
        ));
    }
    limiter
}

/// Binds an object as if `limiter` had been loaded before it.
fn rebind(map: &LinkMap, limiter: *mut c_void) -> Option<()> {
    // The loader itself is listed in every namespace, with no tables.
    let Some(object) = Object::containing(map.dynamic) else { return Some(()) };
    let is_ours = |name| hooked(name).is_some() || [c"dlsym", c"dlvsym", c"dlopen"].contains(&name);
    object
        .imports()
        .filter(|&(name, _)| is_ours(name))
        .try_for_each(|(name, word)| object.store(word, libdl::find(limiter, name)? as usize).ok())
}
