//! A hash map from addresses and handles, which cannot panic and takes nothing from `malloc`.

use core::mem;

use crate::os::{Pages, Zeroable};

const FIRST_CAPACITY: usize = 64;

/// Linear probing, at most half full. Removal closes the gap, so no churn slows it down.
pub struct Map<V> {
    buckets: Pages<Bucket<V>>,
    length: usize,
}

#[derive(Clone, Copy)]
struct Bucket<V> {
    /// The key's complement. So 0, which marks a free bucket, rules out only the key `u64::MAX`.
    tag: u64,
    value: V,
}

// SAFETY: both fields are.
unsafe impl<V: Zeroable> Zeroable for Bucket<V> {}

impl<V: Copy + Zeroable> Map<V> {
    pub const fn new() -> Self {
        Self { buckets: Pages::empty(), length: 0 }
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<V> {
        self.buckets.get(self.probe(!key)).filter(|bucket| bucket.tag != 0).map(|b| b.value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let index = self.probe(!key);
        self.buckets.get_mut(index).filter(|bucket| bucket.tag != 0).map(|b| &mut b.value)
    }

    /// Returns the value that the key had. If the machine is out of memory, the entry is lost.
    #[inline]
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        if self.length * 2 >= self.buckets.len() {
            self.grow()?;
        }
        let index = self.probe(!key);
        let bucket = self.buckets.get_mut(index).filter(|_| key != u64::MAX)?;
        let old = mem::replace(bucket, Bucket { tag: !key, value });
        self.length += usize::from(old.tag == 0);
        (old.tag != 0).then_some(old.value)
    }

    #[inline]
    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.remove_at(self.probe(!key))
    }

    /// Removes the entries for which `remove` says so. It may be asked twice about one that stays.
    pub fn remove_where(&mut self, mut remove: impl FnMut(u64, V) -> bool) {
        let mut index = 0;
        while let Some(&bucket) = self.buckets.get(index) {
            if bucket.tag != 0 && remove(!bucket.tag, bucket.value) {
                self.remove_at(index);
            } else {
                index += 1;
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, V)> {
        self.buckets.iter().filter(|bucket| bucket.tag != 0).map(|b| (!b.tag, b.value))
    }

    /// The bucket that holds the tag, or else the free one where it would go.
    #[inline]
    fn probe(&self, tag: u64) -> usize {
        let mut index = self.home(tag);
        while self.buckets.get(index).is_some_and(|bucket| bucket.tag != tag && bucket.tag != 0) {
            index = (index + 1) & self.mask();
        }
        index
    }

    #[inline]
    fn remove_at(&mut self, mut gap: usize) -> Option<V> {
        let removed = self.buckets.get(gap).filter(|bucket| bucket.tag != 0)?.value;
        let mask = self.mask();
        let mut index = (gap + 1) & mask;
        while let Some(&next) = self.buckets.get(index).filter(|bucket| bucket.tag != 0) {
            // An entry may move back, but not to before its home.
            if index.wrapping_sub(self.home(next.tag)) & mask >= index.wrapping_sub(gap) & mask {
                *self.buckets.get_mut(gap)? = next;
                gap = index;
            }
            index = (index + 1) & mask;
        }
        self.buckets.get_mut(gap)?.tag = 0;
        self.length -= 1;
        Some(removed)
    }

    /// Addresses come in even steps, which one multiplication leaves in clumps.
    #[inline]
    fn home(&self, tag: u64) -> usize {
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = tag.wrapping_mul(GOLDEN);
        ((mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> 32) as usize & self.mask()
    }

    #[inline]
    fn mask(&self) -> usize {
        self.buckets.len().saturating_sub(1)
    }

    #[cold]
    fn grow(&mut self) -> Option<()> {
        let larger = Pages::zeroed(FIRST_CAPACITY.max(self.buckets.len() * 2)).ok()?;
        let old = mem::replace(&mut self.buckets, larger);
        for bucket in old.iter().filter(|bucket| bucket.tag != 0) {
            let index = self.probe(bucket.tag);
            *self.buckets.get_mut(index)? = *bucket;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    // SAFETY: zero is a number.
    unsafe impl Zeroable for u64 {}

    #[test]
    fn it_agrees_with_the_standard_map_through_growth_and_churn() {
        let (mut map, mut model) = (Map::<u64>::new(), BTreeMap::new());
        let mut random = 1_u64;
        for step in 0..50_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = (random >> 54) << 21;
            match (random >> 32) % 1000 {
                0 => {
                    map.remove_where(|_, value| value % 3 == 0);
                    model.retain(|_, value| *value % 3 != 0);
                }
                1..400 => assert_eq!(map.remove(key), model.remove(&key)),
                400..500 => assert_eq!(map.get(key), model.get(&key).copied()),
                _ => assert_eq!(map.insert(key, step), model.insert(key, step)),
            }
            assert_eq!(map.length, model.len());
        }
        assert_eq!(map.iter().collect::<BTreeMap<_, _>>(), model);
    }

    #[test]
    fn the_one_key_that_cannot_be_stored_is_never_found() {
        let mut map = Map::<u64>::new();
        map.insert(u64::MAX, 1);
        assert_eq!((map.length, map.get(u64::MAX), map.remove(u64::MAX)), (0, None, None));
    }
}
