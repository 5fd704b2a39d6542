//! What a tenant's processes hold. They share the file as a [`Table`]; the host reads a [`Snapshot`].
//!
//! Each process owns one slot, which never moves, and one word in it for each card. It writes its
//! own word, sums the card's words, and takes its write back if the sum is too large. So there is no
//! lock that a killed process could leave held.
//!
//! A word counts contexts apart from bytes, and each card has one price for them. What a context takes
//! is known only once there is one, and a new price must hold for processes that are idle too.
//!
//! A slot is live while its owner holds an open file description lock (`F_OFD_SETLK`) on the byte
//! whose offset is the slot's number. The kernel drops that lock however the process ends, and it
//! means the same in every PID namespace. A dead slot's words are stale until someone clears them.

use core::fmt;
use core::mem::offset_of;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::{CardUuid, MAX_CARDS};

const MAGIC: [u8; 7] = *b"kerfuse";
const VERSION: u8 = 1;

/// How many of a tenant's processes can hold GPU memory at once.
pub const SLOTS: usize = 1024;

/// One context, in a word. The bits below it count bytes.
pub const CONTEXT: u64 = 1 << 48;

/// Set in the word of a process that has taken memory which NVML may not show.
pub const UNSEEN: u64 = 1 << 63;

/// No context is smaller. A measurement that says otherwise has measured something else.
pub const LEAST_CONTEXT: u64 = 32 << 20;

/// The length of the file.
pub const SIZE: usize = size_of::<Table>();

/// How the file starts. A new file is this, and then zeros up to [`SIZE`].
pub const HEADER: [u8; 8] = {
    let [a, b, c, d, e, f, g] = MAGIC;
    [a, b, c, d, e, f, g, VERSION]
};

/// The bytes of a new file. Write them all: touching a hole on a full disk kills the process.
pub fn initial() -> impl Iterator<Item = u8> {
    HEADER.into_iter().chain(core::iter::repeat(0)).take(SIZE)
}

/// The file as its processes map it. Any bytes make a valid value.
#[repr(C)]
pub struct Table {
    header: AtomicU64,
    /// One more than the highest slot ever taken, so that sums stop early.
    slots_used: AtomicU64,
    /// Which card each column counts. Columns outlive changes to the limits' list of cards.
    keys: [AtomicU64; MAX_CARDS],
    pids: [AtomicU32; SLOTS],
    words: [[AtomicU64; SLOTS]; MAX_CARDS],
    /// The bytes that each context counts for.
    prices: [AtomicU64; MAX_CARDS],
}

/// What a tenant's live processes hold on one card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Everything, with the contexts at their price.
    pub bytes: u64,
    /// How many processes hold any of it.
    pub processes: usize,
    /// How many contexts they have.
    pub contexts: u64,
    /// The bytes that each context counts for.
    pub price: u64,
    /// Whether NVML may show less than they hold.
    pub unseen: bool,
}

/// A process's place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u16);

/// A card's place in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(usize);

/// Why a usage file cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// It has only this many bytes.
    Truncated(usize),
    /// Its header is overwritten.
    Garbled,
    /// It has a version that this build cannot read.
    Version(u8),
}

impl Slot {
    /// Every slot, lowest first.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map(Self).take(SLOTS)
    }

    /// The offset of the one byte that the slot's owner keeps locked.
    pub fn lock_offset(self) -> i64 {
        self.0.into()
    }

    fn index(self) -> usize {
        usize::from(self.0) % SLOTS
    }
}

impl Table {
    /// Whether the header is this version's.
    pub fn check(&self) -> Result<(), Error> {
        check_header(self.header.load(Relaxed).to_le_bytes())
    }

    /// Makes the table new. Live processes then write their words again.
    pub fn reset(&self) {
        self.keys.iter().chain(&self.prices).for_each(|word| word.store(0, SeqCst));
        self.slots_used.store(0, SeqCst);
        Slot::all().for_each(|slot| self.clear(slot));
        self.header.store(u64::from_le_bytes(HEADER), SeqCst);
    }

    /// The card's column, taking a free one at first use. `None` if other cards have them all.
    pub fn column(&self, card: CardUuid) -> Option<Column> {
        let wanted = key(card);
        let take = |key: &AtomicU64| match key.compare_exchange(0, wanted, SeqCst, SeqCst) {
            Ok(_) => true,
            Err(found) => found == wanted,
        };
        self.keys.iter().position(take).map(Column)
    }

    /// Makes a slot count. The caller holds its lock.
    pub fn occupy(&self, slot: Slot, pid: u32) {
        self.pids[slot.index()].store(pid, Relaxed);
        self.slots_used.fetch_max(u64::from(slot.0) + 1, SeqCst);
    }

    /// Forgets what a slot's last owner held. The caller holds its lock.
    pub fn clear(&self, slot: Slot) {
        // Reading first leaves the pages of unused columns clean.
        for word in self.words.iter().map(|column| &column[slot.index()]) {
            if word.load(Relaxed) != 0 {
                word.store(0, SeqCst);
            }
        }
    }

    /// Raises a slot's word. Of two processes that do this and then call [`Self::total`], at least
    /// one sees the other's bytes.
    #[inline]
    pub fn raise(&self, slot: Slot, column: Column, bytes: u64) {
        self.word(slot, column).store(bytes, SeqCst);
    }

    /// Lowers a slot's word. Nobody is harmed by seeing that late, so it needs no fence.
    #[inline]
    pub fn lower(&self, slot: Slot, column: Column, bytes: u64) {
        self.word(slot, column).store(bytes, Relaxed);
    }

