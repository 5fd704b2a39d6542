//! What a context takes, learnt from the gap between a tenant's own figure and NVML's.

use std::collections::BTreeMap;

use kerf_ledger::usage::{LEAST_CONTEXT, Tally};
use kerf_model::{Bytes, CardId};

use crate::{Survey, Tenant, TenantError};

/// The two figures are never read at the same moment, so both must stand still for this many samples.
const STEADY: u32 = 3;

/// Replaces the limiter's estimate of a context, once for each of a tenant's cards.
///
/// It rests on the tenant's word, so it is never carried over to another tenant. And it only lowers
/// the estimate: what contexts take beyond that is [surplus](crate::Surplus).
#[derive(Debug, Default)]
pub struct Calibration {
    cards: BTreeMap<CardId, Streak>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Reading {
    said: Tally,
    /// What NVML shows for the processes known to be the tenant's, and how many those are.
    seen: Bytes,
    processes: usize,
}

#[derive(Debug, Default)]
struct Streak {
    reading: Reading,
    length: u32,
}

impl Calibration {
    /// Takes in a sample, and writes what it has learnt to the tenant's limits. `is_its` says
    /// whether a process that NVML lists is the tenant's.
    pub fn observe(
        &mut self,
        tenant: &Tenant,
        survey: &Survey,
        mut is_its: impl FnMut(u32) -> bool,
    ) -> Result<(), TenantError> {
        for (card, said) in tenant.unpriced()? {
            let listed = survey.card(&card).into_iter().flat_map(|state| &state.processes);
            let held: Vec<_> = listed.filter(|p| is_its(p.pid)).map(|p| p.memory).collect();
            let reading = Reading { said, processes: held.len(), seen: held.into_iter().sum() };
            if let Some(context) = self.cards.entry(card.clone()).or_default().observe(reading) {
                tenant.set_context(&card, context)?;
            }
        }
        Ok(())
    }
}

impl Streak {
    fn observe(&mut self, reading: Reading) -> Option<Bytes> {
        let length = if reading == self.reading { self.length.saturating_add(1) } else { 1 };
        *self = Self { reading, length };
        reading.context().filter(|_| length >= STEADY)
    }
}

impl Reading {
    /// `None` if anything but the contexts' price could explain the gap.
    fn context(self) -> Option<Bytes> {
        let Self { said, seen, processes } = self;
        let too_much = said.bytes.saturating_sub(seen.get()).checked_div(said.contexts)?;
        let context = said.price.checked_sub(too_much).filter(|&bytes| bytes >= LEAST_CONTEXT)?;
        (!said.unseen && said.processes == processes).then_some(Bytes::new(context))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Two processes, each with a context that is estimated at 432Mi.
    fn reading(allocated: u64, seen: u64) -> Reading {
        let (bytes, price) = ((2 * 432 + allocated) * MIB, 432 * MIB);
        let said = Tally { bytes, processes: 2, contexts: 2, price, unseen: false };
        Reading { said, seen: Bytes::new(seen * MIB), processes: 2 }
    }

    fn learnt(readings: &[Reading]) -> Option<u64> {
        let mut streak = Streak::default();
        readings.iter().find_map(|&reading| streak.observe(reading)).map(|bytes| bytes.get() / MIB)
    }

    #[test]
    fn a_steady_gap_is_shared_among_the_contexts_at_its_third_sample() {
        assert_eq!(learnt(&[reading(1000, 1600); 2]), None);
        assert_eq!(learnt(&[reading(1000, 1600); 3]), Some(300));
    }

    #[test]
    fn an_allocation_that_is_under_way_teaches_nothing() {
        let [early, late] = [reading(1000, 1500), reading(1000, 1600)];
        assert_eq!(learnt(&[early, early, late, late, late]), Some(300));
    }

    #[test]
    fn memory_beyond_the_estimate_is_left_to_the_surplus() {
        assert_eq!(learnt(&[reading(0, 5000); 3]), Some(432));
    }

    #[test]
    fn a_gap_that_has_another_cause_teaches_nothing() {
        let plain = reading(100, 600);
        let managed = Reading { said: Tally { unseen: true, ..plain.said }, ..plain };
        let unnamed = Reading { processes: 1, ..reading(0, 300) };
        for reading in [managed, unnamed, reading(0, 0), reading(9000, 600), Reading::default()] {
            assert_eq!(learnt(&[reading; 3]), None, "{reading:?}");
        }
    }
}
