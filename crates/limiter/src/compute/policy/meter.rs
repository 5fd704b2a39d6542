//! How long a stream's work keeps the card busy, from three events for each batch of launches.
//!
//! ```text
//! Start, first launch, Sampled, the other launches, End
//! ```
//!
//! The first launch is timed on its own. `End` is recorded only when the next batch is due, so the
//! card may have stood idle before it. What ran after the host recorded it was surely work, and all
//! of it was at most work. Between those bounds, the others are taken to cost the recent mean.

use core::ops::Range;

use super::{Account, MS, US};
use crate::driver::Outcome;

/// What a batch should take, on the card and on the host.
pub const BATCH: u64 = 4 * MS;
const MOST_LAUNCHES: u64 = 1024;
const BATCHES: usize = 12;

/// How many events a meter uses.
pub const MARKS: usize = 3 * BATCHES;

/// What a launch is taken to cost before any has been timed.
const UNKNOWN_COST: u64 = 10 * MS;

/// Three calls to the driver that take longer have been interrupted, or have waited.
const PROMPT: u64 = 100 * US;

/// How long an event may wait for the card outside its tenant's turn.
const OUT_OF_TURN: u64 = 10 * MS;

/// A kernel that outlasts a pause of this length is taken to have been waiting, not working.
const LONG_PAUSE: u64 = 100 * MS;

/// One of a meter's events, below [`MARKS`].
pub type Mark = usize;
const START: Mark = 0;
const SAMPLED: Mark = 1;
const END: Mark = 2;

/// All that is asked of the driver and the clock.
pub trait Stream {
    fn now(&self) -> u64;
    fn record(&mut self, mark: Mark) -> Outcome;
    fn is_reached(&mut self, mark: Mark) -> Outcome<bool>;
    fn between(&mut self, from: Mark, to: Mark) -> Outcome<u64>;
}

/// What is launched. Graphs are far longer than the kernels beside them, so each is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Kernel,
    Graph,
}

/// How many more kernels may be launched without asking, and until when.
#[derive(Clone, Copy)]
pub struct Pass {
    pub launches: u64,
    pub until: u64,
}

/// The times are the host's.
#[derive(Clone, Copy)]
struct Batch {
    work: Work,
    /// How many launches follow the first. While the batch is open, how many may.
    others: u64,
    expected: u64,
    /// Before `Start`, after it, after the first launch, and after `Sampled`.
    asked: u64,
    opened: u64,
    launched: u64,
    sampled: u64,
    /// After `End`, if that was recorded.
    closed: Option<u64>,
}

pub struct Meter {
    /// The unsettled batches are those numbered `queued`, each at its number modulo the length.
    batches: [Batch; BATCHES],
    queued: Range<usize>,
    /// Whether the newest batch still takes launches.
    open: bool,
    /// When the last settled batch ended, and when the next was last seen not to have.
    ended: u64,
    unfinished: u64,
    /// The last time at which the stream's work is sure to have been running.
    ran_until: u64,
    last_pause: u64,
    /// The mean cost of a kernel and of a graph.
    means: [Option<u64>; 2],
    /// What earlier guesses had too much to fit between their events.
    carried: u64,
    /// The longest recent kernel, and whether the card has lately waited for the host.
    longest: u64,
    host_paced: bool,
    /// The host's time for each launch, and how many it makes in [`BATCH`].
    pace: u64,
    size: u64,
}

impl Meter {
    pub const fn new() -> Self {
        let batch = Batch {
            work: Work::Kernel,
            others: 0,
            expected: 0,
            asked: 0,
            opened: 0,
            launched: 0,
            sampled: 0,
            closed: None,
        };
        Self {
            batches: [batch; _],
            queued: 0..0,
            open: false,
            ended: 0,
            unfinished: 0,
            ran_until: 0,
            last_pause: 0,
            means: [None; 2],
            carried: 0,
            longest: 0,
            host_paced: false,
            pace: 0,
            size: 0,
        }
    }

    /// Starts a batch. Its first launch must follow, and then [`Self::launched`].
    pub fn begin(&mut self, stream: &mut impl Stream, work: Work) -> Outcome {
        let asked = stream.now();
        let mean = self.mean(work);
        let others = if work == Work::Graph { 0 } else { self.next_size(asked) - 1 };
        stream.record(mark(self.queued.end, START))?;
        let (opened, expected) = (stream.now(), mean * (others + 1));
        self.batches[self.queued.end % BATCHES] =
            Batch { work, others, expected, asked, opened, launched: 0, sampled: 0, closed: None };
        Ok(())
    }

