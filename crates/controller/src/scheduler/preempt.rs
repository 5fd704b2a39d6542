//! Making room for a pod by evicting pods of a lower priority.
//!
//! Placement chooses the victims within the disruption budgets. They are then removed through the
//! Eviction API, so a budget holds even where what was known of it was out of date.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Instant,
};

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kerf_model::GrantId;
use kerf_placement::{Budget, Placement, Pod, Resident, constraints::LabelSelector};
use kube::ResourceExt;

use super::{PodRef, Scheduler, Write, pods::Home, quota::Charge, waiting::Stage};
use crate::watch::Key;

/// What decides whether anyone can be evicted.
#[derive(Default)]
pub struct Preemptions {
    /// How many bound pods have each priority.
    priorities: BTreeMap<i32, usize>,
    /// By namespace and name: whom each budget covers, and how many of them may go.
    budgets: HashMap<(String, String), (LabelSelector, u32)>,
    /// The victims that the budgets may not have counted yet.
    evicting: HashSet<GrantId>,
}

impl Preemptions {
    pub fn count(&mut self, priority: i32) {
        *self.priorities.entry(priority).or_default() += 1;
    }

    pub fn discount(&mut self, priority: i32) {
        match self.priorities.get_mut(&priority) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.priorities.remove(&priority)),
        }
    }

    fn anyone_below(&self, priority: i32) -> bool {
        self.priorities.range(..priority).next().is_some()
    }

    /// What is left of each budget once the evictions under way are counted.
    fn budgets(&mut self, homes: &HashMap<GrantId, Home>) -> Vec<Budget<'_>> {
        // The API server charges a budget before it starts the pod terminating.
        let unmoved = |id: &GrantId| {
            homes.get(id).map(|home| &home.resident).filter(|pod| !pod.footprint.terminating)
        };
        self.evicting.retain(|id| unmoved(id).is_some());
        let (known, evicting) = (&self.budgets, &self.evicting);
        let budgets = known.iter().map(|((namespace, _), (selector, allowed))| {
            let covers = move |pod: &Resident| covers(namespace, selector, pod);
            let victims = evicting.iter().filter_map(unmoved).filter(|pod| covers(pod));
            let allowed = victims.fold(*allowed, |left, _| left.saturating_sub(1));
            Budget { allowed, covers: Box::new(covers) }
        });
        // It refuses to evict a pod that has several budgets, whatever they allow.
        let has_several = move |pod: &Resident| {
            let its = known
                .iter()
                .filter(|((namespace, _), (selector, _))| covers(namespace, selector, pod));
            its.count() > 1
        };
        budgets.chain([Budget { allowed: 0, covers: Box::new(has_several) }]).collect()
    }
}

fn covers(namespace: &str, selector: &LabelSelector, pod: &Resident) -> bool {
    *pod.footprint.namespace == *namespace && selector.matches(&pod.footprint.labels)
}

impl Scheduler {
    pub(super) fn set_budget(&mut self, budget: &PodDisruptionBudget) {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        let allowed = budget.status.as_ref().and_then(|status| status.disruptions_allowed);
        let entry =
            (self.translator.selector(selector), allowed.unwrap_or(0).max(0).unsigned_abs());
        let key = (budget.namespace().unwrap_or_default(), budget.name_any());
        let before = self.preemptions.budgets.insert(key, entry.clone());
        self.line.stir_if(before.is_some_and(|before| before != entry));
    }

    pub(super) fn remove_budget(&mut self, key: Key) {
        self.line.stir_if(self.preemptions.budgets.remove(&(key.namespace, key.name)).is_some());
    }

    /// Evicts whoever must go for a pod that has no room, and holds the room for it. Returns whether
    /// the pod has left its group for that.
    pub(super) fn make_room(&mut self, pod: &Pod, now: Instant) -> bool {
        let Some(wait) = self.waits.get(&pod.id) else { return false };
        let (held, preemptor) = (wait.held.clone(), wait.pod_ref());
        let hopeful = self.preemptions.anyone_below(pod.shape.priority) || held.is_some();
        if !(pod.shape.preempts && hopeful) {
            return false;
        }
        self.line.searched(self.nodes.count(), now);
        let found = self.cluster.preempt(pod, &self.preemptions.budgets(&self.homes));
        let found = found.filter(|found| self.quota_will_allow(pod, &found.placement));
        let Some(found) = found else {
            self.release_room(&pod.id);
            return false;
        };
        if found.victims.is_empty() && held.as_ref() == Some(&found.placement) {
            return false;
        }
        self.cluster.nominate(pod, &found);
        self.epoch += 1;
        self.preemptions.evicting.extend(found.victims.iter().map(|victim| victim.id.clone()));
        self.follow_ups.extend(found.victims.into_iter().map(|victim| Write::Evict {
            victim: PodRef { id: victim.id, path: victim.name },
            preemptor: preemptor.clone(),
            node: found.placement.node.clone(),
        }));
        if let Some(wait) = self.waits.get_mut(&pod.id) {
            wait.held = Some(found.placement);
        }
        if held.is_none() {
            self.advance(&pod.id, Stage::Due);
        }
        held.is_none()
    }

    /// Whether the quota will still allow the pod once its namespace's other preemptors are placed.
    fn quota_will_allow(&self, pod: &Pod, placement: &Placement) -> bool {
        let namespace = &pod.shape.constraints.footprint.namespace;
        if !self.quotas.limits(namespace) {
            return true;
        }
        let others = (self.waits.values())
            .filter_map(|wait| Some((&wait.pod, wait.held.as_ref()?)))
            .filter(|(other, _)| other.id != pod.id)
            .filter(|(other, _)| other.shape.constraints.footprint.namespace == *namespace);
        let all = others.chain([(pod, placement)]);
        let cards = all.flat_map(|(pod, placement)| pod.resident(placement).cards).collect();
        self.quotas.admit(namespace, Charge::of(&cards), Charge::default()).is_ok()
    }

    /// Gives up the room held on that node. A preemptor that has found other room meanwhile keeps it.
    pub(super) fn eviction_failed(
        &mut self,
        victim: &PodRef,
        preemptor: &GrantId,
        node: &str,
        error: &str,
        now: Instant,
    ) {
        self.line.stir_if(self.preemptions.evicting.remove(&victim.id));
        let held = self.waits.get(preemptor).and_then(|wait| wait.held.as_ref());
        if held.is_some_and(|held| *held.node == *node) {
            let why = format!("evicting {} to make room failed: {error}", victim.path);
            self.retreat(preemptor, &why, now);
        }
    }

    pub(super) fn release_room(&mut self, id: &GrantId) {
        if self.waits.get_mut(id).is_some_and(|wait| wait.held.take().is_some()) {
            self.cluster.release(id);
        }
    }
}
