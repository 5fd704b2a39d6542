//! How a card divides its time: processes with work take turns of one time slice each.
//!
//! A turn ends in the middle of a kernel, as on every card since Pascal, or early when its process
//! runs out of work. So a process's work is just an amount of time, and a kernel is done when its
//! queue has run up to the *position* at which that kernel ends.
//!
//! There is no clock here. All times are nanoseconds, and the caller moves them:
//!
//! ```
//! use kerf_simgpu::timeslice::{Engine, Settings};
//!
//! let mut card = Engine::new(Settings { slice: 2_000_000, noise_percent: 0 });
//! let (mine, neighbours) = (card.add_queue(), card.add_queue());
//! let kernel = card.submit(mine, 3_000_000);
//! card.submit(neighbours, 50_000_000);
//! // Three milliseconds of mine, one turn of the neighbour's, and two switches.
//! assert_eq!(card.forecast(mine, kernel, u64::MAX), Some(5_050_000));
//! card.advance(5_050_000);
//! assert_eq!(card.done(mine), kernel);
//! ```

use kerf_simgpu_machine::mix;

use crate::Meter;

/// What it costs to hand the card to another process. Nobody is busy meanwhile.
pub const SWITCH: u64 = 25_000;
/// The most marks that a card keeps.
pub(crate) const MAX_MARKS: usize = 2048;
const UNREACHED: u64 = u64::MAX;

/// What differs between drivers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Settings {
    /// The length of a turn.
    pub slice: u64,
    /// By how much a turn or a kernel may run long or short.
    pub noise_percent: u64,
}
words!(Settings: slice, noise_percent);

impl Settings {
    /// `length` with noise, which is the same for the same `salt`.
    pub fn vary(self, length: u64, salt: u64) -> u64 {
        let spread = length / 100 * self.noise_percent;
        length - spread + mix(salt) % (2 * spread + 1)
    }
}

/// Names one process's queue.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct QueueId {
    pub(crate) serial: u64,
}
words!(QueueId: serial);

/// When a queue reached a position. This is what an event records.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Mark {
    /// The position.
    pub position: u64,
    /// The time.
    pub time: u64,
}
words!(Mark: position, time);

#[derive(Clone, Debug, Eq, PartialEq)]
struct Queue {
    id: QueueId,
    submitted: u64,
    busy: Meter,
    marks: Vec<Mark>,
}
words!(Queue: id, submitted, busy, marks);

impl Queue {
    fn backlog(&self) -> u64 {
        self.submitted.saturating_sub(self.busy.total())
    }

    fn run(&mut self, from: u64, to: u64) {
        let before = self.busy.total();
        self.busy.add(from, to);
        for mark in &mut self.marks {
            if mark.time == UNREACHED && mark.position <= self.busy.total() {
                mark.time = from + mark.position.saturating_sub(before);
            }
        }
    }
}

/// One card's time. A queue that it does not have is empty, and stays so.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Engine {
    pub(crate) settings: Settings,
    now: u64,
    /// The serial of the queue that has the card, or had it last; 0 at first.
    holder: u64,
    turn_starts: u64,
    turn_ends: u64,
    last_serial: u64,
    busy: Meter,
    /// In order of serial, which is the order of turns.
    queues: Vec<Queue>,
}
words!(Engine: settings, now, holder, turn_starts, turn_ends, last_serial, busy, queues);

