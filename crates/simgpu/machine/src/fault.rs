//! Faults, and the two files through which they reach running processes.
//!
//! Each change is one small write, so neither writers nor readers take a lock.

use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::str::FromStr;

use crate::{Invalid, MAX_CARDS, layout};

/// The byte of [`layout::FAULTS`] that is set during [`Fault::VersionMismatch`].
pub const MISMATCH_FLAG: usize = 0;
/// The byte that is set during [`Fault::Hang`].
pub const HANG_FLAG: usize = 1;
/// The byte that is set while card 0 is lost. The other cards' follow it.
pub const LOST_FLAGS: usize = 2;
/// The size of [`layout::FAULTS`].
pub const FLAGS: usize = LOST_FLAGS + MAX_CARDS;

/// The XID of a card that has fallen off the bus.
const XID_LOST: u32 = 79;

/// Something that goes wrong with a machine.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fault {
    /// A card reports an error to those who listen through NVML.
    Xid {
        /// The card's index.
        card: usize,
        /// NVIDIA's number for the error.
        code: u32,
    },
    /// A card falls off the bus: it reports XID 79, and then every call about it fails.
    Lost {
        /// The card's index.
        card: usize,
    },
    /// The kernel module's version is not the libraries', so neither library starts.
    VersionMismatch,
    /// Every call into either library blocks.
    Hang,
    /// Ends every fault that lasts.
    Clear,
}

impl Fault {
    /// The index of the card that it strikes, if it strikes only one.
    pub fn card(self) -> Option<usize> {
        match self {
            Self::Xid { card, .. } | Self::Lost { card } => Some(card),
            Self::VersionMismatch | Self::Hang | Self::Clear => None,
        }
    }

    /// Makes it happen on the machine at `root`.
    pub fn raise(self, root: &Path) -> io::Result<()> {
        let set = |flag: usize, bytes: &[u8]| {
            let flags = layout::shared_file().open(root.join(layout::FAULTS))?;
            flags.write_all_at(bytes, flag as u64)
        };
        match self {
            Self::Xid { card, code } => {
                let mut log = layout::shared_file().append(true).open(root.join(layout::XIDS))?;
                log.write_all(format!("{card} {code}\n").as_bytes())
            }
            Self::Lost { card } => {
                set(LOST_FLAGS + card, &[1])?;
                Self::Xid { card, code: XID_LOST }.raise(root)
            }
            Self::VersionMismatch => set(MISMATCH_FLAG, &[1]),
            Self::Hang => set(HANG_FLAG, &[1]),
            Self::Clear => set(0, &[0; FLAGS]),
        }
    }
}

impl FromStr for Fault {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let lower = text.trim().to_ascii_lowercase();
        let parse = || match lower.split(':').collect::<Vec<_>>()[..] {
            ["xid", card, code] => {
                Some(Self::Xid { card: card.parse().ok()?, code: code.parse().ok()? })
            }
            ["lost", card] => Some(Self::Lost { card: card.parse().ok()? }),
            ["mismatch"] => Some(Self::VersionMismatch),
            ["hang"] => Some(Self::Hang),
            ["clear"] => Some(Self::Clear),
            _ => None,
        };
        parse().ok_or_else(|| {
            Invalid(format!(
                "{text:?} is not a fault. Write xid:CARD:CODE, lost:CARD, mismatch, hang or clear, \
                 where CARD is an index"
            ))
        })
    }
}

/// The card and the code of every XID so far, oldest first.
pub fn xids(root: &Path) -> io::Result<Vec<(usize, u32)>> {
    let log = io::read_to_string(layout::shared_file().open(root.join(layout::XIDS))?)?;
    let entries = log.split_inclusive('\n').filter_map(|line| {
        let (card, code) = line.strip_suffix('\n')?.split_once(' ')?;
        Some((card.parse().ok()?, code.parse().ok()?))
    });
    Ok(entries.collect())
}
