//! Sums by topology domain: the nodes that share one value of a label.

use std::collections::{BTreeMap, HashMap};

use super::{Index, Name, NodeFacts, peers::Tally};

/// A sum for each domain, under any number of topology keys.
#[derive(Debug, Default)]
pub(super) struct Domains<'a>(BTreeMap<&'a Name, HashMap<&'a Name, i64>>);

/// One domain that a node is in, with its sum.
pub(super) struct Domain<'a> {
    pub key: &'a Name,
    pub value: &'a Name,
    pub sum: i64,
}

impl<'a> Domains<'a> {
    /// Adds `weight` for each tallied pod to its node's domain. A node without the key has none.
    pub fn add(&mut self, index: &'a Index, key: &'a Name, pods: &Tally, weight: i64) {
        for (node, count) in index.tallied(pods) {
            if let Some(value) = node.labels.get(key) {
                *self.0.entry(key).or_default().entry(value).or_default() += count * weight;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The node's domains, one for each key that has any sum.
    pub fn around<'n>(&'n self, node: &'n NodeFacts) -> impl Iterator<Item = Domain<'n>> {
        self.0.iter().filter_map(|(key, sums)| {
            let value = node.labels.get(key)?;
            Some(Domain { key, value, sum: sums.get(value).copied().unwrap_or(0) })
        })
    }

    pub fn sum(&self, key: &Name, value: &Name) -> i64 {
        self.0.get(key).and_then(|sums| sums.get(value)).copied().unwrap_or(0)
    }
}
