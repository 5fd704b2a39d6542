//! Plain, pitched and managed allocations. Managed ones count in full, wherever their pages are.

use super::holdings::Before;
use super::{Card, Kind, Width, footprint, gauge, round_up};
use crate::driver::{Call, Outcome};
use crate::process;

/// What every supported card pads rows to.
const PITCH_ALIGNMENT: u64 = 512;

const WHAT: &str = "a buffer";

#[inline]
pub unsafe fn allocate(call: impl Call, address: *mut impl Width, bytes: impl Width) -> Outcome {
    let Some((context, card)) = Card::current() else { return call() };
    let reservation = card.reserve(footprint(bytes.widen()), WHAT)?;
    call()?;
    // SAFETY: the driver has written it.
    reservation.keep(Kind::Linear, unsafe { *address }.widen(), context);
    Ok(())
}

pub unsafe fn allocate_managed(call: impl Call, address: *mut u64, bytes: usize) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { allocate(call, address, bytes) }?;
    Card::current().inspect(|(_, card)| card.mark_unseen());
    Ok(())
}

pub unsafe fn allocate_pitched<W: Width>(
    call: impl Call,
    address: *mut impl Width,
    pitch: *mut W,
    width: W,
    height: W,
) -> Outcome {
    let Some((context, card)) = Card::current() else { return call() };
    let bytes = |pitch: u64| footprint(pitch.saturating_mul(height.widen()));
    let reservation = card.reserve(bytes(round_up(width.widen(), PITCH_ALIGNMENT)), WHAT)?;
    call()?;
    // SAFETY: the driver has written both.
    let (address, pitch) = unsafe { (*address, *pitch) };
    reservation.settle(Kind::Linear, address.widen(), context, bytes(pitch.widen()));
    Ok(())
}

/// Either way of freeing takes an address from either way of allocating.
#[inline]
pub fn free(call: impl Call, address: impl Width) -> Outcome {
    let (address, before) = (address.widen(), Before::now());
    call()?;
    let mut process = process::lock();
    if !process.release(Kind::Linear, address, before) {
        if process.holdings.pooled.get(address).is_some_and(|pooled| before.had(&pooled)) {
            process.holdings.pooled.remove(address);
        }
        drop(process);
        gauge::read_all();
    }
    Ok(())
}
