//! `dlsym` and `dlvsym`: a look-up that would find a hooked entry point in the driver finds the hook.

use core::ffi::{CStr, c_char, c_void};
use core::ptr;

use super::libdl::{self, DLSYM, DLVSYM, LinkMap, RTLD_DEFAULT, RTLD_NEXT};
use super::{Verdict, namespace};
use crate::driver::Symbol;
use crate::hooks;

pub unsafe extern "C" fn dlsym(
    handle: *mut c_void,
    name: *const c_char,
    _: usize,
    caller: *const c_void,
) -> Verdict {
    let unchanged = || Verdict::jump(DLSYM.address());
    // SAFETY: the program's arguments are good for `dlsym`.
    let (name, copy) = unsafe { (c_str(name), namespace::limiter_beside(handle)) };
    let Some((symbol, hook)) = hooked(name) else { return unchanged() };
    if let Some(copy) = copy {
        return Verdict::jump(libdl::find(copy, c"dlsym"));
    }

    let Some(real) = symbol.address() else {
        // Programs probe for what the driver can do, so a hook with nothing behind it must hide.
        let finds_hook = match handle {
            RTLD_NEXT => comes_first(caller),
            _ => libdl::find(handle, name) == Some(hook),
        };
        return if finds_hook {
            Verdict::answer(libdl::symbol(RTLD_NEXT, name))
        } else {
            unchanged()
        };
    };
    let finds_driver = match handle {
        RTLD_DEFAULT => false,
        RTLD_NEXT => !comes_first(caller),
        _ => libdl::find(handle, name) == Some(real),
    };
    if finds_driver && !same_object(caller, real) { Verdict::answer(hook) } else { unchanged() }
}

pub unsafe extern "C" fn dlvsym(
    handle: *mut c_void,
    name: *const c_char,
    version: *const c_char,
    caller: *const c_void,
) -> Verdict {
    type Dlvsym = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char) -> *mut c_void;
    // SAFETY: the program's arguments are good for `dlvsym`.
    let (name, copy) = unsafe { (c_str(name), namespace::limiter_beside(handle)) };

    // This is how another stand-in for `dlsym` finds the next. Ours has no version to match.
    if handle == RTLD_NEXT && name == c"dlsym" && comes_first(caller) {
        return Verdict::answer(super::dlsym as *mut c_void);
    }
    // SAFETY: that is the function's type, and the arguments are the program's.
    let find = |scope| unsafe { Some(DLVSYM.function::<Dlvsym>()?(scope, name.as_ptr(), version)) };
    // With the C library's `dlsym` a program would find the bare driver. Ours is handed out only if it
    // leads straight there, since a stand-in in between might be the caller.
    if name == c"dlsym"
        && let Some(original) = libdl::original_dlsym()
        && DLSYM.address() == Some(original)
        && find(handle) == Some(original)
    {
        return Verdict::answer(super::dlsym as *mut c_void);
    }
    if let Some((symbol, hook)) = hooked(name) {
        if let Some(copy) = copy {
            return Verdict::jump(libdl::find(copy, c"dlvsym"));
        }
        // The two pseudo-handles mean something else from here, so the driver is asked directly.
        let scope = if is_pseudo(handle) { symbol.library().loaded() } else { Some(handle) };
        if symbol.address().is_some_and(|real| scope.and_then(find) == Some(real)) {
            return Verdict::answer(hook);
        }
    }
    Verdict::jump(DLVSYM.address())
}

pub fn is_pseudo(handle: *mut c_void) -> bool {
    handle == RTLD_DEFAULT || handle == RTLD_NEXT
}

pub fn hooked(name: &CStr) -> Option<(Symbol, *mut c_void)> {
    let symbol = Symbol::named(name)?;
    Some((symbol, hooks::address(symbol)?))
}

/// # Safety
///
/// `text` is null or terminated.
unsafe fn c_str<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: the caller's promise.
    if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }
}

/// Whether the caller was loaded before the limiter, so that its `RTLD_NEXT` includes the hooks.
fn comes_first(caller: *const c_void) -> bool {
    let ours = LinkMap::running(comes_first as *const c_void);
    let both = ours.zip(LinkMap::running(caller));
    both.is_some_and(|(ours, theirs)| ours.and_earlier().skip(1).any(|map| ptr::eq(map, theirs)))
}

fn same_object(one: *const c_void, other: *const c_void) -> bool {
    let base = |address| libdl::place(address).map(|place| place.base);
    base(one) == base(other)
}
