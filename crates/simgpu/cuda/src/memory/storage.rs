//! Where bytes really are. Queued work holds on to its storage, so a free never pulls it away.

use std::sync::{Arc, Mutex, PoisonError};

use kerf_simgpu::ffi::size;
use kerf_simgpu::system::Mapping;

use super::Contents;

/// What new device memory holds. A real card's is not zero either.
const UNWRITTEN: u8 = 0xcd;

pub struct Storage(Mutex<Place>);

enum Place {
    Device(Contents),
    /// Memory that the host can address too.
    Mapped(Mapping),
    /// The caller's own memory, from this address on.
    Borrowed(u64),
}

impl Storage {
    pub fn on_device(bytes: u64) -> Arc<Self> {
        Arc::new(Self(Place::Device(Contents::repeating(&[UNWRITTEN], bytes)).into()))
    }

    pub fn mapped(mapping: Mapping) -> Arc<Self> {
        Arc::new(Self(Place::Mapped(mapping).into()))
    }

    pub fn borrowed(address: u64) -> Arc<Self> {
        Arc::new(Self(Place::Borrowed(address).into()))
    }

    /// Moves device memory into a mapping of the same size, so that other processes can share it.
    pub fn move_to(&self, mapping: Mapping) {
        let mut place = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Place::Device(contents) = &*place {
            // Leaving out what was never written keeps the mapping's pages untouched.
            for (offset, written) in contents.clone().runs_other_than(UNWRITTEN) {
                written.copy_to(host_bytes(mapping.start() as u64 + offset, written.len()));
            }
        }
        *place = Place::Mapped(mapping);
    }
}

fn host_bytes<'a>(address: u64, bytes: u64) -> &'a mut [u8] {
    // SAFETY: this is part of a live mapping, or memory that the caller has lent to the driver.
    unsafe { std::slice::from_raw_parts_mut(address as *mut u8, size(bytes)) }
}

/// Part of one storage.
pub struct Piece {
    pub storage: Arc<Storage>,
    pub offset: u64,
    pub bytes: u64,
}

impl Piece {
    fn read(&self) -> Contents {
        let start = match &*self.storage.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Place::Device(contents) => return contents.slice(self.offset, self.bytes),
            Place::Mapped(mapping) => mapping.start() as u64,
            Place::Borrowed(address) => *address,
        };
        // SAFETY: this is part of a live mapping, or memory that the caller has lent to the driver.
        Contents::from(unsafe {
            std::slice::from_raw_parts((start + self.offset) as *const u8, size(self.bytes))
        })
    }

    fn write(&self, new: &Contents) {
        let start = match &mut *self.storage.0.lock().unwrap_or_else(PoisonError::into_inner) {
            Place::Device(contents) => return contents.paste(self.offset, new),
            Place::Mapped(mapping) => mapping.start() as u64,
            Place::Borrowed(address) => *address,
        };
        new.copy_to(host_bytes(start + self.offset, self.bytes));
    }
}

/// The memory behind a range of addresses.
pub struct Span(pub Vec<Piece>);

impl Span {
    pub fn read(&self) -> Contents {
        let mut all = Contents::default();
        self.0.iter().for_each(|piece| all.append(&piece.read()));
        all
    }

    pub fn write(&self, new: &Contents) {
        let mut offset = 0;
        for piece in &self.0 {
            piece.write(&new.slice(offset, piece.bytes));
            offset += piece.bytes;
        }
    }
}