    pub fn launched(&mut self, stream: &mut impl Stream) -> Outcome<Pass> {
        let launched = stream.now();
        stream.record(mark(self.queued.end, SAMPLED))?;
        let batch = &mut self.batches[self.queued.end % BATCHES];
        (batch.launched, batch.sampled) = (launched, stream.now());
        self.queued.end += 1;
        self.open = true;
        Ok(Pass { launches: batch.others, until: batch.sampled + BATCH })
    }

    /// Adds one launch to the newest batch, and leave for as many more as it already had.
    pub fn reopen(&mut self, now: u64) -> Pass {
        let batch = &mut self.batches[self.newest() % BATCHES];
        let launches = batch.others;
        (batch.others, batch.closed) = (2 * launches + 1, None);
        self.open = true;
        Pass { launches, until: now + BATCH }
    }

    /// Ends the open batch, of whose pass `unused` launches are left.
    pub fn close(&mut self, stream: &mut impl Stream, unused: u64) -> Outcome {
        let newest = self.newest();
        if !self.abandon(unused) {
            return Ok(());
        }
        let batch = &mut self.batches[newest % BATCHES];
        if batch.others > 0 {
            stream.record(mark(newest, END))?;
            batch.closed = Some(stream.now());
        }
        if batch.work == Work::Kernel {
            let took = stream.now().saturating_sub(batch.opened);
            self.pace = took / batch.others.saturating_add(1);
            let growth = (self.size + self.size / 4 + 1).min(MOST_LAUNCHES);
            self.size = (BATCH / self.pace.max(1)).max(self.size / 2).min(growth);
        }
        Ok(())
    }

    /// The same without touching the stream, which may be gone. Says whether a batch was open.
    pub fn abandon(&mut self, unused: u64) -> bool {
        let mean = self.mean(Work::Kernel);
        if self.open {
            let batch = &mut self.batches[self.newest() % BATCHES];
            batch.others = batch.others.saturating_sub(unused);
            batch.expected = batch.expected.saturating_sub(unused * mean);
        }
        core::mem::take(&mut self.open)
    }

    /// Charges the batches that have finished.
    pub fn settle(&mut self, stream: &mut impl Stream, account: &Account<'_>) -> Outcome {
        while self.queued.len() > usize::from(self.open) {
            let (number, asked) = (self.queued.start, stream.now());
            let batch = self.batches[number % BATCHES];
            let last = if batch.closed.is_some() { END } else { SAMPLED };
            if !stream.is_reached(mark(number, last))? {
                self.unfinished = asked;
                break;
            }
            let first = stream.between(mark(number, START), mark(number, SAMPLED))?;
            let others = match batch.closed {
                Some(_) => stream.between(mark(number, SAMPLED), mark(number, END))?,
                None => 0,
            };
            self.queued.start += 1;
            self.charge(&batch, first, others, account, stream.now());
        }
        Ok(())
    }

    /// Charges what is expected of the batches that can no longer be timed.
    pub fn write_off(&mut self, account: &Account<'_>, now: u64) {
        let expected = self.expected();
        account.charge(now.saturating_sub(expected)..now, expected, now);
        (self.queued, self.open) = (0..0, false);
    }

