//! The entry points that select, describe and wait for contexts.

use kerf_cuda::driver::*;
use kerf_simgpu::ffi::{Handle, Out};

use super::Context;
use crate::device::as_ordinal;
use crate::driver::with;
use crate::{Api, Result, require, wait};

/// Reads or changes the given context, or for null the calling thread's.
fn access(given: Handle, act: impl FnOnce(&mut Context) -> Result) -> Result {
    with(|driver| {
        let handle = driver.given_or_current(given)?;
        act(driver.contexts.get(handle)?)
    })
}

impl Api {
    pub fn cuCtxGetCurrent(context: Out<Handle>) -> Result {
        with(|driver| context.set(driver.thread().contexts.last().copied().unwrap_or_default()))
    }

    pub fn cuCtxSetCurrent(context: Handle) -> Result {
        with(|driver| {
            let new = Some(context).filter(|context| *context != Handle::NULL);
            let known = new.is_none_or(|new| driver.contexts.get(new).is_ok());
            require(known, CUDA_ERROR_INVALID_CONTEXT)?;
            let stack = &mut driver.thread().contexts;
            stack.pop();
            stack.extend(new);
            Ok(())
        })
    }

    pub fn cuCtxPushCurrent(context: Handle) -> Result {
        Self::cuCtxPushCurrent_v2(context)
    }

    pub fn cuCtxPushCurrent_v2(context: Handle) -> Result {
        with(|driver| {
            driver.contexts.get(context).or(Err(CUDA_ERROR_INVALID_CONTEXT))?;
            driver.thread().contexts.push(context);
            Ok(())
        })
    }

    pub fn cuCtxPopCurrent(context: Option<Out<Handle>>) -> Result {
        Self::cuCtxPopCurrent_v2(context)
    }

    pub fn cuCtxPopCurrent_v2(context: Option<Out<Handle>>) -> Result {
        let popped =
            with(|driver| driver.thread().contexts.pop().ok_or(CUDA_ERROR_INVALID_CONTEXT))?;
        context.map_or(Ok(()), |context| context.set(popped))
    }

    pub fn cuCtxGetDevice(device: Out<CUdevice>) -> Result {
        Self::cuCtxGetDevice_v2(device, Handle::NULL)
    }

    pub fn cuCtxGetDevice_v2(device: Out<CUdevice>, context: Handle) -> Result {
        access(context, |context| device.set(as_ordinal(context.device)))
    }

    pub fn cuCtxGetFlags(flags: Out<u32>) -> Result {
        access(Handle::NULL, |context| flags.set(context.flags))
    }

    pub fn cuCtxGetId(context: Handle, id: Out<u64>) -> Result {
        with(|driver| id.set(driver.given_or_current(context)?.0))
    }

    pub fn cuCtxGetApiVersion(context: Handle, version: Out<u32>) -> Result {
        access(context, |_| version.set(3020))
    }

    pub fn cuCtxGetStreamPriorityRange(
        least: Option<Out<i32>>,
        greatest: Option<Out<i32>>,
    ) -> Result {
        least.map_or(Ok(()), |least| least.set(0)).and(greatest.map_or(Ok(()), |it| it.set(-5)))
    }

    pub fn cuCtxGetLimit(value: Out<u64>, limit: u32) -> Result {
        access(Handle::NULL, |context| {
            value.set(*context.limits.get(limit as usize).ok_or(CUDA_ERROR_UNSUPPORTED_LIMIT)?)
        })
    }

    pub fn cuCtxSetLimit(limit: u32, value: u64) -> Result {
        with(|driver| {
            let context = driver.current()?;
            driver.set_limit(context, limit, value)
        })
    }

    pub fn cuCtxSynchronize() -> Result {
        Self::cuCtxSynchronize_v2(Handle::NULL)
    }

    pub fn cuCtxSynchronize_v2(context: Handle) -> Result {
        wait::synchronize(|driver| {
            let context = driver.usable(context)?;
            driver.forbid_captures_in(context)?;
            driver.context_end(context)
        })
    }

    pub fn cuCtxEnablePeerAccess(peer: Handle, _flags: u32) -> Result {
        with(|driver| {
            let (own, peer) = (driver.current()?, driver.usable(peer)?);
            let (a, b) = (driver.contexts.get(own)?.device, driver.contexts.get(peer)?.device);
            let alike = driver.devices[a].card.model == driver.devices[b].card.model;
            require(a != b && alike, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED)?;
            let added = driver.contexts.get(own)?.peers.insert(peer);
            require(added, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        })
    }

    pub fn cuCtxDisablePeerAccess(peer: Handle) -> Result {
        access(Handle::NULL, |context| {
            require(context.peers.remove(&peer), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED)
        })
    }
}
