//! Affinity and anti-affinity between pods.

use super::{
    Footprint, Index, LabelSelector, Labels, Name, NodeFacts, Refusal,
    domains::Domains,
    filter::{Site, Verdict},
    peers::Tally,
};

/// How a pod feels about the pods that a term selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pull {
    /// It must share a domain with one.
    Requires,
    /// It must share a domain with none.
    Forbids,
    /// Each one in the domain adds this to the score; below zero for anti-affinity.
    Prefers(i32),
}

/// One term of a pod's affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// What the term demands.
    pub pull: Pull,
    /// The pods that it selects.
    pub selector: LabelSelector,
    /// The namespaces that it looks in, by name.
    pub namespaces: Vec<Name>,
    /// Further namespaces, by label.
    pub namespace_selector: Option<LabelSelector>,
    /// The node label whose values are the domains.
    pub topology_key: Name,
}

impl PodTerm {
    fn looks_in(&self, index: &Index, namespace: &Name) -> bool {
        self.namespaces.contains(namespace)
            || self.namespace_selector.as_ref().is_some_and(|selector| {
                selector.matches(index.namespace_labels(namespace).unwrap_or(&Labels::default()))
            })
    }

    fn selects(&self, index: &Index, pod: &Footprint) -> bool {
        self.selector.matches(&pod.labels) && self.looks_in(index, &pod.namespace)
    }
}

/// Where the pods are that every one of these terms selects.
fn selected_by<'a>(index: &'a Index, terms: &[&PodTerm]) -> Vec<&'a Tally> {
    let Some((first, rest)) = terms.split_first() else { return Vec::new() };
    (index.peers.namespaces())
        .filter(|namespace| terms.iter().all(|term| term.looks_in(index, namespace)))
        .flat_map(|namespace| index.peers.matching(namespace, &first.selector))
        .filter(|(pod, _)| rest.iter().all(|term| term.selector.matches(&pod.labels)))
        .map(|(_, tally)| tally)
        .collect()
}

/// One pod's affinity and anti-affinity, and others' to it, summed by domain.
#[derive(Debug)]
pub(super) struct Affinity<'a> {
    index: &'a Index,
    pod: &'a Footprint,
    required: Vec<&'a PodTerm>,
    /// The pods that meet all the required terms at once, which is how Kubernetes reads several.
    partners: Domains<'a>,
    /// How many of those are in any domain.
    partner_count: i64,
    /// Each forbidding term of this pod, and the pods that it selects.
    shunned: Vec<(&'a PodTerm, Domains<'a>)>,
    /// Other pods' terms that forbid this one.
    shunning: Domains<'a>,
    leaning: Domains<'a>,
}

impl<'a> Affinity<'a> {
    pub fn new(index: &'a Index, pod: &'a Footprint) -> Self {
        let mut this = Self {
            index,
            pod,
            required: Vec::new(),
            partners: Domains::default(),
            partner_count: 0,
            shunned: Vec::new(),
            shunning: Domains::default(),
            leaning: Domains::default(),
        };
        for term in &pod.terms {
            this.count_own(term);
        }
        this.count_partners();
        for (term, holders) in index.peers.terms_near(&pod.labels) {
            if term.selects(index, pod) {
                this.count_foreign(term, holders);
            }
        }
        this
    }

    fn count_own(&mut self, term: &'a PodTerm) {
        let index = self.index;
        let add = |domains: &mut Domains<'a>, weight: i32| {
            for pods in selected_by(index, &[term]) {
                domains.add(index, &term.topology_key, pods, weight.into());
            }
        };
        match term.pull {
            Pull::Requires => self.required.push(term),
            Pull::Forbids => {
                let mut domains = Domains::default();
                add(&mut domains, 1);
                self.shunned.push((term, domains));
            }
            Pull::Prefers(weight) => add(&mut self.leaning, weight),
        }
    }

    fn count_partners(&mut self) {
        let mut keys: Vec<&Name> = self.required.iter().map(|term| &term.topology_key).collect();
        keys.sort();
        keys.dedup();
        for pods in selected_by(self.index, &self.required) {
            for key in &keys {
                self.partners.add(self.index, key, pods, 1);
            }
            self.partner_count += (self.index.tallied(pods))
                .filter(|(node, _)| keys.iter().any(|key| node.labels.get(key).is_some()))
                .map(|(_, count)| count)
                .sum::<i64>();
        }
    }

    fn count_foreign(&mut self, term: &'a PodTerm, holders: &Tally) {
        let (domains, weight) = match term.pull {
            Pull::Forbids => (&mut self.shunning, 1),
            // It binds only its own pod, and draws others as the weakest preference would.
            Pull::Requires => (&mut self.leaning, 1),
            Pull::Prefers(weight) => (&mut self.leaning, weight),
        };
        domains.add(self.index, &term.topology_key, holders, weight.into());
    }

    /// The topology keys that a node must have.
    pub fn keys(&self) -> impl Iterator<Item = &Name> {
        self.required.iter().map(|term| &term.topology_key)
    }

    pub fn finds_partners(&self, site: &Site) -> Verdict {
        if self.required.is_empty() {
            return Ok(());
        }
        let is_partner = |pod: &Footprint| self.required.iter().all(|t| t.selects(self.index, pod));
        let gone = site.victims_where(is_partner);
        // Otherwise a set of pods that want each other could never start.
        if self.partner_count == gone && is_partner(self.pod) {
            return Ok(());
        }
        for term in &self.required {
            let key = &term.topology_key;
            if let Some(value) = site.node.labels.get(key)
                && self.partners.sum(key, value) <= gone
            {
                let (selector, key, value) = (term.selector.clone(), key.clone(), value.clone());
                return Err(Refusal::PodAffinity { selector, key, value });
            }
        }
        Ok(())
    }

    pub fn avoids_the_shunned(&self, site: &Site) -> Verdict {
        for (term, domains) in &self.shunned {
            let gone = site.victims_where(|victim| term.selects(self.index, victim));
            if let Some(domain) = domains.around(site.node).find(|domain| domain.sum > gone) {
                return Err(Refusal::PodAntiAffinity {
                    selector: term.selector.clone(),
                    key: domain.key.clone(),
                    value: domain.value.clone(),
                    pods: domain.sum - gone,
                });
            }
        }
        Ok(())
    }

    pub fn is_not_shunned(&self, site: &Site) -> Verdict {
        for domain in self.shunning.around(site.node) {
            let gone = (site.victims.iter().flat_map(|victim| &victim.terms))
                .filter(|term| term.pull == Pull::Forbids && term.topology_key == *domain.key)
                .map(|term| i64::from(term.selects(self.index, self.pod)))
                .sum();
            if domain.sum > gone {
                return Err(Refusal::Shunned {
                    key: domain.key.clone(),
                    value: domain.value.clone(),
                });
            }
        }
        Ok(())
    }

    pub fn has_preferences(&self) -> bool {
        !self.leaning.is_empty()
    }

    /// The weights of every preference that placing the pod here would meet.
    pub fn attraction(&self, node: &NodeFacts) -> i64 {
        self.leaning.around(node).map(|domain| domain.sum).sum()
    }
}
