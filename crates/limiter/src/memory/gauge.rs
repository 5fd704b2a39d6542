//! Memory that the driver manages: pools, and what graphs allocate.
//!
//! It grows in chunks, keeps what is freed, and shrinks when it likes. So it is charged at what the
//! driver says that it has reserved, and read again after every call that can change that.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kerf_cuda::driver::*;

use super::holdings::NO_OWNER;
use super::{Card, Kind, MIB, Reservation};
use crate::driver::{Call, Outcome, calls, query};
use crate::os::{Guard, Mutex};
use crate::process;

/// The step in which the driver grows it.
pub(super) const CHUNK: u64 = 32 * MIB;

/// No handle has this bit.
const GRAPHS: u64 = 1 << 63;

/// Held from reading a gauge to recording it, so that an old reading never replaces a newer one and
/// a pool is never read while it is destroyed. Taken before the process's lock.
static READING: Mutex<()> = Mutex::new(());

/// Lets programs with no pool memory synchronise at no cost.
static ANY_CHARGED: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(super) struct Gauge {
    key: u64,
    pub card: Card,
}

impl Gauge {
    /// # Safety
    ///
    /// The pool is alive, and is [forgotten](lock_out_readers) when it is destroyed.
    pub unsafe fn pool(pool: CUmemoryPool, card: Card) -> Self {
        Self { key: pool as u64, card }
    }

    pub fn graphs(card: Card) -> Self {
        Self { key: GRAPHS | card.index() as u64, card }
    }

    pub fn reserved(self) -> Option<u64> {
        self.ask(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT)
    }

    /// What is reserved and not in use.
    pub fn idle(self) -> Option<u64> {
        let used =
            self.ask(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT)?;
        Some(self.reserved()?.saturating_sub(used))
    }

    /// Replaces a reservation with the truth. Returns by how much the charge grew.
    pub fn read(self, reservation: Reservation) -> u64 {
        self.read_locked(reservation, &READING.lock())
    }

    /// Has the driver give back what is not in use.
    pub fn trim(self) {
        // SAFETY: the pool is alive.
        let _ = query::beside_captures(|| unsafe {
            match self.key & GRAPHS {
                0 => calls::cuMemPoolTrimTo(self.key as CUmemoryPool, 0),
                _ => calls::cuDeviceGraphMemTrim(self.card.device()),
            }
        });
    }

    fn read_locked(self, reservation: Reservation, _: &Guard<'_, ()>) -> u64 {
        let old = Kind::Gauge.holding(self.key).map_or(0, |holding| holding.bytes);
        let new = self.reserved().unwrap_or(old);
        reservation.settle(Kind::Gauge, self.key, NO_OWNER, new);
        if new > 0 {
            ANY_CHARGED.store(true, Relaxed);
        }
        new.saturating_sub(old)
    }

    fn ask(self, of_pool: u32, of_graphs: u32) -> Option<u64> {
        let (pool, device) = (self.key as CUmemoryPool, self.card.device());
        // SAFETY: the pool is alive, and these attributes have 64 bits.
        let ask = |value: *mut u64| unsafe {
            match self.key & GRAPHS {
                0 => calls::cuMemPoolGetAttribute(pool, of_pool, value.cast()),
                _ => calls::cuDeviceGetGraphMemAttribute(device, of_graphs, value.cast()),
            }
        };
        query::beside_captures(|| query::answer(ask))
    }
}

/// Serves a call after which a gauge may have fallen.
#[inline]
pub fn after(call: impl Call) -> Outcome {
    call().inspect(|()| read_all())
}

#[inline]
pub(super) fn read_all() {
    // This only lowers charges, so it is not worth waiting for.
    if ANY_CHARGED.load(Relaxed)
        && let Some(reading) = READING.try_lock()
    {
        read_charged(&reading, |_| {});
    }
}

/// Frees what this process's pools and graphs keep idle on a card, as the driver would before it ran
/// out of memory.
pub(super) fn reclaim(card: Card) {
    read_charged(&READING.lock(), |gauge| {
        if gauge.card == card {
            gauge.trim();
        }
    });
}

fn read_charged(reading: &Guard<'_, ()>, first: impl Fn(Gauge)) {
    ANY_CHARGED.store(false, Relaxed);
    let mut last = None;
    while let Some(gauge) = next_charged(last) {
        first(gauge);
        gauge.read_locked(gauge.card.reserve_nothing(), reading);
        last = Some(gauge.key);
    }
}

fn next_charged(after: Option<u64>) -> Option<Gauge> {
    let mut process = process::lock();
    let gauges = process.holdings.of(Kind::Gauge).iter();
    let later = gauges.filter(|&(key, holding)| holding.bytes > 0 && Some(key) > after);
    later.min_by_key(|&(key, _)| key).map(|(key, holding)| Gauge { key, card: holding.card })
}

/// To be held from before a pool is destroyed until its holding is removed.
pub(super) fn lock_out_readers() -> Guard<'static, ()> {
    READING.lock()
}

pub(super) unsafe fn after_fork() {
    // SAFETY: any thread that held the lock is gone.
    drop(unsafe { READING.adopt() });
}
