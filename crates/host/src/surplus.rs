//! Memory that a tenant got past the limiter's hooks.

use kerf_model::Bytes;

/// Follows how far NVML's figure for one tenant on one card exceeds the tenant's own.
///
/// The two are never read at the same moment, and a false surplus would refuse an allocation that
/// fits. So a surplus counts only once several samples in a row have shown it, and is forgiven as
/// soon as one does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surplus {
    recent: [Bytes; 3],
}

impl Surplus {
    /// Takes in a sample and gives the surplus to publish. `seen` is what NVML shows for the
    /// processes known to be the tenant's, so those that cannot be told only lower the surplus.
    /// `before` and `after` are what its usage file said on either side of asking NVML.
    pub fn observe(&mut self, seen: Bytes, before: Bytes, after: Bytes) -> Bytes {
        self.recent.rotate_left(1);
        self.recent[0] = seen.saturating_sub(before.max(after));
        self.recent.into_iter().min().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(samples: &[(u64, u64, u64)]) -> Vec<u64> {
        let mut surplus = Surplus::default();
        let observe = |&(seen, before, after): &(u64, u64, u64)| {
            surplus.observe(Bytes::new(seen), Bytes::new(before), Bytes::new(after)).get()
        };
        samples.iter().map(observe).collect()
    }

    #[test]
    fn a_lasting_surplus_counts_from_its_third_sample_and_is_forgiven_at_once() {
        assert_eq!(published(&[(9, 4, 4), (9, 4, 4), (9, 4, 4), (4, 4, 4)]), [0, 0, 5, 0]);
    }

    #[test]
    fn allocating_or_freeing_during_every_sample_is_no_surplus() {
        assert_eq!(published(&[(9, 1, 9), (9, 9, 1), (9, 1, 9), (9, 9, 1)]), [0; 4]);
    }

    #[test]
    fn an_allocation_that_came_and_went_within_one_sample_is_no_surplus() {
        assert_eq!(published(&[(1, 1, 1), (9, 1, 1), (9, 1, 1), (1, 1, 1)]), [0; 4]);
    }

    #[test]
    fn processes_that_nvml_cannot_name_give_no_surplus() {
        assert_eq!(published(&[(0, 4, 4); 4]), [0; 4]);
    }
}
