//! Reserved ranges of addresses, and the mappings in them.

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out};

use super::{BLOCK, Memory, Owner, Reach, Region, check_size};
use crate::driver::with;
use crate::{Api, Result, require};

impl Memory {
    /// The starts of the mappings that fill a range exactly.
    fn mappings_in(&self, address: u64, bytes: u64) -> Result<Vec<u64>> {
        let (mut at, end) = (address, address.saturating_add(bytes));
        let mut starts = Vec::new();
        while let Some(region @ Region { owner: Owner::Mapping { .. }, .. }) =
            self.regions.get(&at).filter(|_| at < end)
        {
            starts.push(at);
            at += region.bytes;
        }
        require(at == end && bytes > 0, CUDA_ERROR_INVALID_VALUE).map(|()| starts)
    }
}

impl Api {
    pub fn cuMemAddressReserve(
        address: Out<u64>,
        bytes: u64,
        alignment: u64,
        _hint: u64,
        _flags: u64,
    ) -> Result {
        require(bytes.is_multiple_of(BLOCK), CUDA_ERROR_INVALID_VALUE)?;
        check_size(bytes).and(check_size(bytes.max(alignment)))?;
        with(|driver| {
            let start = driver.memory.addresses.take(bytes.max(alignment), Reach::Wide)?;
            driver.memory.reservations.insert(start, bytes);
            address.set(start)
        })
    }

    pub fn cuMemAddressFree(address: u64, bytes: u64) -> Result {
        with(|driver| {
            let memory = &mut driver.memory;
            let reserved = memory.reservations.get(&address) == Some(&bytes);
            require(reserved && !memory.overlaps(address, bytes), CUDA_ERROR_INVALID_VALUE)?;
            memory.reservations.remove(&address);
            memory.addresses.give_back(address, bytes);
            Ok(())
        })
    }

    pub fn cuMemMap(address: u64, bytes: u64, offset: u64, handle: u64, _flags: u64) -> Result {
        require(offset == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        check_size(bytes)?;
        with(|driver| {
            let reservation = driver.memory.reservations.range(..=address).next_back();
            let inside = reservation
                .is_some_and(|(start, size)| address.saturating_add(bytes) <= start + size);
            let vacant =
                (address | bytes).is_multiple_of(BLOCK) && !driver.memory.overlaps(address, bytes);
            let physical = driver.physical(handle)?;
            require(inside && vacant && bytes <= physical.bytes, CUDA_ERROR_INVALID_VALUE)?;
            physical.mappings += 1;
            let owner = Owner::Mapping { physical: Handle(handle), accessible: false };
            let region = Region { bytes, storage: physical.storage.clone(), owner };
            driver.memory.regions.insert(address, region);
            Ok(())
        })
    }

    /// One call may undo several mappings that touch.
    pub fn cuMemUnmap(address: u64, bytes: u64) -> Result {
        with(|driver| {
            for start in driver.memory.mappings_in(address, bytes)? {
                let owner = driver.memory.regions.remove(&start).map(|region| region.owner);
                if let Some(Owner::Mapping { physical, .. }) = owner {
                    driver.memory.physical.get(physical)?.mappings -= 1;
                    driver.free_if_unreferenced(physical)?;
                }
            }
            Ok(())
        })
    }

    /// Access is not told apart by card, and the first description decides for all.
    pub fn cuMemSetAccess(
        address: u64,
        bytes: u64,
        access: &CUmemAccessDesc,
        count: u64,
    ) -> Result {
        require(count > 0, CUDA_ERROR_INVALID_VALUE)?;
        with(|driver| {
            driver.location(access.location)?;
            driver.memory.mappings_in(address, bytes)?;
            for (_, region) in driver.memory.regions.range_mut(address..address + bytes) {
                if let Owner::Mapping { accessible, .. } = &mut region.owner {
                    *accessible = access.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
                }
            }
            Ok(())
        })
    }
}
