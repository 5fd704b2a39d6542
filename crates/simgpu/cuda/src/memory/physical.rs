//! Physical allocations. One lives while any handle or mapping, in any process, refers to it.

use std::fs::File;
use std::os::fd::{BorrowedFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out, size};
use kerf_simgpu::machine::mix;
use kerf_simgpu::system::{self, Mapping};

use super::{BLOCK, Location, Owner, Storage, check_size};
use crate::driver::{Driver, with};
use crate::{Api, Result, require};

/// A shared file has the allocation's bytes, then the card's UUID (zeros for the host), then the
/// id under which the card counts it.
type Trailer = [u8; 24];

pub struct Physical {
    pub location: Location,
    pub bytes: u64,
    pub storage: Arc<Storage>,
    pub mappings: u64,
    handles: u64,
    /// For one that can be exported, the id under which the card counts it.
    share: Option<u64>,
    /// Its bytes, once it has been exported or imported.
    file: Option<File>,
}

impl Driver {
    fn add_physical(&mut self, physical: Physical) -> Result<u64> {
        if let Location::Device(device) = physical.location {
            self.take_memory(device, physical.bytes, physical.share)?;
        }
        Ok(self.memory.physical.add(physical).0)
    }

    /// The allocation behind a handle that the caller still holds.
    pub(super) fn physical(&mut self, handle: u64) -> Result<&mut Physical> {
        let physical = self.memory.physical.get(Handle(handle)).ok();
        physical.filter(|physical| physical.handles > 0).ok_or(CUDA_ERROR_INVALID_VALUE)
    }

    pub(super) fn free_if_unreferenced(&mut self, handle: Handle) -> Result {
        let physical = self.memory.physical.get(handle)?;
        if physical.handles + physical.mappings == 0 {
            let Physical { location, bytes, share, .. } = self.memory.physical.remove(handle)?;
            if let Location::Device(device) = location {
                self.devices[device].seat()?.give_back(bytes, share);
            }
        }
        Ok(())
    }

    fn uuid_of(&self, location: Location) -> [u8; 16] {
        match location {
            Location::Device(device) => self.devices[device].card.uuid.0,
            Location::Host => [0; 16],
        }
    }

    fn export(&mut self, handle: u64) -> Result<File> {
        let Physical { location, bytes, share, .. } = *self.physical(handle)?;
        let share = share.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        let trailer = [&self.uuid_of(location)[..], &share.to_le_bytes()].concat();
        let physical = self.physical(handle)?;
        let mut export = || {
            if let Some(file) = &physical.file {
                return file.try_clone();
            }
            let file = anonymous_file()?;
            file.write_all_at(&trailer, bytes)?;
            physical.storage.move_to(Mapping::new(Some(&file), size(bytes))?);
            physical.file.insert(file).try_clone()
        };
        export().or(Err(CUDA_ERROR_OPERATING_SYSTEM))
    }

    fn import(&self, file: File) -> Option<Physical> {
        let mut trailer = Trailer::default();
        let bytes = file.metadata().ok()?.size().checked_sub(size_of::<Trailer>() as u64)?;
        file.read_exact_at(&mut trailer, bytes).ok().filter(|()| bytes.is_multiple_of(BLOCK))?;
        let (uuid, share) = trailer.split_last_chunk()?;
        let mut locations = (0..self.devices.len()).map(Location::Device).chain([Location::Host]);
        Some(Physical {
            location: locations.find(|location| self.uuid_of(*location) == uuid)?,
            bytes,
            storage: Storage::mapped(Mapping::new(Some(&file), size(bytes)).ok()?),
            mappings: 0,
            handles: 1,
            share: Some(u64::from_le_bytes(*share)),
            file: Some(file),
        })
    }
}

fn anonymous_file() -> std::io::Result<File> {
    // SAFETY: the name is terminated, and a descriptor that is returned is new.
    unsafe {
        match libc::memfd_create(c"kerf-simgpu".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(std::io::Error::last_os_error()),
            fd => Ok(File::from_raw_fd(fd)),
        }
    }
}

impl Api {
    pub fn cuMemGetAllocationGranularity(
        bytes: Out<u64>,
        properties: &CUmemAllocationProp,
        _option: u32,
    ) -> Result {
        with(|driver| driver.location(properties.location))?;
        bytes.set(BLOCK)
    }

    /// It needs no context, and the card is the one in `properties`, whichever is current.
    pub fn cuMemCreate(
        handle: Out<u64>,
        bytes: u64,
        properties: &CUmemAllocationProp,
        flags: u64,
    ) -> Result {
        let pinned = properties.r#type == CU_MEM_ALLOCATION_TYPE_PINNED;
        require(pinned && flags == 0 && bytes.is_multiple_of(BLOCK), CUDA_ERROR_INVALID_VALUE)?;
        check_size(bytes)?;
        let share = match properties.requestedHandleTypes {
            CU_MEM_HANDLE_TYPE_NONE => None,
            CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR => {
                Some(mix(system::now()) ^ u64::from(std::process::id()))
            }
            _ => return Err(CUDA_ERROR_NOT_SUPPORTED),
        };
        with(|driver| {
            let (location, storage) =
                (driver.location(properties.location)?, Storage::on_device(bytes));
            let new =
                Physical { location, bytes, storage, mappings: 0, handles: 1, share, file: None };
            handle.set(driver.add_physical(new)?)
        })
    }

    pub fn cuMemRelease(handle: u64) -> Result {
        with(|driver| {
            driver.physical(handle)?.handles -= 1;
            driver.free_if_unreferenced(Handle(handle))
        })
    }

    pub fn cuMemRetainAllocationHandle(handle: Out<u64>, address: u64) -> Result {
        with(|driver| {
            let owner = driver.memory.region_at(address).map(|(_, region)| region.owner);
            let Some(Owner::Mapping { physical, .. }) = owner else {
                return Err(CUDA_ERROR_INVALID_VALUE);
            };
            driver.memory.physical.get(physical)?.handles += 1;
            handle.set(physical.0)
        })
    }

    pub fn cuMemGetAllocationPropertiesFromHandle(
        properties: Out<CUmemAllocationProp>,
        handle: u64,
    ) -> Result {
        with(|driver| {
            let physical = driver.physical(handle)?;
            properties.set(CUmemAllocationProp {
                r#type: CU_MEM_ALLOCATION_TYPE_PINNED,
                requestedHandleTypes: physical.share.is_some().into(),
                location: physical.location.into(),
                win32HandleMetaData: std::ptr::null_mut(),
                allocFlags: [0; 8],
            })
        })
    }

    pub fn cuMemExportToShareableHandle(
        shareable: Out<c_void>,
        handle: u64,
        kind: u32,
        _flags: u64,
    ) -> Result {
        require(kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED)?;
        let file = with(|driver| driver.export(handle))?;
        // SAFETY: for this kind, the caller has room for a descriptor.
        unsafe { shareable.cast() }.set(file.into_raw_fd())
    }

    pub fn cuMemImportFromShareableHandle(handle: Out<u64>, shareable: u64, kind: u32) -> Result {
        require(kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED)?;
        let fd = shareable.try_into().or(Err(CUDA_ERROR_INVALID_VALUE))?;
        // SAFETY: the caller keeps it open during the call.
        let fd = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        let file = File::from(fd.or(Err(CUDA_ERROR_INVALID_VALUE))?);
        with(|driver| {
            let imported = driver.import(file).ok_or(CUDA_ERROR_INVALID_VALUE)?;
            handle.set(driver.add_physical(imported)?)
        })
    }
}
