//! The order in which nodes join and pods arrive.

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::{ReplayError, Trace, trace::MOST_PODS};

/// Shuffles the pods, and adds or drops some at random until they ask for a set part of all cards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inflation {
    /// That part, in percent.
    pub percent: u32,
    /// The same seed gives the same arrivals.
    pub seed: u64,
}

/// Positions in a trace's lists.
pub(crate) struct Order {
    /// Ties between nodes go to the earlier.
    pub nodes: Vec<usize>,
    pub pods: Vec<usize>,
}

impl Order {
    pub fn new(trace: &Trace, inflation: Option<Inflation>) -> Result<Self, ReplayError> {
        let mut order =
            Self { nodes: (0..trace.nodes.len()).collect(), pods: (0..trace.pods.len()).collect() };
        if let Some(inflation) = inflation {
            order.inflate(trace, inflation)?;
        }
        // The sort is stable, so pods with no times, or the same time, keep their order.
        order.pods.sort_by_key(|&pod| trace.pods[pod].lifetime.map(|lifetime| lifetime.arrives));
        Ok(order)
    }

    /// The protocol of the FGD paper, whose simulator shuffles the nodes too.
    fn inflate(&mut self, trace: &Trace, inflation: Inflation) -> Result<(), ReplayError> {
        let target = trace.capacity() * u64::from(inflation.percent) / 100;
        let mut demand: u64 = trace.pods.iter().map(|pod| pod.demand()).sum();
        if demand == 0 || target == 0 {
            return Err(ReplayError::NothingToInflate);
        }
        let mut random = Xoshiro256PlusPlus::seed_from_u64(inflation.seed);
        self.nodes.shuffle(&mut random);
        self.pods.shuffle(&mut random);
        if demand > target {
            while demand > target
                && let Some(dropped) = self.pods.pop()
            {
                demand -= trace.pods[dropped].demand();
            }
            return Ok(());
        }
        loop {
            let drawn = random.random_range(0..trace.pods.len());
            demand += trace.pods[drawn].demand();
            if demand > target {
                return Ok(());
            } else if self.pods.len() >= MOST_PODS {
                return Err(ReplayError::TooManyPods(inflation.percent));
            }
            self.pods.push(drawn);
        }
    }
}
