//! Keeps one copy of each value.

use std::{borrow::Borrow, collections::HashSet, hash::Hash, sync::Arc};

/// Below this size a sweep would free too little to be worth its time.
const FIRST_SWEEP: usize = 1024;

/// Hands out shared copies, and in time forgets those that nobody holds.
#[derive(Debug)]
pub(super) struct Interner<T: ?Sized> {
    values: HashSet<Arc<T>>,
    next_sweep: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { values: HashSet::new(), next_sweep: FIRST_SWEEP }
    }
}

impl<T: ?Sized + Hash + Eq> Interner<T> {
    pub fn share(&mut self, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
        if let Some(shared) = self.values.get(value.borrow()) {
            return shared.clone();
        }
        if self.values.len() >= self.next_sweep {
            self.values.retain(|shared| Arc::strong_count(shared) > 1);
            self.next_sweep = FIRST_SWEEP.max(2 * self.values.len());
        }
        let shared = value.into();
        self.values.insert(shared.clone());
        shared
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_held_stays_shared_and_the_rest_does_not_pile_up() {
        let mut names = Interner::<str>::default();
        let held = names.share("held");
        for i in 0..10 * FIRST_SWEEP {
            names.share(i.to_string().as_str());
        }
        assert!(Arc::ptr_eq(&held, &names.share("held")));
        assert!(names.values.len() <= FIRST_SWEEP);
    }
}
