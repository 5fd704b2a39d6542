//! Stream-ordered allocations, which are paid for through the [gauge](super::gauge) of their pool.

use kerf_cuda::driver::*;

use super::gauge::{self, CHUNK, Gauge};
use super::holdings::Holding;
use super::{Card, Kind, footprint, round_up};
use crate::driver::{Call, Outcome, calls, query};
use crate::process;

const WHAT: &str = "a memory pool";

pub unsafe fn allocate(
    call: impl Call,
    address: *mut CUdeviceptr,
    bytes: usize,
    pool: Option<CUmemoryPool>,
    stream: CUstream,
) -> Outcome {
    // SAFETY: the stream and the pool are the program's.
    let Some((pool, gauge)) = (unsafe { source(pool, stream) }) else { return call() };
    let (card, bytes) = (gauge.card, bytes as u64);

    let most = round_up(bytes, CHUNK);
    let reusing = |_| match bytes.saturating_sub(gauge.idle().unwrap_or(0)) {
        0 => Ok(card.reserve_nothing()),
        lacking => card.try_reserve(round_up(lacking, CHUNK)),
    };
    let reservation =
        card.try_reserve(most).or_else(reusing).or_else(|_| card.reserve(most, WHAT))?;
    call()?;
    // SAFETY: the driver has written it.
    let address = unsafe { *address };

    // The pool can grow although it had room, if that was in pieces or another stream's.
    let expected = reservation.bytes();
    if gauge.read(reservation) > expected && card.try_reserve(0).is_err() {
        // SAFETY: nobody else has seen the address.
        let _ = unsafe { calls::cuMemFreeAsync(address, stream) };
        gauge::reclaim(card);
        return card.reserve(most, WHAT).and(Err(CUDA_ERROR_OUT_OF_MEMORY));
    }
    let mut process = process::lock();
    process.holdings.pooled.insert(address, Holding::new(card, footprint(bytes), pool as u64));
    Ok(())
}

/// The pool that an allocation draws on. `None` if that is on the host or another process's, or if
/// the allocation is being captured: it is then the graph's, and charged when that runs.
unsafe fn source(pool: Option<CUmemoryPool>, stream: CUstream) -> Option<(CUmemoryPool, Gauge)> {
    // SAFETY: the stream and the pool are the program's, and the result has room.
    unsafe {
        if query::is_capturing(stream) {
            return None;
        }
        let (pool, card) = match pool {
            Some(pool) => (pool, Kind::Gauge.holding(pool as u64)?.card),
            None => {
                let device = query::stream_device(stream)?;
                (query::answer(|pool| calls::cuDeviceGetMemPool(pool, device))?, Card::of(device)?)
            }
        };
        Some((pool, Gauge::pool(pool, card)))
    }
}

pub unsafe fn create(
    call: impl Call,
    pool: *mut CUmemoryPool,
    properties: *const CUmemPoolProps,
) -> Outcome {
    // SAFETY: the driver has accepted the properties, and written the pool.
    call().map(|()| unsafe { note(*pool, Card::at((*properties).location)) })
}

pub unsafe fn find(call: impl Call, pool: *mut CUmemoryPool, device: CUdevice) -> Outcome {
    // SAFETY: the driver has written the pool.
    call().map(|()| unsafe { note(*pool, Card::of(device)) })
}

pub unsafe fn find_at(
    call: impl Call,
    pool: *mut CUmemoryPool,
    location: *const CUmemLocation,
) -> Outcome {
    // SAFETY: the driver has accepted the location, and written the pool.
    call().map(|()| unsafe { note(*pool, Card::at(*location)) })
}

/// Remembers a pool's card, which the driver cannot be asked for.
unsafe fn note(pool: CUmemoryPool, card: Option<Card>) {
    if let Some(card) = card {
        // SAFETY: the driver has just handed out the pool.
        unsafe { Gauge::pool(pool, card) }.read(card.reserve_nothing());
    }
}

/// A pool's allocations outlive it, and are from then on charged one by one.
pub fn destroy(call: impl Call, pool: CUmemoryPool) -> Outcome {
    let _unread = gauge::lock_out_readers();
    call()?;
    let process = &mut *process::lock();
    let Some(gauge) = process.holdings.of(Kind::Gauge).remove(pool as u64) else { return Ok(()) };

    let outstanding = process.holdings.unpool(pool as u64);
    process.tenant.adjust(gauge.card.index(), outstanding, gauge.bytes);
    Ok(())
}
