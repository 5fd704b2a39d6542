//! `cuGetProcAddress`: the driver chooses the entry point, and the limiter swaps in its hook.

use core::ffi::{CStr, c_char, c_void};

use kerf_cuda::driver::{ENTRY_POINTS, resolve};

use crate::driver::{Call, Outcome, Symbol};
use crate::hooks;

/// The newest CUDA whose entry points the table has. A later one may give a name a new signature.
const NEWEST_KNOWN: i32 = 13_050;

/// # Safety
///
/// As for `cuGetProcAddress`.
pub unsafe fn get_proc_address(
    call: impl Call,
    name: *const c_char,
    function: *mut *mut c_void,
    version: i32,
    flags: u64,
) -> Outcome {
    call()?;
    // SAFETY: the driver has accepted both.
    let (name, function) = unsafe { (CStr::from_ptr(name).to_bytes(), &mut *function) };
    if let Some(hook) = identify(name, version, flags, *function).and_then(hooks::address) {
        *function = hook;
    }
    Ok(())
}

/// Which entry point the driver handed out. Its address says so best. Drivers need not hand out the
/// addresses that they export, and then the table decides.
fn identify(base: &[u8], version: i32, flags: u64, address: *mut c_void) -> Option<Symbol> {
    let expected = Symbol(resolve(base, version, flags).ok()?);
    if address.is_null() || hooks::address(expected).is_none() {
        return None;
    }
    let forms = Symbol::all().zip(ENTRY_POINTS).filter(|(_, form)| form.base.as_bytes() == base);
    let mut forms = [expected].into_iter().chain(forms.map(|(symbol, _)| symbol));
    forms
        .find(|symbol| symbol.address() == Some(address))
        .or_else(|| (version <= NEWEST_KNOWN && expected.address().is_some()).then_some(expected))
}