impl Engine {
    /// An idle card at time 0.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            now: 0,
            holder: 0,
            turn_starts: 0,
            turn_ends: 0,
            last_serial: 0,
            busy: Meter::default(),
            queues: Vec::new(),
        }
    }

    /// The time up to which the card has run.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Adds an empty queue.
    pub fn add_queue(&mut self) -> QueueId {
        self.last_serial += 1;
        let id = QueueId { serial: self.last_serial };
        self.queues.push(Queue { id, submitted: 0, busy: Meter::default(), marks: Vec::new() });
        id
    }

    /// Drops a queue with its unfinished work.
    pub fn remove_queue(&mut self, id: QueueId) {
        self.queues.retain(|queue| queue.id != id);
    }

    /// Adds work to a queue now, and returns the position at which it ends.
    pub fn submit(&mut self, id: QueueId, work: u64) -> u64 {
        self.queue_mut(id).map_or(0, |queue| {
            queue.submitted = queue.submitted.saturating_add(work);
            queue.submitted
        })
    }

    /// The position that a queue has reached, which is also its busy time.
    pub fn done(&self, id: QueueId) -> u64 {
        self.busy_of(id).map_or(0, Meter::total)
    }

    /// The whole card's busy time.
    pub fn busy(&self) -> &Meter {
        &self.busy
    }

    /// One queue's busy time.
    pub fn busy_of(&self, id: QueueId) -> Option<&Meter> {
        self.queues.iter().find(|queue| queue.id == id).map(|queue| &queue.busy)
    }

    /// Asks for the time at which a queue will reach `position`. It is forgotten if the position
    /// has been reached, or the card already keeps 2,048 marks.
    pub fn mark(&mut self, id: QueueId, position: u64) {
        let full = self.queues.iter().map(|queue| queue.marks.len()).sum::<usize>() >= MAX_MARKS;
        if let Some(queue) = self.queue_mut(id).filter(|q| !full && q.busy.total() < position) {
            queue.marks.push(Mark { position, time: UNREACHED });
        }
    }

    /// Takes the marks that a queue has reached.
    pub fn take_marks(&mut self, id: QueueId) -> Vec<Mark> {
        self.queue_mut(id).map_or_else(Vec::new, |queue| {
            queue.marks.extract_if(.., |mark| mark.time != UNREACHED).collect()
        })
    }

    /// Runs the card up to the time `to`. One long step and many short ones end the same.
    pub fn advance(&mut self, to: u64) {
        if to < self.now {
            // The machine has restarted, and its clock with it.
            (self.now, self.turn_starts, self.turn_ends) = (to, to, to);
        }
        while self.now < to {
            self.step(to);
        }
    }

    /// When a queue will reach `position` if nobody submits more, unless that is after `horizon`.
    pub fn forecast(&self, id: QueueId, position: u64, horizon: u64) -> Option<u64> {
        let mut future = self.clone();
        while future.done(id) < position {
            if future.now >= horizon {
                return None;
            }
            future.step(horizon);
        }
        // The last step was this queue's, and may have gone further.
        Some(future.now.saturating_sub(future.done(id) - position).max(self.now))
    }

    /// Runs one queue, or none, up to `to` at most.
    fn step(&mut self, to: u64) {
        let Some(index) = self.take_turn() else {
            self.now = to;
            return;
        };
        let alone = self.queues.iter().filter(|queue| queue.backlog() > 0).count() == 1;
        let queue = &mut self.queues[index];
        let from = self.now.max(self.turn_starts).min(to);
        let mut until = to.min(from.saturating_add(queue.backlog()));
        if alone {
            let overrun = until.saturating_sub(self.turn_ends);
            self.turn_ends += overrun.next_multiple_of(self.settings.slice);
        }
        until = until.min(self.turn_ends);
        queue.run(from, until);
        self.busy.add(from, until);
        self.now = until;
        if queue.backlog() == 0 {
            self.turn_ends = until;
        }
    }

    /// The index of the queue whose turn it is, after starting a new turn if one is due.
    fn take_turn(&mut self) -> Option<usize> {
        let mut waiting = self.queues.iter().enumerate().filter(|(_, queue)| queue.backlog() > 0);
        let unfinished = self.now < self.turn_ends;
        let earliest = if unfinished { self.holder } else { self.holder + 1 };
        let (index, queue) =
            waiting.clone().find(|(_, queue)| queue.id.serial >= earliest).or(waiting.next())?;
        if queue.id.serial != self.holder {
            self.turn_starts = self.now + if self.holder == 0 { 0 } else { SWITCH };
            self.turn_ends = self.turn_starts + self.settings.vary(self.settings.slice, self.now);
            self.holder = queue.id.serial;
        } else if !unfinished {
            self.turn_ends = self.now + self.settings.slice;
        }
        Some(index)
    }

    fn queue_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.queues.iter_mut().find(|queue| queue.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn card(slice: u64, noise_percent: u64) -> (Engine, [QueueId; 3]) {
        let mut engine = Engine::new(Settings { slice, noise_percent });
        let queues = [(); 3].map(|()| engine.add_queue());
        (engine, queues)
    }

    #[test]
    fn a_process_alone_has_the_whole_card_and_idle_time_is_not_saved_up() {
        let (mut engine, [a, ..]) = card(MS, 0);
        engine.advance(100 * MS);
        let end = engine.submit(a, 30 * MS);
        engine.mark(a, end);
        engine.advance(500 * MS);
        assert_eq!(engine.take_marks(a), [Mark { position: end, time: 130 * MS }]);
        assert_eq!(engine.busy().total(), 30 * MS);
    }

    #[test]
    fn busy_processes_get_equal_time_whatever_they_have_queued() {
        for (slice, noise) in [(MS, 0), (5 * MS, 0), (2 * MS, 30)] {
            let (mut engine, queues) = card(slice, noise);
            for (queue, seconds) in queues.into_iter().zip([5, 50, 500]) {
                engine.submit(queue, seconds * 1000 * MS);
            }
            engine.advance(9000 * MS);
            for queue in queues {
                assert!(engine.done(queue).abs_diff(3000 * MS) < 100 * MS, "{engine:?}");
            }
        }
    }

    #[test]
    fn a_short_kernel_waits_for_the_neighbours_turn_to_end() {
        let (mut engine, [a, b, _]) = card(5 * MS, 0);
        engine.submit(a, 1000 * MS);
        engine.advance(101 * MS);
        let end = engine.submit(b, 20_000);
        assert_eq!(engine.forecast(b, end, 200 * MS), Some(105 * MS + SWITCH + 20_000));
        assert_eq!(engine.forecast(b, end, 105 * MS), None);
    }

    #[test]
    fn a_removed_queue_hands_over_the_card_at_once() {
        let (mut engine, [a, b, _]) = card(5 * MS, 0);
        engine.submit(a, 1000 * MS);
        let end = engine.submit(b, MS);
        engine.advance(MS);
        engine.remove_queue(a);
        assert_eq!(engine.forecast(b, end, u64::MAX), Some(2 * MS + SWITCH));
    }

    #[test]
    fn looking_at_the_card_changes_nothing() {
        for seed in 0..50 {
            let (mut rarely, queues) = card(MS + mix(seed) % (4 * MS), seed % 20);
            let mut often = rarely.clone();
            let mut random = std::iter::successors(Some(mix(seed)), |last| Some(mix(*last)));
            let mut below = |bound: u64| random.next().unwrap() % bound;
            for queue in queues.into_iter().cycle().take(60) {
                let (work, then) = (1 + below(12 * MS), rarely.now() + below(16 * MS));
                for engine in [&mut rarely, &mut often] {
                    let end = engine.submit(queue, work);
                    engine.mark(queue, end);
                }
                rarely.advance(then);
                while often.now() < then {
                    often.advance(then.min(often.now() + below(MS / 2)));
                }
                assert_eq!(rarely, often, "seed {seed}");
            }
        }
    }
}
