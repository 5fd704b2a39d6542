//! The driver's entry points as Rust functions, each looked up at its first call.

use std::ffi::{CStr, CString, c_int, c_void};
use std::{fmt, mem};

use anyhow::{Result, bail};
use kerf_cuda::{driver, nvml};

pub const CUDA: &CStr = c"libcuda.so.1";
pub const NVML: &CStr = c"libnvidia-ml.so.1";

/// A call that did not succeed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub struct Failure {
    pub symbol: &'static str,
    /// `None` if the driver has no such entry point.
    pub code: Option<u32>,
}

pub type Outcome<T = ()> = Result<T, Failure>;

impl Failure {
    fn is_of_nvml(self) -> bool {
        self.symbol.starts_with("nvml")
    }

    pub fn is_unsupported(self) -> bool {
        self.code.is_none_or(|code| match self.is_of_nvml() {
            true => code == nvml::NVML_ERROR_NOT_SUPPORTED,
            false => code == driver::CUDA_ERROR_NOT_SUPPORTED,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(code) = self.code else { return write!(f, "the driver has no {}", self.symbol) };
        let namer = if self.is_of_nvml() { nvml::result_name } else { driver::result_name };
        match namer(code) {
            Some(name) => write!(f, "{} gave {}", self.symbol, name.to_string_lossy()),
            None => write!(f, "{} gave error {code}", self.symbol),
        }
    }
}

pub fn outcome(symbol: &'static str, code: u32) -> Outcome {
    if code == 0 { Ok(()) } else { Err(Failure { symbol, code: Some(code) }) }
}

/// What `call` writes through its argument.
///
/// # Safety
///
/// All zeros is a valid `T`.
pub unsafe fn out<T>(call: impl FnOnce(*mut T) -> Outcome) -> Outcome<T> {
    // SAFETY: the caller's promise.
    let mut value = unsafe { mem::zeroed() };
    call(&raw mut value).map(|()| value)
}

/// Opens a library for good.
pub fn open(name: &CStr, flags: c_int) -> Result<*mut c_void> {
    // SAFETY: only the driver's libraries and the bundle's own are opened.
    opened(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags) })
}

/// Turns the null that the loader has just returned into its reason.
pub fn opened(handle: *mut c_void) -> Result<*mut c_void> {
    if handle.is_null() {
        // SAFETY: after a failure there is a message, or null.
        let message = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
        bail!("{}", message.unwrap_or(c"the loader gave no reason").to_string_lossy());
    }
    Ok(handle)
}

/// The address that a library exports under a name.
pub fn export(library: &CStr, symbol: &str) -> Option<*mut c_void> {
    let (handle, symbol) = (open(library, 0).ok()?, CString::new(symbol).ok()?);
    // SAFETY: the handle is never closed.
    Some(unsafe { libc::dlsym(handle, symbol.as_ptr()) }).filter(|address| !address.is_null())
}

macro_rules! function {
    ($library:ident $symbol:ident ($($arg:ident: $type:ty),*)) => {
        #[allow(dead_code, non_snake_case, clippy::too_many_arguments, reason = "NVIDIA's API")]
        pub unsafe fn $symbol($($arg: $type),*) -> super::Outcome {
            type Function = unsafe extern "C" fn($($type),*) -> u32;
            static FOUND: std::sync::LazyLock<Option<Function>> = std::sync::LazyLock::new(|| {
                let address = super::export(super::$library, stringify!($symbol))?;
                // SAFETY: the table's signatures are tested against NVIDIA's headers.
                Some(unsafe { std::mem::transmute::<*mut c_void, Function>(address) })
            });
            let symbol = stringify!($symbol);
            let function = FOUND.ok_or(super::Failure { symbol, code: None })?;
            // SAFETY: the caller keeps to NVIDIA's manual.
            super::outcome(symbol, unsafe { function($($arg),*) })
        }
    };
}

/// CUDA's functions, types and constants.
pub mod cu {
    pub use kerf_cuda::driver::*;

    macro_rules! functions {
        ($(
            $family:ident $symbol:ident [$base:ident $since:literal]
            $([$twin:ident $twin_since:literal])? ($($arg:ident: $type:ty),*);
        )*) => { $(functions!(@row $symbol [$($twin)?] ($($arg: $type),*));)* };
        (@row $symbol:ident [$($twin:ident)?] $parameters:tt) => {
            function!(CUDA $symbol $parameters);
            $(function!(CUDA $twin $parameters);)?
        };
    }
    kerf_cuda::cuda_entry_points!(functions);
}

/// NVML's functions, types and constants.
pub mod ml {
    pub use kerf_cuda::nvml::*;

    /// `nvmlGetMemoryLimits_v1_t`, which only the newest drivers know.
    #[repr(C)]
    pub struct CgroupLimits {
        pub cgroup: *const c_char,
        pub soft: u64,
        pub hard: u64,
        pub used: u64,
    }

    macro_rules! functions {
        ($($family:ident $symbol:ident $parameters:tt;)*) => {
            $(function!(NVML $symbol $parameters);)*
        };
    }
    kerf_cuda::nvml_entry_points!(functions);
    function!(NVML nvmlDeviceGetMemoryLimits_v1 (device: nvmlDevice_t, limits: *mut CgroupLimits));
}
