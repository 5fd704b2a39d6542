//! The one door through which work reaches a card.

use kerf_cuda::driver::{CUDA_LAUNCH_PARAMS, CUlaunchConfig, CUstream};

use crate::driver::{Call, Outcome};

/// Every launch entry point comes here. `stream` is never 0: the hook has made it the legacy or the
/// per-thread stream, whichever its caller meant.
#[inline]
pub fn submit(_stream: CUstream, call: impl Call) -> Outcome {
    call()
}

/// The stream of a `cuLaunchKernelEx`.
///
/// # Safety
///
/// `config` is null or valid.
pub unsafe fn configured_stream(config: *const CUlaunchConfig) -> CUstream {
    // SAFETY: the caller's promise.
    unsafe { config.as_ref() }.map(|config| config.hStream).unwrap_or_default()
}

/// The stream of the first of a cooperative launch's kernels, which all start together.
///
/// # Safety
///
/// `launches` is null or holds `count` values.
pub unsafe fn first_stream(launches: *const CUDA_LAUNCH_PARAMS, count: u32) -> CUstream {
    // SAFETY: the caller's promise.
    let first = unsafe { launches.as_ref() }.filter(|_| count > 0);
    first.map(|launch| launch.hStream).unwrap_or_default()
}
