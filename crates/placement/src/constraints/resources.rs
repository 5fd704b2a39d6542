//! The amounts that a node offers and a pod requests.

use std::ops::AddAssign;

use kerf_model::Bytes;

use super::Name;

/// An amount of each resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Thousandths of a CPU.
    pub cpu: u64,
    /// The machine's own memory.
    pub memory: Bytes,
    /// Whole cards, as the kubelet counts them.
    pub cards: u64,
    /// Containers with slices, as the kubelet counts them.
    pub slices: u64,
    /// Ephemeral storage, huge pages and extended resources, each named once.
    pub other: Vec<(Name, u64)>,
}

/// One kind of resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// [`Resources::cpu`].
    Cpu,
    /// [`Resources::memory`].
    Memory,
    /// [`Resources::cards`].
    Cards,
    /// [`Resources::slices`].
    Slices,
    /// One of [`Resources::other`].
    Other(Name),
}

impl Resources {
    /// So many thousandths of a CPU and so much memory.
    pub fn new(cpu: u64, memory: Bytes) -> Self {
        Self { cpu, memory, ..Self::default() }
    }

    #[inline]
    pub(super) fn of(&self, resource: &Resource) -> u64 {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory.get(),
            Resource::Cards => self.cards,
            Resource::Slices => self.slices,
            Resource::Other(name) => {
                self.other.iter().find(|(n, _)| n == name).map_or(0, |(_, amount)| *amount)
            }
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, more: &Self) {
        self.cpu = self.cpu.saturating_add(more.cpu);
        self.memory = self.memory + more.memory;
        self.cards = self.cards.saturating_add(more.cards);
        self.slices = self.slices.saturating_add(more.slices);
        for (name, amount) in &more.other {
            match self.other.iter_mut().find(|(n, _)| n == name) {
                Some((_, sum)) => *sum = sum.saturating_add(*amount),
                None => self.other.push((name.clone(), *amount)),
            }
        }
    }
}
