//! Pinned host memory, which costs the card nothing.

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Out, size};
use kerf_simgpu::system::Mapping;

use super::linear::finish_work;
use super::{Memory, Owner, Region, Storage, check_size};
use crate::driver::with;
use crate::{Api, Result, require};

impl Memory {
    /// New memory that has the same address on the host and on the card.
    pub(super) fn map_host(&mut self, bytes: u64, owner: Owner) -> Result<u64> {
        check_size(bytes)?;
        let mapping = Mapping::new(None, size(bytes)).or(Err(CUDA_ERROR_OUT_OF_MEMORY))?;
        let address = mapping.start() as u64;
        self.regions.insert(address, Region { bytes, storage: Storage::mapped(mapping), owner });
        Ok(address)
    }
}

/// Removes the region at `address` if its owner is `expected`.
fn remove(address: u64, expected: impl Fn(Owner) -> bool, error: CUresult) -> Result {
    finish_work()?;
    with(|driver| {
        let regions = &mut driver.memory.regions;
        require(regions.get(&address).is_some_and(|region| expected(region.owner)), error)?;
        regions.remove(&address);
        Ok(())
    })
}

impl Api {
    pub fn cuMemAllocHost_v2(pointer: Out<u64>, bytes: u64) -> Result {
        Self::cuMemHostAlloc(pointer, bytes, 0)
    }

    pub fn cuMemHostAlloc(pointer: Out<u64>, bytes: u64, _flags: u32) -> Result {
        with(|driver| {
            let context = driver.context_for_memory()?;
            pointer.set(driver.memory.map_host(bytes, Owner::Pinned { context })?)
        })
    }

    pub fn cuMemFreeHost(pointer: u64) -> Result {
        remove(pointer, |owner| matches!(owner, Owner::Pinned { .. }), CUDA_ERROR_INVALID_VALUE)
    }

    pub fn cuMemHostRegister_v2(pointer: u64, bytes: u64, _flags: u32) -> Result {
        require(pointer != 0, CUDA_ERROR_INVALID_VALUE).and(check_size(bytes))?;
        with(|driver| {
            let owner = Owner::Registered { context: driver.context_for_memory()? };
            let new = !driver.memory.overlaps(pointer, bytes);
            require(new, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?;
            let region = Region { bytes, storage: Storage::borrowed(pointer), owner };
            driver.memory.regions.insert(pointer, region);
            Ok(())
        })
    }

    pub fn cuMemHostUnregister(pointer: u64) -> Result {
        let registered = |owner| matches!(owner, Owner::Registered { .. });
        remove(pointer, registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)
    }

    pub fn cuMemHostGetDevicePointer_v2(address: Out<u64>, pointer: u64, _flags: u32) -> Result {
        with(|driver| match driver.memory.region_at(pointer).map(|(_, region)| region.owner) {
            Some(Owner::Pinned { .. } | Owner::Registered { .. }) => address.set(pointer),
            _ => Err(CUDA_ERROR_INVALID_VALUE),
        })
    }
}
