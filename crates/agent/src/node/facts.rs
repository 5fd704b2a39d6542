//! All that the agent has been told, and what follows from it. Nothing here does I/O.

use std::collections::{BTreeMap, BTreeSet};

use kerf_api::signing::Keyring;

use crate::{
    cards::{Sample, Sighting},
    delivery::Allocation,
    notice::Notice,
    plugin::{Checkpoint, Resource, Standing},
    pod::{GpuPod, Life},
    readiness::Readiness,
};

/// What is known. `None` is "not yet", which is never taken for "nothing".
pub struct Facts {
    /// By UID.
    pub pods: Option<BTreeMap<String, GpuPod>>,
    pub keyring: Option<Keyring>,
    pub sighting: Option<Sighting>,
    pub checkpoint: Result<Checkpoint, String>,
    pub standing: Standing,
    pub stopping: bool,
}

impl Facts {
    pub fn new(checkpoint: Result<Checkpoint, String>) -> Self {
        let standing = Standing::default();
        Self { pods: None, keyring: None, sighting: None, checkpoint, standing, stopping: false }
    }

    pub fn pods(&self) -> impl Iterator<Item = &GpuPod> {
        self.pods.iter().flat_map(BTreeMap::values)
    }

    pub fn pod(&self, uid: &str) -> Option<&GpuPod> {
        self.pods.as_ref()?.get(uid)
    }

    /// Whether a pod that has been seen is finished or gone.
    pub fn is_over(&self, uid: &str) -> bool {
        self.pods.as_ref().is_some_and(|pods| pods.get(uid).is_none_or(GpuPod::is_over))
    }

    pub fn sample(&self) -> Option<&Sample> {
        self.sighting.as_ref()?.sample.as_ref().ok()
    }

    /// The answers that the kubelet remembers.
    pub fn allocations(&self) -> impl Iterator<Item = &Allocation> {
        self.checkpoint.iter().flat_map(|c| &c.entries).map(|entry| &entry.allocation)
    }

    /// Whether the kubelet has taken a pod on, with our devices.
    pub fn is_admitted(&self, uid: &str) -> bool {
        self.allocations().any(|allocation| allocation.owner.pod_uid == uid)
    }

    /// The ids of `nvidia.com/gpu` that the kubelet counts against pods that are not over.
    pub fn taken_ids(&self) -> BTreeSet<&str> {
        let entries = self.checkpoint.iter().flat_map(|checkpoint| &checkpoint.entries);
        let taken = entries.filter(|entry| {
            let owner = &entry.allocation.owner;
            owner.resource == Resource::Whole && !self.is_over(&owner.pod_uid)
        });
        taken.flat_map(|entry| &entry.device_ids).map(String::as_str).collect()
    }

    pub fn is_displaced(&self) -> bool {
        matches!(self.standing, Standing::Displaced(_))
    }

    /// What keeps the node from booking anything. A node that is stopping, or whose kubelet is
    /// away, still serves the pods that it has.
    pub fn obstacle(&self) -> Option<Readiness> {
        if let Standing::Displaced(rival) = &self.standing {
            return Some(Readiness::Rival(rival.clone()));
        }
        let driver = self.sighting.as_ref().and_then(|sighting| sighting.sample.as_ref().err());
        driver.cloned().or_else(|| self.checkpoint.as_ref().err().cloned().map(Readiness::Kubelet))
    }

    pub fn readiness(&self) -> Readiness {
        match (self.stopping, self.obstacle(), &self.standing) {
            (true, ..) => Readiness::Stopping,
            (false, Some(obstacle), _) => obstacle,
            (false, None, Standing::Unregistered(why)) => Readiness::Kubelet(why.clone()),
            (false, None, _) => Readiness::Ready,
        }
    }

    /// What there is to say that does not depend on the book.
    pub fn notices(&self, evict_over_limit: bool) -> Vec<Notice> {
        let mut notices = Vec::new();
        // Most nodes without a driver simply have no GPU.
        if let Some(obstacle) = self.obstacle().filter(|o| !matches!(o, Readiness::NoDriver(_))) {
            notices.push(Notice::about_node(obstacle.reason(), obstacle.to_string()));
        }
        if !self.is_displaced() {
            notices.extend(self.pods().filter_map(|pod| match &pod.life {
                Life::Rejected(words) => Some(Notice::rejected(pod, words)),
                _ => None,
            }));
        }
        for excess in self.sample().iter().flat_map(|sample| &sample.excess) {
            let pod = self.pod(&excess.owner.pod_uid).filter(|pod| pod.life == Life::Active);
            notices.extend(pod.map(|pod| Notice::over_limit(&pod.id, excess, evict_over_limit)));
        }
        notices
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plugin::Rival;

    fn with_pod(life: Life) -> Facts {
        let pod = GpuPod::new(&crate::pod::tests::pod(&json!({"nvidia.com/gpu": "1"}))).unwrap();
        let pods = [("u1".into(), GpuPod { life, ..pod })].into();
        Facts { pods: Some(pods), ..Facts::new(Ok(Checkpoint::default())) }
    }

    #[test]
    fn a_pod_is_not_over_while_it_is_ending_or_the_api_server_has_not_answered() {
        assert!(!Facts::new(Ok(Checkpoint::default())).is_over("u1"));
        assert!(!with_pod(Life::Ending).is_over("u1"));
        assert!(with_pod(Life::Finished).is_over("u1"));
        assert!(with_pod(Life::Active).is_over("an earlier pod of the same name"));
    }

    #[test]
    fn beside_a_rival_the_node_says_so_and_leaves_failed_pods_alone() {
        let mut facts = with_pod(Life::Rejected("no healthy devices".into()));
        let reasons =
            |facts: &Facts| facts.notices(false).iter().map(|n| n.reason).collect::<Vec<_>>();
        assert_eq!(reasons(&facts), ["GpuAdmissionFailed"]);
        facts.standing = Standing::Displaced(Rival::Remembered { id: "GPU-1".into() });
        assert_eq!(reasons(&facts), ["RivalDevicePlugin"]);
        assert_eq!(facts.readiness().reason(), "RivalDevicePlugin");
    }

    #[test]
    fn a_node_that_is_stopping_takes_no_more_pods_but_serves_those_that_are_on_their_way() {
        let facts = Facts { standing: Standing::Registered, ..with_pod(Life::Active) };
        assert_eq!(facts.readiness(), Readiness::Ready);
        let facts = Facts { stopping: true, ..facts };
        assert_eq!((facts.readiness(), facts.obstacle()), (Readiness::Stopping, None));
    }
}
