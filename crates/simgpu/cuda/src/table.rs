//! Objects by handle.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use kerf_cuda::driver::CUDA_ERROR_INVALID_HANDLE;
use kerf_simgpu::ffi::Handle;

use crate::Result;

/// A handle that no object of any kind has had, so that a stale one is always refused.
pub fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0x1000_0000_0000);
    Handle(NEXT.fetch_add(16, Ordering::Relaxed))
}

/// The live objects of one kind, oldest first.
pub struct Table<T>(pub BTreeMap<Handle, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn add(&mut self, object: T) -> Handle {
        let handle = new_handle();
        self.0.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.0.remove(&handle).ok_or(CUDA_ERROR_INVALID_HANDLE)
    }

    pub fn remove_all(&mut self, doomed: impl Fn(&T) -> bool) {
        self.0.retain(|_, object| !doomed(object));
    }
}