    /// The bytes that each context on a card counts for, or 0 if nobody has said.
    #[inline]
    pub fn price(&self, column: Column) -> u64 {
        self.prices[column.0 % MAX_CARDS].load(Relaxed)
    }

    /// Sets the price to the host's figure.
    pub fn set_price(&self, column: Column, bytes: u64) {
        self.prices[column.0 % MAX_CARDS].store(bytes, Relaxed);
    }

    /// Says that a context takes no more than `bytes`. The lowest such bound is the price.
    pub fn bound_price(&self, column: Column, bytes: u64) {
        let lower = |price| (price == 0 || price > bytes).then_some(bytes);
        let _ = self.prices[column.0 % MAX_CARDS].fetch_update(Relaxed, Relaxed, lower);
    }

    /// The bytes that a word stands for.
    #[inline]
    pub fn cost(&self, column: Column, word: u64) -> u64 {
        cost(word, self.price(column))
    }

    /// What all slots, live or dead, hold on a card.
    #[inline]
    pub fn total(&self, column: Column) -> u64 {
        self.holders(column).fold(0, |sum, (_, bytes)| sum.saturating_add(bytes))
    }

    /// The slots, live or dead, that hold something on a card, with their bytes.
    #[inline]
    pub fn holders(&self, column: Column) -> impl Iterator<Item = (Slot, u64)> {
        let price = self.price(column);
        let held = move |slot| (slot, cost(self.word(slot, column).load(SeqCst), price));
        self.slots().map(held).filter(|&(_, bytes)| bytes > 0)
    }

    /// The id of a slot's owner, in its own PID namespace.
    pub fn pid(&self, slot: Slot) -> u32 {
        self.pids[slot.index()].load(Relaxed)
    }

    #[inline]
    fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        first_slots(self.slots_used.load(SeqCst))
    }

    #[inline]
    fn word(&self, slot: Slot, column: Column) -> &AtomicU64 {
        &self.words[column.0 % MAX_CARDS][slot.index()]
    }
}

/// A copy of the file, got by `pread` and never by `mmap`: its tenant can truncate it at any time.
/// The figures are the tenant's own word, and may be anything.
#[derive(Clone, Copy)]
pub struct Snapshot<'a>(&'a [u8; SIZE]);

impl<'a> Snapshot<'a> {
    /// Checks the first [`SIZE`] bytes of a usage file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let snapshot = Self(bytes.first_chunk().ok_or(Error::Truncated(bytes.len()))?);
        check_header(snapshot.word(offset_of!(Table, header), 0).to_le_bytes())?;
        Ok(snapshot)
    }

    /// The bytes that live processes hold on a card.
    ///
    /// `is_live` answers whether `F_OFD_GETLK`, or `F_GETLK`, finds a lock in the way of a write lock
    /// on the one byte at [`Slot::lock_offset`]. It is asked only about slots that hold something.
    pub fn used(&self, card: CardUuid, is_live: impl FnMut(Slot) -> bool) -> u64 {
        self.tally(card, is_live).bytes
    }

    /// The same, and what it is made of.
    pub fn tally(&self, card: CardUuid, mut is_live: impl FnMut(Slot) -> bool) -> Tally {
        let is_card = |&column: &usize| self.word(offset_of!(Table, keys), column) == key(card);
        let Some(column) = (0..MAX_CARDS).find(is_card) else { return Tally::default() };
        let price = self.word(offset_of!(Table, prices), column);
        first_slots(self.word(offset_of!(Table, slots_used), 0))
            .map(|slot| (slot, self.word(offset_of!(Table, words), column * SLOTS + slot.index())))
            .filter(|&(slot, word)| cost(word, price) > 0 && is_live(slot))
            .fold(Tally { price, ..Tally::default() }, |sum, (_, word)| Tally {
                bytes: sum.bytes.saturating_add(cost(word, price)),
                processes: sum.processes + 1,
                contexts: sum.contexts + contexts(word),
                unseen: sum.unseen || word & UNSEEN != 0,
                price,
            })
    }

    fn word(&self, array_offset: usize, index: usize) -> u64 {
        u64::from_le_bytes(self.0[array_offset..].as_chunks().0[index])
    }
}

#[inline]
fn contexts(word: u64) -> u64 {
    (word & !UNSEEN) / CONTEXT
}

#[inline]
fn cost(word: u64, price: u64) -> u64 {
    contexts(word).saturating_mul(price).saturating_add(word % CONTEXT)
}

#[inline]
fn first_slots(count: u64) -> impl Iterator<Item = Slot> {
    (0..u16::try_from(count.min(SLOTS as u64)).unwrap_or_default()).map(Slot)
}

/// A UUID folded into the one word that can be claimed atomically. Never 0, which means free.
pub(crate) fn key(card: CardUuid) -> u64 {
    let hash = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    card.0.iter().fold(0xcbf2_9ce4_8422_2325, hash).max(1)
}

fn check_header([magic @ .., version]: [u8; 8]) -> Result<(), Error> {
    match (magic, version) {
        (MAGIC, VERSION) => Ok(()),
        (MAGIC, other) => Err(Error::Version(other)),
        _ => Err(Error::Garbled),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated(length) => write!(f, "it is cut to {length} of its {SIZE} bytes"),
            Self::Garbled => f.write_str("it is overwritten"),
            Self::Version(found) => {
                write!(f, "it has version {found}, and only {VERSION} is known")
            }
        }
    }
}

impl core::error::Error for Error {}
