//! The kinds of card.

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// A kind of card, with figures close to the real one's.
#[derive(Debug, Eq, PartialEq)]
pub struct Model {
    /// Its name in a [`Spec`](crate::Spec).
    pub key: &'static str,
    /// The name that the driver reports, which always says that the card is simulated.
    pub name: &'static str,
    /// Bytes of memory.
    pub total: u64,
    /// The part of `total` that the driver keeps for itself.
    pub reserved: u64,
    /// Major and minor compute capability.
    pub capability: (i32, i32),
    /// Its `NVML_DEVICE_ARCH_*` value.
    pub architecture: u32,
    /// Streaming multiprocessors.
    pub multiprocessors: u16,
    /// The threads that one multiprocessor holds at once.
    pub threads_per_multiprocessor: u16,
    /// Its highest clock.
    pub megahertz: u16,
    /// Its power limit.
    pub watts: u32,
    /// Its PCI device id.
    pub pci_id: u16,
    /// Its NVLinks.
    pub links: Links,
}

/// Where a card's NVLinks lead.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Links {
    /// It has none.
    None,
    /// This many, all to the other card of its pair.
    Paired(u32),
    /// This many, to a switch that joins all such cards.
    Switched(u32),
}

pub(crate) static MODELS: [Model; 5] = [
    Model {
        key: "V100",
        name: "Tesla V100-SXM2-16GB (simulated)",
        total: 16 * GIB,
        reserved: 240 * MIB,
        capability: (7, 0),
        architecture: 5,
        multiprocessors: 80,
        threads_per_multiprocessor: 2048,
        megahertz: 1530,
        watts: 300,
        pci_id: 0x1db1,
        links: Links::Paired(6),
    },
    Model {
        key: "T4",
        name: "Tesla T4 (simulated)",
        total: 16 * GIB,
        reserved: 448 * MIB,
        capability: (7, 5),
        architecture: 6,
        multiprocessors: 40,
        threads_per_multiprocessor: 1024,
        megahertz: 1590,
        watts: 70,
        pci_id: 0x1eb8,
        links: Links::None,
    },
    Model {
        key: "L40S",
        name: "NVIDIA L40S (simulated)",
        total: 48 * GIB,
        reserved: 608 * MIB,
        capability: (8, 9),
        architecture: 8,
        multiprocessors: 142,
        threads_per_multiprocessor: 1536,
        megahertz: 2520,
        watts: 350,
        pci_id: 0x26b9,
        links: Links::None,
    },
    Model {
        key: "A100",
        name: "NVIDIA A100-SXM4-80GB (simulated)",
        total: 80 * GIB,
        reserved: 768 * MIB,
        capability: (8, 0),
        architecture: 7,
        multiprocessors: 108,
        threads_per_multiprocessor: 2048,
        megahertz: 1410,
        watts: 400,
        pci_id: 0x20b2,
        links: Links::Paired(12),
    },
    Model {
        key: "H100",
        name: "NVIDIA H100 80GB HBM3 (simulated)",
        total: 80 * GIB,
        reserved: 480 * MIB,
        capability: (9, 0),
        architecture: 9,
        multiprocessors: 132,
        threads_per_multiprocessor: 2048,
        megahertz: 1980,
        watts: 700,
        pci_id: 0x2330,
        links: Links::Switched(18),
    },
];
