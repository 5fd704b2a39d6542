//! Finds pods by their labels, and affinity terms by the pods that they select.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    hash::{DefaultHasher, Hash, Hasher},
};

use super::{Footprint, LabelSelector, Labels, Name, NodeId, PodTerm};

/// How many of something each node has.
pub(super) type Tally = BTreeMap<NodeId, u32>;

/// Things filed under a heading, each with the nodes that have it. Equal things are one entry, so
/// a search visits a Deployment once however many replicas it has.
#[derive(Clone, Debug)]
pub(super) struct Filed<H, T>(HashMap<H, HashMap<T, Tally>>);

impl<H, T> Default for Filed<H, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<H: Hash + Eq, T: Hash + Eq> Filed<H, T> {
    pub(super) fn add(&mut self, heading: H, thing: T, node: NodeId) {
        *self.0.entry(heading).or_default().entry(thing).or_default().entry(node).or_default() += 1;
    }

    pub(super) fn remove(&mut self, heading: H, thing: T, node: NodeId) {
        let Entry::Occupied(mut things) = self.0.entry(heading) else { return };
        let Entry::Occupied(mut tally) = things.get_mut().entry(thing) else { return };
        match tally.get_mut().get_mut(&node) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = tally.get_mut().remove(&node),
        }
        if tally.get().is_empty() {
            tally.remove();
        }
        if things.get().is_empty() {
            things.remove();
        }
    }

    pub(super) fn under(&self, heading: &H) -> impl Iterator<Item = (&T, &Tally)> + use<'_, H, T> {
        self.0.get(heading).into_iter().flatten()
    }
}

/// What a selector can tell about a pod of a given namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    pub labels: Labels,
    pub terminating: bool,
    /// The [`signature`] of each label. Pods of Jobs and StatefulSets all differ, and this lets a
    /// search pass over most of them without following a pointer.
    signatures: u64,
}

/// The placed pods, as other pods' affinity and spread see them.
#[derive(Clone, Debug, Default)]
pub(super) struct Peers {
    /// By namespace.
    pods: Filed<Name, Likeness>,
    /// By a label that each term requires, so that a pod meets only the terms that may select it.
    terms: Filed<Option<(Name, Name)>, PodTerm>,
}

impl Peers {
    pub fn add(&mut self, node: NodeId, pod: &Footprint) {
        self.pods.add(pod.namespace.clone(), likeness(pod), node);
        for term in &pod.terms {
            self.terms.add(term.selector.anchor(), term.clone(), node);
        }
    }

    pub fn remove(&mut self, node: NodeId, pod: &Footprint) {
        self.pods.remove(pod.namespace.clone(), likeness(pod), node);
        for term in &pod.terms {
            self.terms.remove(term.selector.anchor(), term.clone(), node);
        }
    }

    /// The namespaces that have pods.
    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.pods.0.keys()
    }

    /// A namespace's pods that match a selector.
    pub fn matching<'a>(
        &'a self,
        namespace: &'a Name,
        selector: &LabelSelector,
    ) -> impl Iterator<Item = (&'a Likeness, &'a Tally)> {
        let wanted = selector.anchor().as_ref().map_or(0, signature);
        (self.pods.under(namespace))
            .filter(move |(pod, _)| pod.signatures & wanted == wanted)
            .filter(|(pod, _)| selector.matches(&pod.labels))
    }

    /// Placed pods' terms, among them all that select a pod with these labels.
    pub fn terms_near<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a PodTerm, &'a Tally)> {
        let anchors = labels.iter().cloned().map(Some).chain([None]);
        anchors.flat_map(|anchor| self.terms.under(&anchor))
    }
}

fn likeness(pod: &Footprint) -> Likeness {
    let signatures = pod.labels.iter().map(signature).fold(0, |all, one| all | one);
    Likeness { labels: pod.labels.clone(), terminating: pod.terminating, signatures }
}

/// A label's three bits in a Bloom filter of one word.
fn signature(label: &(Name, Name)) -> u64 {
    let mut hasher = DefaultHasher::new();
    label.hash(&mut hasher);
    hasher.finish().to_le_bytes()[..3].iter().fold(0, |bits, byte| bits | 1 << (byte % 64))
}
