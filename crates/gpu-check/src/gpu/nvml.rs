//! The card, as NVML shows it. Nothing here sets anything.

use std::ffi::{CStr, CString};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::library::{self, Outcome, ml::*, out};

const MOST_PROCESSES: u32 = 256;

#[derive(Serialize, Deserialize)]
pub struct Identity {
    #[serde(rename = "card")]
    pub name: String,
    pub uuid: String,
    pub driver: String,
    /// As CUDA writes versions: 12080 is 12.8.
    pub cuda: i32,
    pub simulated: bool,
}

pub struct Card(nvmlDevice_t);

impl Card {
    pub fn at(index: u32) -> Result<Self> {
        start()?;
        // SAFETY: each result has room.
        unsafe {
            let count = out(|count| nvmlDeviceGetCount_v2(count))?;
            ensure!(index < count, "the machine has {count}, numbered from 0");
            Ok(Self(out(|device| nvmlDeviceGetHandleByIndex_v2(index, device))?))
        }
    }

    pub fn of(identity: &Identity) -> Result<Self> {
        start()?;
        let uuid = CString::new(identity.uuid.as_str())?;
        // SAFETY: the result has room.
        Ok(Self(unsafe { out(|device| nvmlDeviceGetHandleByUUID(uuid.as_ptr(), device)) }?))
    }

    pub fn identity(&self) -> Result<Identity> {
        // SAFETY: each result has room.
        unsafe {
            let name = text(|text, room| nvmlDeviceGetName(self.0, text, room))?;
            Ok(Identity {
                simulated: name.ends_with("(simulated)"),
                name,
                uuid: text(|text, room| nvmlDeviceGetUUID(self.0, text, room))?,
                driver: text(|text, room| nvmlSystemGetDriverVersion(text, room))?,
                cuda: out(|version| nvmlSystemGetCudaDriverVersion_v2(version))?,
            })
        }
    }

    pub fn memory(&self) -> Outcome<nvmlMemory_v2_t> {
        // SAFETY: the result has room.
        unsafe {
            out(|memory: *mut nvmlMemory_v2_t| {
                (*memory).version = nvmlMemory_v2;
                nvmlDeviceGetMemoryInfo_v2(self.0, memory)
            })
        }
    }

    pub fn busy_percent(&self) -> Outcome<u32> {
        // SAFETY: the result has room.
        Ok(unsafe { out(|rates| nvmlDeviceGetUtilizationRates(self.0, rates)) }?.gpu)
    }

    pub fn processes(&self) -> Outcome<Vec<nvmlProcessInfo_v2_t>> {
        let mut count = MOST_PROCESSES;
        // SAFETY: there is room for `count` of them.
        let all: [nvmlProcessInfo_v2_t; MOST_PROCESSES as usize] = unsafe {
            out(|all: *mut [_; _]| {
                nvmlDeviceGetComputeRunningProcesses_v3(self.0, &raw mut count, all.cast())
            })
        }?;
        Ok(all.into_iter().take(count as usize).collect())
    }

    pub fn limits_of(&self, cgroup: &CStr) -> Outcome<CgroupLimits> {
        let mut limits = CgroupLimits { cgroup: cgroup.as_ptr(), soft: 0, hard: 0, used: 0 };
        // SAFETY: the path outlives the call.
        unsafe { nvmlDeviceGetMemoryLimits_v1(self.0, &raw mut limits) }.map(|()| limits)
    }
}

fn start() -> Result<()> {
    library::open(library::NVML, 0)?;
    // SAFETY: it takes nothing, and may be repeated.
    Ok(unsafe { nvmlInit_v2() }?)
}

fn text(call: impl FnOnce(*mut c_char, u32) -> Outcome) -> Result<String> {
    let mut buffer = [0_u8; 96];
    call(buffer.as_mut_ptr().cast(), 96)?;
    Ok(CStr::from_bytes_until_nul(&buffer)?.to_string_lossy().into_owned())
}
