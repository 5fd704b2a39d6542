//! Random choices that can be nested inside one `json!`.

use std::{cell::RefCell, ops::RangeInclusive};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub struct Dice(RefCell<Xoshiro256PlusPlus>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed).into())
    }

    pub fn roll(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().random_range(range)
    }

    pub fn chance(&self, percent: usize) -> bool {
        self.roll(1..=100) <= percent
    }

    /// The value, or else what JSON writes as `null` and the API server reads as left out.
    pub fn maybe<T>(&self, percent: usize, value: T) -> Option<T> {
        self.chance(percent).then_some(value)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.roll(0..=choices.len() - 1)].clone()
    }

    /// Some of the choices, none twice.
    pub fn distinct<T: Clone>(&self, count: RangeInclusive<usize>, choices: &[T]) -> Vec<T> {
        let mut left = choices.to_vec();
        self.several(count, || left.swap_remove(self.roll(0..=left.len() - 1)))
    }

    pub fn several<T>(&self, count: RangeInclusive<usize>, make: impl FnMut() -> T) -> Vec<T> {
        std::iter::repeat_with(make).take(self.roll(count)).collect()
    }
}
