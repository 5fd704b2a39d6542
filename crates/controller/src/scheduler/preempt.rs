//! Making room for a pod by evicting pods of a lower priority.
//!
//! Placement chooses the victims within the disruption budgets. They are then removed through the
//! Eviction API, so a budget holds even where what was known of it was out of date.

use std::{
    collections::{BTreeMap, HashMap},
    time::Instant,
};

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kerf_model::GrantId;
use kerf_placement::{Budget, Pod, Resident, constraints::LabelSelector};
use kube::ResourceExt;

use super::{PodRef, Scheduler, Write, waiting::Stage};
use crate::watch::Key;

/// What decides whether anyone can be evicted.
#[derive(Default)]
pub struct Preemptions {
    /// How many bound pods have each priority.
    priorities: BTreeMap<i32, usize>,
    /// By namespace and name: whom each budget covers, and how many of them may go.
    budgets: HashMap<(String, String), (LabelSelector, u32)>,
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

    fn budgets(&self) -> Vec<Budget<'_>> {
        let budgets = self.budgets.iter().map(|((namespace, _), (selector, allowed))| {
            let covers = move |pod: &Resident| {
                *pod.footprint.namespace == **namespace && selector.matches(&pod.footprint.labels)
            };
            Budget { allowed: *allowed, covers: Box::new(covers) }
        });
        budgets.collect()
    }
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
        let found = self.cluster.preempt(pod, &self.preemptions.budgets());
        let found = found.filter(|found| self.within_quota(pod, &found.placement).is_ok());
        let Some(found) = found else {
            self.release_room(&pod.id);
            return false;
        };
        if found.victims.is_empty() && held.as_ref() == Some(&found.placement) {
            return false;
        }
        self.cluster.nominate(pod, &found);
        self.epoch += 1;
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

    pub(super) fn release_room(&mut self, id: &GrantId) {
        if self.waits.get_mut(id).is_some_and(|wait| wait.held.take().is_some()) {
            self.cluster.release(id);
        }
    }
}
