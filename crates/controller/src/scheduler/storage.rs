//! Claims and volumes: keeping placement informed of them, and binding them before their pod.

use std::time::Instant;

use kerf_model::GrantId;
use kerf_placement::constraints::{self, Refusal, StorageChange, StorageKind, VolumePlan};

use super::{Outcome, PodRef, Scheduler, pods::Home, waiting::Stage};
use crate::watch::{Key, Kind};

impl Scheduler {
    pub(super) fn change_storage(&mut self, change: StorageChange) {
        self.line.stir_if(self.cluster.index_mut().storage_mut().apply(change));
    }

    pub(super) fn remove_storage(&mut self, kind: Kind, key: &Key) {
        let kind = match kind {
            Kind::PersistentVolumeClaim => StorageKind::Claim,
            Kind::PersistentVolume => StorageKind::Volume,
            Kind::StorageClass => StorageKind::Class,
            Kind::CSINode => StorageKind::CsiNode,
            Kind::CSIDriver => StorageKind::CsiDriver,
            Kind::CSIStorageCapacity => StorageKind::Capacity,
            Kind::VolumeAttachment => StorageKind::Attachment,
            _ => return,
        };
        let key = constraints::Key::new(key.namespace.as_str(), key.name.as_str());
        self.change_storage(StorageChange::Removed(kind, key));
    }

    /// Whether a pod's Binding still waits for its volumes.
    pub fn awaits_volumes(&self, pod: &GrantId) -> bool {
        let stage = self.waits.get(pod).map(|wait| &wait.stage);
        matches!(stage, Some(Stage::Placing { binding: Some(_) }))
    }

    /// Why binding a pod to its node now would lose it. Other schedulers cannot see the room that
    /// is taken for it, and the kubelet fails for good a pod that does not fit.
    fn spoiled(&self, pod: &GrantId) -> Option<String> {
        let (Home { node, resident, .. }, wait) = (self.homes.get(pod)?, self.waits.get(pod)?);
        self.nodes.withdrawn(node).or_else(|| {
            let filter = self.cluster.index().filter(&wait.pod.shape.constraints).ok()?;
            match filter.check_without(self.cluster.node_id(node)?, &[&resident.footprint]) {
                Err(
                    refusal @ (Refusal::NodeUnknown
                    | Refusal::TooFull { .. }
                    | Refusal::TooManyPods { .. }
                    | Refusal::PortTaken(_)),
                ) => Some(refusal.to_string()),
                _ => None,
            }
        })
    }

    /// Goes on to the Binding, unless the node was lost in the minutes that this can take.
    pub(super) fn volumes_ended(
        &mut self,
        pod: PodRef,
        plan: &VolumePlan,
        outcome: Outcome,
        now: Instant,
    ) {
        let spoiled = self.spoiled(&pod.id);
        self.cluster.index_mut().storage_mut().forget(plan);
        self.line.stir_if(outcome.is_err());
        let Some((wait, home)) = self.waits.get_mut(&pod.id).zip(self.homes.get(&pod.id)) else {
            return;
        };
        let Stage::Placing { binding } = &mut wait.stage else { return };
        match (outcome, spoiled) {
            (Ok(()), None) => self.follow_ups.extend(binding.take().map(|write| *write)),
            (Ok(()), Some(reason)) => {
                let why = format!("its volumes are ready on {}, but {reason}", home.node);
                self.retreat(&pod.id, &why, now);
            }
            (Err(error), _) => self.retreat(&pod.id, &error, now),
        }
    }
}
