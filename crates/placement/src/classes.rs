//! Nodes grouped by their room, so that alike nodes are weighed once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{constraints::NodeId, room::Room};

/// Names one version of one class. Versions are issued in order and never twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Stamp {
    version: u64,
    slot: usize,
}

/// The nodes that have one room.
#[derive(Debug)]
pub(crate) struct Class {
    pub room: Room,
    pub members: BTreeSet<NodeId>,
    /// What the policy makes of the room, once asked.
    pub potential: Option<f64>,
    /// Renewed when the first member changes, since ties between classes go by it.
    pub stamp: Stamp,
}

/// Every node that can take pods, in its class.
#[derive(Debug, Default)]
pub(crate) struct Classes {
    slots: Vec<Option<Class>>,
    vacant: Vec<usize>,
    by_room: HashMap<Room, usize>,
    by_version: BTreeMap<u64, usize>,
    of_node: Vec<Option<usize>>,
    latest: u64,
}

impl Classes {
    /// Moves a node to the class of `room`, or out of all classes.
    pub fn assign(&mut self, node: NodeId, room: Option<Room>) {
        let at = node.0 as usize;
        if self.of_node.len() <= at {
            self.of_node.resize(at + 1, None);
        }
        if self.of(node).map(|class| &class.room) == room.as_ref() {
            return;
        }
        if let Some(slot) = self.of_node[at].take() {
            self.edit(slot, |members| members.remove(&node));
        }
        if let Some(room) = room {
            let slot = self.by_room.get(&room).copied().unwrap_or_else(|| self.open(room));
            self.edit(slot, |members| members.insert(node));
            self.of_node[at] = Some(slot);
        }
    }

    fn open(&mut self, room: Room) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.by_room.insert(room.clone(), slot);
        let (members, stamp) = Default::default();
        self.slots[slot] = Some(Class { room, members, potential: None, stamp });
        slot
    }

    fn edit(&mut self, slot: usize, change: impl FnOnce(&mut BTreeSet<NodeId>) -> bool) {
        let Some(class) = &mut self.slots[slot] else { return };
        let first = class.members.first().copied();
        change(&mut class.members);
        if class.members.first().copied() == first {
            return;
        }
        self.by_version.remove(&class.stamp.version);
        if class.members.is_empty() {
            self.by_room.remove(&class.room);
            self.slots[slot] = None;
            self.vacant.push(slot);
        } else {
            self.latest += 1;
            class.stamp = Stamp { version: self.latest, slot };
            self.by_version.insert(self.latest, slot);
        }
    }

    pub fn of(&self, node: NodeId) -> Option<&Class> {
        self.slots[(*self.of_node.get(node.0 as usize)?)?].as_ref()
    }

    /// The class, unless it has changed since it bore this stamp.
    pub fn get(&self, stamp: Stamp) -> Option<&Class> {
        self.slots[stamp.slot].as_ref().filter(|class| class.stamp == stamp)
    }

    pub fn len(&self) -> usize {
        self.by_version.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Class> {
        self.slots.iter().flatten()
    }

    /// Visits the classes stamped after `seen`, and moves `seen` past them.
    pub fn catch_up(&mut self, seen: &mut u64, mut visit: impl FnMut(&mut Class)) {
        for (_, &slot) in self.by_version.range(*seen + 1..) {
            self.slots[slot].iter_mut().for_each(&mut visit);
        }
        *seen = self.latest;
    }

    pub fn forget_potentials(&mut self) {
        self.slots.iter_mut().flatten().for_each(|class| class.potential = None);
    }
}
