//! Claims and volumes: keeping placement informed of them, and binding them before their pod.

use std::time::Instant;

use kerf_placement::constraints::{self, StorageChange, StorageKind, VolumePlan};

use super::{Outcome, PodRef, Scheduler, waiting::Stage};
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

    /// Goes on to the Binding, unless the node has been withdrawn in the minutes that this can take.
    pub(super) fn volumes_ended(
        &mut self,
        pod: PodRef,
        plan: &VolumePlan,
        outcome: Outcome,
        now: Instant,
    ) {
        self.cluster.index_mut().storage_mut().forget(plan);
        self.line.stir_if(outcome.is_err());
        let Some((wait, home)) = self.waits.get_mut(&pod.id).zip(self.homes.get(&pod.id)) else {
            return;
        };
        let Stage::Placing { binding } = &mut wait.stage else { return };
        match (outcome, self.nodes.withdrawn(&home.node)) {
            (Ok(()), None) => self.follow_ups.extend(binding.take().map(|write| *write)),
            (Ok(()), Some(reason)) => {
                let why = format!("its volumes are ready on {}, but {reason}", home.node);
                self.retreat(&pod.id, &why, now);
            }
            (Err(error), _) => self.retreat(&pod.id, &error, now),
        }
    }
}
