//! Why memory was refused, in the user's words.

use core::fmt;

use kerf_ledger::CardUuid;
use kerf_ledger::usage::SLOTS;

use crate::os::say;

#[derive(Clone, Copy)]
pub enum Refusal {
    /// `used` counts all the tenant's processes, and `own` this one. Neither includes the surplus.
    Full {
        limit: u64,
        surplus: u64,
        used: u64,
        own: u64,
    },
    NotGranted,
    NoSlot,
    NoLimits,
}

impl Refusal {
    /// Whether another process's bytes are in the way, which it may be about to take back.
    pub fn may_pass(self, bytes: u64) -> bool {
        matches!(self, Self::Full { limit, surplus, own, .. }
            if own.saturating_add(bytes) <= limit.saturating_sub(surplus))
    }

    pub(super) fn explain(self, card: CardUuid, what: &str, bytes: u64) {
        let wanted = format_args!("cannot allocate {} for {what} on {card}", Size(bytes));
        match self {
            Self::Full { limit, surplus, used, own } => say(format_args!(
                "out of GPU memory: {wanted}: the limit is {}, and {} is in use ({} by this \
                 process). Free some, or ask for more with kerf.dev/memory or kerf run --memory.",
                Size(limit),
                Size(used.saturating_add(surplus)),
                Size(own),
            )),
            Self::NotGranted => say(format_args!(
                "{wanted}: that card is not granted to this workload. Leave CUDA_VISIBLE_DEVICES \
                 as it was set, or ask for more cards."
            )),
            Self::NoSlot => say(format_args!(
                "{wanted}: {SLOTS} processes of this workload already use a GPU. End some of them."
            )),
            // That was said when the file was read.
            Self::NoLimits => {}
        }
    }
}

/// Bytes as Kubernetes writes them, to two decimals.
struct Size(u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")].into_iter();
        let (shift, unit) = units.find(|(shift, _)| self.0 >> shift > 0).unwrap_or((0, " bytes"));
        let whole = self.0 >> shift;
        match ((self.0 - (whole << shift)) * 100) >> shift {
            0 => write!(f, "{whole}{unit}"),
            hundredths if hundredths % 10 == 0 => write!(f, "{whole}.{}{unit}", hundredths / 10),
            hundredths => write!(f, "{whole}.{hundredths:02}{unit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_they_are_asked_for() {
        let sizes = [0, 512, 300 << 20, 4 << 30, 1536 << 20, 1088 << 20, u64::MAX];
        let expected = ["0 bytes", "512 bytes", "300Mi", "4Gi", "1.5Gi", "1.06Gi", "16777215.99Ti"];
        assert_eq!(sizes.map(|bytes| Size(bytes).to_string()), expected);
    }
}
