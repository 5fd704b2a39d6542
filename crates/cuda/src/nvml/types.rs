//! NVML's handles and structures.

use core::ffi::{c_char, c_void};

pub type nvmlDevice_t = *mut c_void;
pub type nvmlEventSet_t = *mut c_void;

structures! {
    nvmlMemory_t {
        total: u64,
        free: u64,
        used: u64,
    }
    nvmlMemory_v2_t {
        version: u32,
        total: u64,
        reserved: u64,
        free: u64,
        used: u64,
    }
    nvmlUtilization_t {
        gpu: u32,
        memory: u32,
    }
    nvmlProcessInfo_v1_t {
        pid: u32,
        usedGpuMemory: u64,
    }
    nvmlProcessInfo_v2_t {
        pid: u32,
        usedGpuMemory: u64,
        gpuInstanceId: u32,
        computeInstanceId: u32,
    }
    nvmlProcessUtilizationSample_t {
        pid: u32,
        timeStamp: u64,
        smUtil: u32,
        memUtil: u32,
        encUtil: u32,
        decUtil: u32,
    }
    nvmlPciInfo_t {
        busIdLegacy: [c_char; 16],
        domain: u32,
        bus: u32,
        device: u32,
        pciDeviceId: u32,
        pciSubSystemId: u32,
        busId: [c_char; 32],
    }
    nvmlEventData_t {
        device: nvmlDevice_t,
        eventType: u64,
        eventData: u64,
        gpuInstanceId: u32,
        computeInstanceId: u32,
    }
}
