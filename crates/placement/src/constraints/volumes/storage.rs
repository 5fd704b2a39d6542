//! The cluster's storage objects, and the bindings that Kerf has begun.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use super::{Attachment, Capacity, Claim, Class, Key, Volume};
use crate::constraints::{Name, NodeFacts};

/// A kind of storage object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StorageKind {
    /// PersistentVolumeClaim.
    Claim,
    /// PersistentVolume.
    Volume,
    /// StorageClass.
    Class,
    /// CSINode.
    CsiNode,
    /// CSIDriver.
    CsiDriver,
    /// CSIStorageCapacity.
    Capacity,
    /// VolumeAttachment.
    Attachment,
}

/// A storage object that was made, changed or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StorageChange {
    /// A PersistentVolumeClaim.
    Claim(Key, Claim),
    /// A PersistentVolume.
    Volume(Name, Volume),
    /// A StorageClass.
    Class(Name, Class),
    /// A CSINode: how many volumes each driver can attach to the node.
    CsiNode(Name, Vec<(Name, u64)>),
    /// A CSIDriver: whether it publishes its capacity.
    CsiDriver(Name, bool),
    /// A CSIStorageCapacity.
    Capacity(Key, Capacity),
    /// A VolumeAttachment.
    Attachment(Name, Attachment),
    /// An object is gone.
    Removed(StorageKind, Key),
}

/// What must be bound before a pod can be bound to a node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumePlan {
    /// The node, unless there is nothing to bind.
    pub node: NodeFacts,
    /// One for each unbound claim.
    pub bindings: Vec<ClaimBinding>,
}

impl VolumePlan {
    /// Whether there is nothing to bind.
    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty()
    }
}

/// How one claim is to get its volume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimBinding {
    /// The claim.
    pub claim: Key,
    /// The claim's UID.
    pub uid: Name,
    /// An existing volume, or `None` to have one provisioned.
    pub volume: Option<Name>,
}

/// The cluster's storage objects, and the bindings that Kerf has begun.
#[derive(Clone, Debug, Default)]
pub struct Storage {
    pub(super) claims: HashMap<Key, Claim>,
    pub(super) volumes: HashMap<Name, Volume>,
    pub(super) classes: HashMap<Name, Class>,
    pub(super) limits: HashMap<Name, Vec<(Name, u64)>>,
    pub(super) publishes_capacity: HashMap<Name, bool>,
    pub(super) capacities: HashMap<Key, Capacity>,
    attachments: HashMap<Name, Attachment>,
    attachments_by_node: HashMap<Name, HashSet<Name>>,
    /// With the node's name. Pods that share a claim each have an entry.
    pub(super) assumed: Vec<(Name, ClaimBinding)>,
}

impl Storage {
    /// Records a change, and says whether it differs from what was known.
    pub fn apply(&mut self, change: StorageChange) -> bool {
        match change {
            StorageChange::Claim(key, claim) => put(&mut self.claims, key, claim),
            StorageChange::Volume(name, volume) => put(&mut self.volumes, name, volume),
            StorageChange::Class(name, class) => put(&mut self.classes, name, class),
            StorageChange::CsiNode(name, limits) => put(&mut self.limits, name, limits),
            StorageChange::CsiDriver(name, does) => put(&mut self.publishes_capacity, name, does),
            StorageChange::Capacity(key, capacity) => put(&mut self.capacities, key, capacity),
            StorageChange::Attachment(name, attachment) => {
                let changed = self.detach(&name).as_ref() != Some(&attachment);
                let on_node = self.attachments_by_node.entry(attachment.node.clone());
                on_node.or_default().insert(name.clone());
                self.attachments.insert(name, attachment);
                changed
            }
            StorageChange::Removed(kind, key) => match kind {
                StorageKind::Claim => self.claims.remove(&key).is_some(),
                StorageKind::Volume => self.volumes.remove(&key.name).is_some(),
                StorageKind::Class => self.classes.remove(&key.name).is_some(),
                StorageKind::CsiNode => self.limits.remove(&key.name).is_some(),
                StorageKind::CsiDriver => self.publishes_capacity.remove(&key.name).is_some(),
                StorageKind::Capacity => self.capacities.remove(&key).is_some(),
                StorageKind::Attachment => self.detach(&key.name).is_some(),
            },
        }
    }

    /// Holds a plan's volumes for its claims, and its claims to its node, until it is forgotten.
    pub fn assume(&mut self, plan: &VolumePlan) {
        let entries = plan.bindings.iter().map(|binding| (plan.node.name.clone(), binding.clone()));
        self.assumed.extend(entries);
    }

    /// Undoes one [`assume`](Self::assume).
    pub fn forget(&mut self, plan: &VolumePlan) {
        for binding in &plan.bindings {
            let same = |(node, other): &(Name, _)| *node == plan.node.name && other == binding;
            if let Some(position) = self.assumed.iter().position(same) {
                self.assumed.swap_remove(position);
            }
        }
    }

    fn detach(&mut self, name: &Name) -> Option<Attachment> {
        let attachment = self.attachments.remove(name)?;
        let on_node = self.attachments_by_node.get_mut(&attachment.node)?;
        on_node.remove(name);
        if on_node.is_empty() {
            self.attachments_by_node.remove(&attachment.node);
        }
        Some(attachment)
    }

    pub(super) fn attached_to(&self, node: &str) -> impl Iterator<Item = &Volume> {
        (self.attachments_by_node.get(node).into_iter().flatten())
            .filter_map(|name| self.volumes.get(self.attachments.get(name)?.volume.as_ref()?))
    }
}

fn put<K: Hash + Eq, V: PartialEq>(map: &mut HashMap<K, V>, key: K, value: V) -> bool {
    let changed = map.get(&key) != Some(&value);
    map.insert(key, value);
    changed
}
