//! One function for each row of the tables, which calls the driver's own.
//!
//! Each is as safe as the entry point of its name.

#![allow(dead_code, reason = "the tables have more rows than the limiter calls")]
#![allow(non_camel_case_types, non_snake_case, reason = "the names are NVIDIA's")]
#![allow(clippy::too_many_arguments, clippy::enum_variant_names, reason = "so are the signatures")]

use core::ffi::CStr;
use core::mem;

use kerf_cuda::driver::*;
use kerf_cuda::nvml::*;

use super::{Outcome, Symbol};

macro_rules! call {
    ($row:ident + $first:expr, $absent:ident, $symbol:ident($($arg:ident: $type:ty),*)) => {
        #[inline]
        pub unsafe fn $symbol($($arg: $type),*) -> Outcome {
            type Function = unsafe extern "C" fn($($type),*) -> u32;
            let address = Symbol($first + $row::$symbol as usize).address().ok_or($absent)?;
            // SAFETY: the table's signatures are tested against NVIDIA's headers.
            match unsafe { mem::transmute::<*mut c_void, Function>(address)($($arg),*) } {
                0 => Ok(()),
                code => Err(code),
            }
        }
    };
}

macro_rules! cuda_calls {
    ($(
        $family:ident $symbol:ident [$base:ident $since:literal]
        $([$twin:ident $twin_since:literal])? ($($args:tt)*);
    )*) => {
        enum CudaRow { $($symbol, $($twin,)?)* }
        $(cuda_calls!(@row ($($args)*) $symbol $($twin)?);)*
    };
    (@row $args:tt $($symbol:ident)+) => {
        $(call!(CudaRow + 0, CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND, $symbol $args);)+
    };
}
kerf_cuda::cuda_entry_points!(cuda_calls);

macro_rules! nvml_calls {
    ($($family:ident $symbol:ident $args:tt;)*) => {
        enum NvmlRow { $($symbol,)* }
        pub(super) const NVML_NAMES: &[&CStr] = &[$(
            match CStr::from_bytes_with_nul(concat!(stringify!($symbol), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            },
        )*];
        $(call!(NvmlRow + ENTRY_POINTS.len(), NVML_ERROR_FUNCTION_NOT_FOUND, $symbol $args);)*
    };
}
kerf_cuda::nvml_entry_points!(nvml_calls);
