//! Busy time, both exactly and as NVML samples it: coarsely, and late.

/// The nanoseconds that one sample covers.
const PERIOD: u64 = 200_000_000;
/// How long after its period a sample appears.
const DELAY: u64 = 100_000_000;

/// The time for which a card, or one process on it, has been busy.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Meter {
    total: u64,
    /// The number of the latest period with any work.
    period: u64,
    latest: u64,
    previous: u64,
    oldest: u64,
}
words!(Meter: total, period, latest, previous, oldest);

/// What NVML says of a meter.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Sample {
    /// When its period ended.
    pub time: u64,
    /// The busy part of its period.
    pub percent: u32,
}

impl Meter {
    /// All busy nanoseconds so far.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub(crate) fn add(&mut self, mut from: u64, to: u64) {
        self.total += to - from;
        while from < to {
            let period = from / PERIOD;
            for _ in 0..period.abs_diff(self.period).min(3) {
                (self.oldest, self.previous, self.latest) = (self.previous, self.latest, 0);
            }
            let until = to.min((period + 1) * PERIOD);
            self.period = period;
            self.latest += until - from;
            from = until;
        }
    }

    /// The newest sample that has appeared by `now`.
    pub fn sample(&self, now: u64) -> Sample {
        let next = now.saturating_sub(DELAY) / PERIOD;
        let busy = match (self.period + 1).checked_sub(next) {
            Some(0) => self.latest,
            Some(1) => self.previous,
            Some(2) => self.oldest,
            _ => 0,
        };
        let percent = (busy * 100 + PERIOD / 2) / PERIOD;
        Sample { time: next * PERIOD, percent: percent.try_into().unwrap_or(100) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn work_shows_only_after_its_period_and_the_delay_and_then_fades() {
        let mut meter = Meter::default();
        meter.add(1050 * MS, 1250 * MS);
        let percents = [1250, 1299, 1300, 1499, 1500, 1700].map(|t| meter.sample(t * MS).percent);
        assert_eq!(percents, [0, 0, 75, 75, 25, 0]);
        assert_eq!(meter.total(), 200 * MS);
    }
}
