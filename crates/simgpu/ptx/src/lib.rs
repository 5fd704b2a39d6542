//! The simulated `libnvidia-ptxjitcompiler.so.1`. Without it, the simulated `libcuda.so.1` cannot
//! load PTX, so a container that was given too few of the driver's files fails as a real one would.
//!
//! It compiles nothing. It lists what a module declares, one thing a line, or one `error WHY`:
//!
//! ```text
//! target sm 70
//! variable NAME BYTES ALIGNMENT
//! kernel NAME LOCAL_BYTES [PARAMETER_BYTES ALIGNMENT]...
//! ```
//!
//! It uses only `std`.

#![allow(unsafe_code, reason = "it is called from C")]

mod listing;

use std::ffi::{CStr, CString, c_char};

/// Returns the listing of `ptx`, for [`kerf_ptx_free`] to free.
///
/// # Safety
///
/// `ptx` must be a terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kerf_ptx_list(ptx: *const c_char) -> *mut c_char {
    // SAFETY: as promised.
    let ptx = unsafe { CStr::from_ptr(ptx) }.to_string_lossy();
    let listing = listing::list(&ptx).unwrap_or_else(|why| format!("error {why}"));
    CString::new(listing).unwrap_or_default().into_raw()
}

/// Frees a listing.
///
/// # Safety
///
/// `listing` must come from [`kerf_ptx_list`], and not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kerf_ptx_free(listing: *mut c_char) {
    // SAFETY: as promised.
    drop(unsafe { CString::from_raw(listing) });
}
