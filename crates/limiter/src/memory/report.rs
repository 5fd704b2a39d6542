//! Shows a granted card as if it were the size of the limit, and the tenant its only user.
//!
//! The driver is always asked first, so its errors stand and none is added. A card that is not
//! granted is shown as it is.

use kerf_cuda::driver::CUdevice;
use kerf_cuda::nvml::*;

use super::{Card, Width, gauge};
use crate::driver::{Call, Outcome, query};
use crate::process;
use crate::tenant::View;

pub unsafe fn total<W: Width>(call: impl Call, total: *mut W, device: CUdevice) -> Outcome {
    call()?;
    if let Some(grant) =
        Card::of(device).and_then(|card| process::lock().tenant.grant(card.index()))
    {
        // SAFETY: the driver has written it.
        unsafe { *total = W::narrow(grant.memory) };
    }
    Ok(())
}

pub unsafe fn free_and_total<W: Width>(call: impl Call, free: *mut W, total: *mut W) -> Outcome {
    gauge::after(call)?;
    let view = query::current_device().and_then(Card::of).and_then(|card| {
        let tenant = &mut process::lock().tenant;
        let uuid = tenant.grant(card.index())?.uuid;
        tenant.view(uuid)
    });
    let Some(view) = view else { return Ok(()) };
    // SAFETY: the driver has written those that are not null.
    let (free, total) = unsafe { (free.as_mut(), total.as_mut()) };
    if let Some(free) = free {
        // Something outside Kerf may have taken what the tenant was promised.
        *free = W::narrow(free.widen().min(view.total - view.used));
    }
    if let Some(total) = total {
        *total = W::narrow(view.total);
    }
    Ok(())
}

pub unsafe fn nvml_memory(
    call: impl Call,
    device: nvmlDevice_t,
    memory: *mut nvmlMemory_t,
) -> Outcome {
    call()?;
    // SAFETY: NVML has accepted the device, and written the result.
    unsafe {
        if let Some(View { total, used }) = nvml_view(device) {
            *memory = nvmlMemory_t { total, free: total - used, used };
        }
    }
    Ok(())
}

pub unsafe fn nvml_memory_v2(
    call: impl Call,
    device: nvmlDevice_t,
    memory: *mut nvmlMemory_v2_t,
) -> Outcome {
    call()?;
    // SAFETY: NVML has accepted the device, and written the result.
    unsafe {
        if let Some(View { total, used }) = nvml_view(device) {
            *memory = nvmlMemory_v2_t { total, reserved: 0, free: total - used, used, ..*memory };
        }
    }
    Ok(())
}

unsafe fn nvml_view(device: nvmlDevice_t) -> Option<View> {
    // SAFETY: NVML has accepted the device.
    let uuid = unsafe { query::nvml_uuid(device) }?;
    gauge::read_all();
    process::lock().tenant.view(uuid)
}

/// A version of NVML's record of a process.
pub trait ProcessInfo {
    fn new(pid: u32, bytes: u64) -> Self;
}

impl ProcessInfo for nvmlProcessInfo_v1_t {
    fn new(pid: u32, bytes: u64) -> Self {
        Self { pid, usedGpuMemory: bytes }
    }
}

impl ProcessInfo for nvmlProcessInfo_v2_t {
    fn new(pid: u32, bytes: u64) -> Self {
        const NO_MIG: u32 = u32::MAX;
        Self { pid, usedGpuMemory: bytes, gpuInstanceId: NO_MIG, computeInstanceId: NO_MIG }
    }
}

/// Lists the tenant's own processes, by the ids that they know, where NVML may give the host's.
pub unsafe fn nvml_processes<P: ProcessInfo>(
    call: impl Call,
    device: nvmlDevice_t,
    count: *mut u32,
    list: *mut P,
) -> Outcome {
    // SAFETY: it is the program's argument.
    let room = unsafe { count.as_ref() }.filter(|_| !list.is_null()).map_or(0, |&room| room);
    let result = call();
    if !matches!(result, Ok(()) | Err(NVML_ERROR_INSUFFICIENT_SIZE)) {
        return result;
    }
    // SAFETY: NVML has accepted the device.
    let Some(uuid) = (unsafe { query::nvml_uuid(device) }) else { return result };
    let mut process = process::lock();
    let Some(processes) = process.tenant.processes(uuid) else { return result };

    let mut found = 0;
    for (pid, bytes) in processes {
        if found < room {
            // SAFETY: the list has that much room.
            unsafe { list.add(found as usize).write(P::new(pid, bytes)) };
        }
        found += 1;
    }
    // SAFETY: NVML has written it.
    unsafe { *count = found };
    if found <= room { Ok(()) } else { Err(NVML_ERROR_INSUFFICIENT_SIZE) }
}
