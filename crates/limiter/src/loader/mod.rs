//! Sends every way of finding the driver's entry points to the hooks.
//!
//! | Way | Covered by |
//! | --- | --- |
//! | Linking | The hooks have the driver's names, and are loaded first |
//! | `dlsym`, `dlvsym` | [`lookup`] |
//! | `cuGetProcAddress` | [`proc_address`] |
//! | `RTLD_DEEPBIND` | [`deep_bind`] |
//! | `dlmopen` | [`namespace`] |
//!
//! The loader's functions look at their return address to learn who is asking: it decides
//! `RTLD_NEXT`, `$ORIGIN` and the search path. So the four exports here never call them for a
//! program. They jump, and leave no trace on the stack.

mod deep_bind;
mod elf;
mod libdl;
mod lookup;
mod namespace;
mod proc_address;

use core::arch::naked_asm;
use core::ffi::{c_char, c_long, c_void};
use core::ptr;

pub use libdl::{already_loaded, at_fork, find};
pub use proc_address::get_proc_address;

/// How a call ends. It comes back in two registers.
#[repr(C)]
struct Verdict {
    answer: *mut c_void,
    /// The function that gets the call instead, or null.
    jump: *mut c_void,
}

impl Verdict {
    fn answer(answer: *mut c_void) -> Self {
        Self { answer, jump: ptr::null_mut() }
    }

    fn jump(function: Option<*mut c_void>) -> Self {
        Self { answer: ptr::null_mut(), jump: function.unwrap_or_default() }
    }
}

/// Asks `$decide`, giving it three arguments and then the return address, and obeys its verdict.
macro_rules! stand_in {
    ($name:ident($($arg:ident: $type:ty),*) => $decide:path) => {
        #[doc = concat!("Stands in for the C library's `", stringify!($name), "`.")]
        ///
        /// # Safety
        ///
        /// As for that function.
        #[cfg_attr(kerf_preload, unsafe(no_mangle))]
        #[unsafe(naked)]
        pub unsafe extern "C" fn $name($($arg: $type),*) -> *mut c_void {
            naked_asm!(
                "mov rcx, [rsp]",
                "push rdi", "push rsi", "push rdx",
                "call {decide}",
                "mov r11, rdx",
                "pop rdx", "pop rsi", "pop rdi",
                "test r11, r11",
                "jz 2f",
                "jmp r11",
                "2: ret",
                decide = sym $decide,
            )
        }
    };
}

stand_in!(dlsym(handle: *mut c_void, name: *const c_char) => lookup::dlsym);
stand_in!(dlvsym(handle: *mut c_void, name: *const c_char, tag: *const c_char) => lookup::dlvsym);
stand_in!(dlopen(path: *const c_char, flags: i32) => deep_bind::dlopen);
stand_in!(dlmopen(namespace: c_long, path: *const c_char, flags: i32) => namespace::dlmopen);