    /// `first` and `others` are the times between the batch's events.
    fn charge(&mut self, batch: &Batch, first: u64, others: u64, account: &Account<'_>, now: u64) {
        // Events have no host times. A batch starts when it is given or when the last one ends.
        let prompt = batch.sampled.saturating_sub(batch.asked) < PROMPT;
        let given = if prompt { batch.opened } else { batch.asked };
        let end = (given.max(self.ended) + first + others).max(self.unfinished).min(now);
        let sampled = end.saturating_sub(others);
        let start = sampled.saturating_sub(first);
        self.ended = end;

        let after = |host_time: u64, until: u64| until.saturating_sub(host_time);
        let sample = match prompt {
            true => after(batch.launched, sampled),
            false => after(batch.sampled, sampled).max(self.mean(batch.work)),
        }
        .min(first);
        let guess = batch.others * self.means[Work::Kernel as usize].unwrap_or(sample);
        let (sure, rest) = batch.closed.map_or((0, guess), |closed| {
            let doubt = if closed > batch.sampled + 2 * BATCH { OUT_OF_TURN } else { 0 };
            let sure = after(closed + doubt, end).min(others);
            // Kernels vary. Cutting down each guess that does not fit would err low on the whole.
            let guess = guess + self.carried;
            self.carried =
                if sure > others / 2 { 0 } else { guess.saturating_sub(others).min(BATCH / 4) };
            (sure, guess.max(sure).min(others))
        });

        self.ran_until = if sure > 0 { end } else { start + sample };

        let mut busy = sample + rest;
        if self.waited_for_partner(batch, start..end, busy, account) {
            (busy, self.last_pause) = (batch.expected, 0);
        } else {
            let backlogged =
                if batch.others > 0 { sure > others / 2 } else { start > batch.sampled };
            let cost = if backlogged { busy / batch.others.saturating_add(1) } else { sample };
            self.learn(batch.work, cost, backlogged);
        }
        account.charge(start.min(end.saturating_sub(busy))..end, busy, now);
    }

    fn learn(&mut self, work: Work, cost: u64, backlogged: bool) {
        let mean = &mut self.means[work as usize];
        *mean = Some(mean.map_or(cost, |mean| (7 * mean + cost) / 8));
        if work == Work::Kernel {
            self.longest = cost.max(self.longest - self.longest / 256);
            self.host_paced = !backlogged;
        }
    }

    fn next_size(&self, now: u64) -> u64 {
        // Where the host sets the pace, a long kernel that is not timed looks like a rest.
        let cost = self.mean(Work::Kernel).max(if self.host_paced { self.longest / 4 } else { 0 });
        let most = self.size.min(BATCH / cost.max(1)).max(1);
        // A fixed size could time the same kernel of a loop every time.
        let chance = now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
        (most - most * chance / 768).max(1)
    }

    fn mean(&self, work: Work) -> u64 {
        self.means[work as usize].unwrap_or(UNKNOWN_COST)
    }

    fn newest(&self) -> usize {
        self.queued.end.wrapping_sub(1)
    }

    fn unsettled(&self) -> impl Iterator<Item = &Batch> {
        self.queued.clone().map(|number| &self.batches[number % BATCHES])
    }

    pub fn ran_until(&self) -> u64 {
        self.ran_until
    }

    pub fn is_idle(&self) -> bool {
        self.queued.is_empty()
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Whether the stream keeps the card busy for a fair part of the time for which it has it.
    pub fn is_dense(&self) -> bool {
        self.mean(Work::Kernel) >= self.pace / 8
    }

    /// Whether `depth` of work, or every event, waits behind the batch that is running.
    pub fn is_queued_to(&self, depth: u64) -> bool {
        let behind: u64 = self.unsettled().skip(1).map(|batch| batch.expected).sum();
        behind >= depth || self.queued.len() == BATCHES
    }

    /// How long the unsettled work should take.
    pub fn expected(&self) -> u64 {
        self.unsettled().map(|batch| batch.expected).sum()
    }

    /// When it should end.
    pub fn expected_end(&self) -> u64 {
        self.unsettled().fold(self.ended, |end, batch| end.max(batch.launched) + batch.expected)
    }

    /// Notes for how long the stream has just been held back.
    pub fn held_back(&mut self, time: u64) {
        self.last_pause = time;
    }

    /// A kernel of a job on several cards spins until its partner is launched. If the wait for a
    /// partner that was held back were charged, each one's pause would earn the other a longer one.
    ///
    /// A partner in the same tenant is seen to go on just before the kernel ends. Of one in another
    /// tenant, only that growth can be seen.
    fn waited_for_partner(
        &self,
        batch: &Batch,
        ran: Range<u64>,
        busy: u64,
        account: &Account<'_>,
    ) -> bool {
        let usual = 2 * batch.expected + MS;
        let released = ran.end.saturating_sub(usual).max(ran.start)..ran.end + MS;
        let growing = (LONG_PAUSE..busy).contains(&self.last_pause);
        busy > usual && (growing || account.resumed_elsewhere().any(|at| released.contains(&at)))
    }
}

fn mark(batch: usize, which: Mark) -> Mark {
    batch % BATCHES * 3 + which
}
