//! A card, and reserving part of the tenant's allowance on it.

use core::mem;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kerf_cuda::driver::*;

use super::holdings::Holding;
use super::{Kind, gauge};
use crate::driver::{Outcome, query};
use crate::tenant::{MAX_DEVICES, Refusal};
use crate::{os, process};

/// How often a request that another process stands in the way of is tried again.
const RETRIES: u32 = 3;

static INTRODUCED: [AtomicBool; MAX_DEVICES] = [const { AtomicBool::new(false) }; _];

/// A device whose UUID the tenant has been told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Card(u8);

/// Bytes that are charged for a call in progress. Dropping it gives them back.
pub struct Reservation {
    card: Card,
    bytes: u64,
}

pub fn forget_all() {
    INTRODUCED.iter().for_each(|introduced| introduced.store(false, Relaxed));
}

impl Card {
    /// `None` if the driver does not know the device; it will then refuse the call itself.
    #[inline]
    pub fn of(device: CUdevice) -> Option<Self> {
        let card = Self(device.try_into().ok()?);
        let introduced = INTRODUCED.get(card.index())?;
        if !introduced.load(Relaxed) {
            let uuid = query::uuid(device)?;
            process::lock().tenant.introduce(card.index(), uuid);
            introduced.store(true, Relaxed);
        }
        Some(card)
    }

    /// The calling thread's context, as an owner of holdings, and its card.
    #[inline]
    pub fn current() -> Option<(u64, Self)> {
        Some((query::current_context()? as u64, Self::of(query::current_device()?)?))
    }

    /// `None` for a place in host memory.
    pub fn at(location: CUmemLocation) -> Option<Self> {
        match location.r#type {
            CU_MEM_LOCATION_TYPE_DEVICE => Self::of(location.id),
            CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN => Self::of(location.id & 0xff),
            _ => None,
        }
    }

    /// Every card that this process has touched.
    pub fn known() -> impl Iterator<Item = Self> {
        (0..=u8::MAX)
            .zip(&INTRODUCED)
            .filter(|(_, known)| known.load(Relaxed))
            .map(|(n, _)| Self(n))
    }

    pub fn device(self) -> CUdevice {
        self.0.into()
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Charges `bytes`, or tells the user why not. `what` is what they are for, as in "an array".
    #[inline]
    pub fn reserve(self, bytes: u64, what: &str) -> Outcome<Reservation> {
        self.try_reserve(bytes).or_else(|_| self.insist(bytes, what))
    }

    /// Charges `bytes` if there is room as things stand, and says nothing.
    #[inline]
    pub fn try_reserve(self, bytes: u64) -> Result<Reservation, Refusal> {
        process::lock().tenant.charge(self.index(), bytes)?;
        Ok(Reservation { card: self, bytes })
    }

    pub fn reserve_nothing(self) -> Reservation {
        Reservation { card: self, bytes: 0 }
    }

    /// For memory that is charged before the card gives it. NVML then says nothing of contexts.
    pub fn mark_unseen(self) {
        process::lock().tenant.mark_unseen(self.index());
    }

    #[cold]
    fn insist(self, bytes: u64, what: &str) -> Outcome<Reservation> {
        let attempt = || {
            process::lock().tenant.look_again(self.index());
            self.try_reserve(bytes)
        };
        let mut result = attempt().or_else(|_| {
            gauge::reclaim(self);
            self.try_reserve(bytes)
        });
        // Two processes that reach for the last room at once both step back. Pauses of different
        // lengths let one of them have it.
        for round in 1..=RETRIES {
            if result.as_ref().is_err_and(|refusal| refusal.may_pass(bytes)) {
                os::sleep_micros(round * (20 + os::pid() % 16 * 5));
                result = attempt();
            }
        }
        result.map_err(|refusal| {
            process::lock().tenant.explain(self.index(), what, bytes, refusal);
            CUDA_ERROR_OUT_OF_MEMORY
        })
    }
}

impl Reservation {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Records the bytes as held by `key`, until that is released or its `owner` is destroyed.
    #[inline]
    pub fn keep(self, kind: Kind, key: u64, owner: u64) {
        let bytes = self.bytes;
        self.settle(kind, key, owner, bytes);
    }

    /// The same, for something that turned out to take `bytes`. Whatever the key held before is
    /// given back: the driver would not hand out a key that was still in use.
    #[inline]
    pub fn settle(self, kind: Kind, key: u64, owner: u64, bytes: u64) {
        let Self { card, bytes: reserved } = *mem::ManuallyDrop::new(self);
        let process = &mut *process::lock();
        let old = process.holdings.of(kind).insert(key, Holding::new(card, bytes, owner));
        // One step for one card, so that no other process sees room that is not there.
        let (here, elsewhere) = (old.filter(|o| o.card == card), old.filter(|o| o.card != card));
        let given_back = reserved.saturating_add(here.map_or(0, |old| old.bytes));
        process.tenant.adjust(card.index(), bytes, given_back);
        elsewhere.inspect(|old| old.give_back(&mut process.tenant));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        process::lock().tenant.adjust(self.card.index(), 0, self.bytes);
    }
}
