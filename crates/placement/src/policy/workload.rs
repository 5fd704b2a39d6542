//! The pods that have been placed, tallied by request.

use std::{collections::HashMap, sync::Arc};

use kerf_model::Request;

use crate::room::Host;

/// Rarer requests are forgotten at each review.
const MOST_REQUESTS: usize = 1_024;

/// About how many pods are remembered, so that the tally follows a workload that changes.
const HORIZON: f64 = 50_000.0;

/// A review is due when the tally has grown by this factor.
const GROWTH: f64 = 1.5;

type Key = (Arc<Request>, Option<(u32, Host)>);

/// The pods that made one request.
#[derive(Debug)]
pub(super) struct Tally {
    pub request: Arc<Request>,
    /// For pods that need several cards at once: how many, and what else each pod needs.
    pub group: Option<(u32, Host)>,
    pub pods: f64,
    /// Summed over those pods.
    pub millicores: f64,
    /// Summed over those pods.
    pub host_bytes: f64,
}

#[derive(Debug, Default)]
pub(super) struct Workload {
    /// In a fixed order, so that sums, and so decisions, can be reproduced.
    pub tallies: Vec<Tally>,
    positions: HashMap<Key, usize>,
    pods: f64,
    pods_at_review: f64,
}

impl Workload {
    pub fn observe(&mut self, request: &Arc<Request>, host: Host) {
        let most_cards = request.containers.iter().map(|container| container.cards).max();
        let group = most_cards.filter(|&cards| cards > 1).map(|cards| (cards, host));
        let at = *self.positions.entry((request.clone(), group)).or_insert_with(|| {
            let request = request.clone();
            self.tallies.push(Tally {
                request,
                group,
                pods: 0.0,
                millicores: 0.0,
                host_bytes: 0.0,
            });
            self.tallies.len() - 1
        });
        let tally = &mut self.tallies[at];
        tally.pods += 1.0;
        tally.millicores += host.millicores as f64;
        tally.host_bytes += host.memory.get() as f64;
        self.pods += 1.0;
        // A standby controller observes for ever and decides nothing.
        if self.tallies.len() > 8 * MOST_REQUESTS {
            self.forget_the_rare();
        }
    }

    pub fn is_due_for_review(&self) -> bool {
        self.pods > self.pods_at_review * GROWTH
    }

    /// Puts the commonest requests first, and lets old pods fade.
    pub fn review(&mut self) {
        self.forget_the_rare();
        let fade = (HORIZON / self.pods).min(1.0);
        for tally in &mut self.tallies {
            tally.pods *= fade;
            tally.millicores *= fade;
            tally.host_bytes *= fade;
        }
        self.pods *= fade;
        self.pods_at_review = self.pods;
    }

    fn forget_the_rare(&mut self) {
        self.tallies.sort_by(|a, b| b.pods.total_cmp(&a.pods));
        self.tallies.truncate(MOST_REQUESTS);
        self.positions = self
            .tallies
            .iter()
            .map(|tally| (tally.request.clone(), tally.group))
            .zip(0..)
            .collect();
    }
}
