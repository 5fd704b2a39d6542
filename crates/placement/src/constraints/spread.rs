//! Topology spread constraints.

use std::collections::HashMap;

use super::{
    Constraints, Index, LabelSelector, Labels, Name, NodeFacts, Refusal,
    filter::{Site, Verdict},
};

/// Keeps some pods of the namespace even across the values of a node label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// The pods to count.
    pub selector: LabelSelector,
    /// The node label whose values are the domains.
    pub topology_key: Name,
    /// How many more pods a domain may have than the emptiest.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest is taken to have no pods.
    pub min_domains: u32,
    /// Whether it is a rule, and not only a preference.
    pub required: bool,
    /// Whether to leave out nodes that the pod's selector and node affinity reject.
    pub honours_affinity: bool,
    /// Whether to leave out nodes whose taints the pod does not tolerate.
    pub honours_taints: bool,
}

impl Spread {
    /// Kubernetes counts nothing for an empty selector, though the new pod itself matches it.
    fn counts(&self, labels: &Labels, terminating: bool) -> bool {
        !terminating && !self.selector.requirements().is_empty() && self.selector.matches(labels)
    }
}

/// One constraint, with the pods counted in each of its domains.
#[derive(Debug)]
pub(super) struct Census<'a> {
    pod: &'a Constraints,
    pub rule: &'a Spread,
    counts: HashMap<&'a Name, i64>,
    fewest: i64,
}

impl<'a> Census<'a> {
    pub fn new(index: &'a Index, pod: &'a Constraints, rule: &'a Spread) -> Self {
        let mut this = Self { pod, rule, counts: HashMap::new(), fewest: 0 };
        this.counts = index.nodes().filter_map(|node| Some((this.domain(node)?, 0))).collect();
        for (peer, tally) in index.peers.matching(&pod.footprint.namespace, &rule.selector) {
            if rule.counts(&peer.labels, peer.terminating) {
                for (node, count) in index.tallied(tally) {
                    if let Some(domain) = this.domain(node) {
                        *this.counts.entry(domain).or_default() += count;
                    }
                }
            }
        }
        if this.counts.len() >= rule.min_domains as usize {
            this.fewest = this.counts.values().copied().min().unwrap_or(0);
        }
        this
    }

    /// The domain that a node's pods count towards, if they count.
    fn domain<'n>(&self, node: &'n NodeFacts) -> Option<&'n Name> {
        let Self { pod, rule, .. } = self;
        let mut siblings = pod.spread.iter().filter(|other| other.required == rule.required);
        let barred = || node.taints.iter().any(|taint| taint.bars(&pod.tolerations));
        let left_out = siblings.any(|other| node.labels.get(&other.topology_key).is_none())
            || rule.honours_affinity && !pod.selects(node)
            || rule.honours_taints && barred();
        node.labels.get(&rule.topology_key).filter(|_| !left_out)
    }

    /// The pods counted in a domain.
    pub fn pods_in(&self, domain: &Name) -> i64 {
        self.counts.get(domain).copied().unwrap_or(0)
    }

    pub fn stays_even(&self, site: &Site) -> Verdict {
        let Self { pod: Constraints { footprint: pod, .. }, rule, .. } = self;
        let Some(value) = site.node.labels.get(&rule.topology_key) else { return Ok(()) };
        let gone = site.victims_where(|victim| {
            victim.namespace == pod.namespace
                && rule.counts(&victim.labels, victim.terminating)
                && self.domain(site.node).is_some()
        });
        let pods = self.pods_in(value) - gone + i64::from(rule.selector.matches(&pod.labels));
        if pods - self.fewest <= rule.max_skew.into() {
            return Ok(());
        }
        Err(Refusal::Skew {
            key: rule.topology_key.clone(),
            value: value.clone(),
            pods,
            fewest: self.fewest,
            max_skew: rule.max_skew,
            missing_domains: (rule.min_domains as usize).saturating_sub(self.counts.len()),
        })
    }
}
