//! The memory limit, by each way of reaching the driver.

use std::ffi::{CStr, CString, c_int};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use anyhow::{Context, Result};

use super::Check;
use super::memory::{LIMIT, LIMITED};
use crate::finding::Finding;
use crate::gpu::family::PIECE;
use crate::gpu::library::{CUDA, cu::*, open, opened, out, outcome};
use crate::gpu::{self, DEVICE};
use crate::rig::Rig;

/// Gives the address for an exported name, or null.
type Find = Box<dyn Fn(&CStr) -> *mut c_void>;

type Route = fn(&Rig) -> Result<Find>;

const ROUTES: [(&str, Route); 10] = [
    ("linked", |rig| linked(rig, 0)),
    ("deep-bound", |rig| linked(rig, libc::RTLD_DEEPBIND)),
    ("dlsym", |_| open(CUDA, 0).map(within)),
    ("dlsym-by-path", |_| open(&driver_path()?, 0).map(within)),
    ("dlsym-default", |_| open(CUDA, libc::RTLD_GLOBAL).map(|_| within(libc::RTLD_DEFAULT))),
    ("dlvsym", |_| versioned()),
    ("dlmopen", |_| new_namespace()),
    ("proc-address-v1", |_| Ok(handed_out(11_030, CU_GET_PROC_ADDRESS_DEFAULT))),
    ("proc-address", |rig| Ok(handed_out(rig.card.cuda, CU_GET_PROC_ADDRESS_LEGACY_STREAM))),
    ("per-thread", |rig| {
        Ok(handed_out(rig.card.cuda, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM))
    }),
];

pub fn checks() -> Vec<Check> {
    let check = |(name, route): (&str, Route)| {
        let promise = "The limit holds by every way of reaching the driver.";
        Check::new(format!("memory.route.{name}"), promise, move |rig| judge(&route(rig)?))
    };
    ROUTES.map(|route| check(route).under(LIMITED)).into()
}

/// Starts the driver and allocates, all by one route.
fn judge(find: &Find) -> Result<Finding> {
    type Init = unsafe extern "C" fn(u32) -> CUresult;
    type Retain = unsafe extern "C" fn(*mut CUcontext, CUdevice) -> CUresult;
    type Enter = unsafe extern "C" fn(CUcontext) -> CUresult;
    type Allocate = unsafe extern "C" fn(*mut CUdeviceptr, usize) -> CUresult;
    type AllocateOn = unsafe extern "C" fn(*mut CUdeviceptr, usize, CUstream) -> CUresult;
    type Address = *mut c_void;

    let optional = |name: &CStr| Some(find(name)).filter(|address| !address.is_null());
    let needed = |name| optional(name).with_context(|| format!("{name:?} was not found"));
    // SAFETY: those are the signatures, and each result has room.
    let refusals = unsafe {
        let init = transmute::<Address, Init>(needed(c"cuInit")?);
        let retain = transmute::<Address, Retain>(needed(c"cuDevicePrimaryCtxRetain")?);
        let enter = transmute::<Address, Enter>(needed(c"cuCtxSetCurrent")?);
        let allocate = transmute::<Address, Allocate>(needed(c"cuMemAlloc_v2")?);
        outcome("cuInit", init(0))?;
        let context = out(|context| outcome("cuDevicePrimaryCtxRetain", retain(context, DEVICE)))?;
        outcome("cuCtxSetCurrent", enter(context))?;

        let refuses = |bytes| gpu::refused(out(|at| outcome("cuMemAlloc", allocate(at, bytes))));
        let mut refusals = vec![(refuses(PIECE)?, refuses(LIMIT)?)];
        // Only this form has a per-thread twin.
        if let Some(address) = optional(c"cuMemAllocAsync") {
            let allocate = transmute::<Address, AllocateOn>(address);
            let refuses = |bytes| {
                gpu::refused(out(|at| outcome("cuMemAllocAsync", allocate(at, bytes, null_mut()))))
            };
            refusals.push((refuses(PIECE)?, refuses(LIMIT)?));
        }
        refusals
    };
    let expected = "256 MiB allowed, 4096 MiB refused";
    let seen = match refusals.iter().find(|&&pair| pair != (false, true)) {
        None => expected,
        Some((true, _)) => "256 MiB refused",
        Some(_) => "4096 MiB allowed",
    };
    Ok(Finding::judged(seen == expected, expected, seen))
}

fn within(handle: *mut c_void) -> Find {
    // SAFETY: the handle is never closed.
    Box::new(move |name| unsafe { libc::dlsym(handle, name.as_ptr()) })
}

fn linked(rig: &Rig, flags: c_int) -> Result<Find> {
    type Linked = unsafe extern "C" fn(*const c_char) -> *mut c_void;
    let path = CString::new(rig.program.with_file_name("libplugin.so").as_os_str().as_bytes())?;
    let address = opened(within(open(&path, flags)?)(c"kerf_linked"))?;
    // SAFETY: that is its signature in plugin.c.
    Ok(Box::new(move |name| unsafe { transmute::<*mut c_void, Linked>(address)(name.as_ptr()) }))
}

/// The file behind the driver's usual name.
fn driver_path() -> Result<CString> {
    open(CUDA, 0)?;
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    Ok(CString::new(paths.find(|path| path.contains("/libcuda.so")).context("it is not mapped")?)?)
}

/// The driver's symbols have no versions, so programs ask `dlvsym` for the C library's own `dlsym`.
fn versioned() -> Result<Find> {
    type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    let handle = open(CUDA, 0)?;
    // SAFETY: that is its signature, and the handle is never closed.
    unsafe {
        let found = libc::dlvsym(libc::RTLD_DEFAULT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
        let dlsym = transmute::<*mut c_void, Dlsym>(opened(found)?);
        Ok(Box::new(move |name| dlsym(handle, name.as_ptr())))
    }
}

fn new_namespace() -> Result<Find> {
    // SAFETY: the name is terminated.
    opened(unsafe { libc::dlmopen(libc::LM_ID_NEWLM, CUDA.as_ptr(), libc::RTLD_NOW) }).map(within)
}

fn handed_out(version: i32, flags: u64) -> Find {
    Box::new(move |symbol| {
        let entry = ENTRY_POINTS.iter().find(|entry| entry.symbol == symbol);
        let base = CString::new(entry.map_or("", |entry| entry.base)).unwrap_or_default();
        // SAFETY: the name is terminated, and the status may be null.
        let address = unsafe {
            out(|at| match version {
                ..12_000 => cuGetProcAddress(base.as_ptr(), at, version, flags),
                _ => cuGetProcAddress_v2(base.as_ptr(), at, version, flags, null_mut()),
            })
        };
        address.unwrap_or(null_mut())
    })
}
