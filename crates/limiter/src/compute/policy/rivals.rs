//! Who goes next.

use kerf_ledger::activity::Standing;

use super::MS;

/// A hold or a wish that reaches further is not believed. Its tenant renews it if it means it.
pub const LONGEST_LEASE: u64 = 500 * MS;

/// For this long after it had the card, a neighbour is expected back.
const RECENT: u64 = 100 * MS;

/// A tenant's place in the queue for a card. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// It has had less than its share since this time.
    Owed { since: u64 },
    /// It has had its share, and asks for time that others leave.
    Borrowing { priorities_above: u64, borrowed: u64 },
}

impl Rank {
    pub fn of(standing: &Standing, now: u64) -> Self {
        if standing.due <= now {
            return Self::Owed { since: standing.due };
        }
        Self::Borrowing {
            priorities_above: 3_u64.saturating_sub(standing.priority),
            borrowed: Borrowed(standing.borrowed).at(now),
        }
    }
}

/// An amount of time that halves about once a second, at the same moments for every tenant. The
/// low half of the word is the amount in microseconds, and the high half the second of writing.
#[derive(Clone, Copy)]
pub struct Borrowed(pub u64);

impl Borrowed {
    const AMOUNT: u64 = u32::MAX as u64;

    fn at(self, now: u64) -> u64 {
        (self.0 & Self::AMOUNT) >> (now >> 30).wrapping_sub(self.0 >> 32).min(32)
    }

    pub fn plus(self, time: u64, now: u64) -> Self {
        Self(now >> 30 << 32 | (self.at(now) + time / 1000).min(Self::AMOUNT))
    }
}

/// What matters about all the other tenants of a card.
#[derive(Clone, Copy)]
pub struct Rivals {
    /// When the last of their holds lapses, or lapsed.
    pub hold_until: u64,
    /// The first of those that wait for a turn.
    pub first: Option<Rank>,
}

impl Rivals {
    pub const NONE: Self = Self { hold_until: 0, first: None };

    pub fn and(self, neighbour: &Standing, now: u64) -> Self {
        let waits = neighbour.wants > now && is_lease(neighbour.wants, now);
        let rank = waits.then(|| Rank::of(neighbour, now));
        Self {
            hold_until: self.hold_until.max(hold_until(neighbour, now)),
            first: self.first.into_iter().chain(rank).min(),
        }
    }

    /// Whether any has the card or waits for it.
    pub fn contend(&self, now: u64) -> bool {
        self.first.is_some() || self.hold_until > now
    }

    /// Whether any contends, or just has.
    pub fn are_about(&self, now: u64) -> bool {
        self.contend(now.saturating_sub(RECENT))
    }
}

pub fn hold_until(standing: &Standing, now: u64) -> u64 {
    standing.holds.into_iter().filter(|&hold| is_lease(hold, now)).max().unwrap_or(0)
}

/// Twice the longest, since the reader may have been descheduled after it read the clock.
pub fn is_lease(time: u64, now: u64) -> bool {
    time <= now + 2 * LONGEST_LEASE
}
