//! `RTLD_DEEPBIND`: such a plug-in binds to its own dependencies first, and so sees neither the
//! hooks nor our `dlsym`.
//!
//! What it cannot avoid is the driver's symbol table. So before it loads, this process's copy of that
//! table is made to point at the hooks. No code is changed, and no other symbol.

use core::ffi::c_char;
use core::sync::atomic::{AtomicBool, Ordering};

use super::Verdict;
use super::elf::Object;
use super::libdl::{self, DLOPEN, RTLD_DEEPBIND, RTLD_LAZY};
use crate::driver::{Library, Symbol};
use crate::{hooks, os};

static REDIRECTED: AtomicBool = AtomicBool::new(false);

pub extern "C" fn dlopen(_: *const c_char, flags: i32) -> Verdict {
    prepare(flags);
    Verdict::jump(DLOPEN.address())
}

/// Runs before an object is loaded with these flags.
pub fn prepare(flags: i32) {
    if flags & RTLD_DEEPBIND != 0 && !REDIRECTED.load(Ordering::Acquire) {
        let done = Library::ALL.map(|library| redirect(library).is_some());
        REDIRECTED.store(done == [true; 2], Ordering::Release);
    }
}

fn redirect(library: Library) -> Option<()> {
    // Nothing runs between the loading of a plug-in's dependencies and its constructors, so the
    // driver has to come first. It is mapped, and not initialised.
    let handle = libdl::open(library.soname(), RTLD_LAZY)?;
    // SAFETY: the handle is never closed.
    let object = Object::containing(unsafe { libdl::LinkMap::of(handle) }?.dynamic)?;

    for symbol in Symbol::all().filter(|symbol| symbol.library() == library) {
        // Asking for the address also remembers it, while the table is still true.
        let Some(hook) = hooks::address(symbol).filter(|_| symbol.address().is_some()) else {
            continue;
        };
        let mut definitions = object.definitions(symbol.name());
        if let Err(errno) = definitions.try_for_each(|found| object.redefine(found, hook)) {
            os::say(format_args!(
                "cannot limit a library that is loaded with RTLD_DEEPBIND: {errno}. Its GPU memory \
                 counts only once the host has seen it. Load it without that flag."
            ));
            break;
        }
    }
    Some(())
}
