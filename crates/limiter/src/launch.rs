//! The one door through which work reaches a card.

use kerf_cuda::driver::{CUDA_LAUNCH_PARAMS, CUlaunchConfig, CUstream};

use crate::compute::{self, Work};
use crate::driver::{Call, Outcome};

/// Every launch of a kernel comes here. `stream` is never 0: the hook has made it the legacy or the
/// per-thread stream, whichever its caller meant.
///
/// # Safety
///
/// `call` launches on `stream`.
#[inline]
pub unsafe fn submit(stream: CUstream, call: impl Call + Copy) -> Outcome {
    // SAFETY: the caller's promise.
    if compute::has_pass(stream) { call() } else { unsafe { admit(stream, Work::Kernel, call) } }
}

/// The same for a graph.
///
/// # Safety
///
/// `call` launches on `stream`.
pub unsafe fn submit_graph(stream: CUstream, call: impl Call + Copy) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { admit(stream, Work::Graph, call) }
}

/// Out of line, so that a launch with a pass does not gather its arguments for this.
#[cold]
#[inline(never)]
unsafe fn admit(stream: CUstream, work: Work, call: impl Call + Copy) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { compute::admit(stream, work, &mut move || { call }()) }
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
