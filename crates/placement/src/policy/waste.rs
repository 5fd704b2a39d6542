//! Kerf's own policy: place each pod where the GPU expected to go to waste rises least.

use std::sync::Arc;

use kerf_model::{Card, Load, Request};

use super::{
    Rule,
    leftover::{Leftover, Size},
    workload::Workload,
};
use crate::{
    cards::Catalogue,
    classes::Classes,
    room::{Host, Site, free_parts},
};

#[derive(Default)]
pub(crate) struct ExpectedWaste {
    workload: Workload,
    /// By hardware, then by card.
    outlooks: Vec<Vec<Arc<Outlook>>>,
}

/// What the workload means for one model of card.
struct Outlook {
    leftover: Leftover,
}

impl ExpectedWaste {
    pub fn observe(&mut self, request: &Arc<Request>, host: Host) {
        self.workload.observe(request, host);
    }

    pub fn prepare(&mut self, catalogue: &Catalogue, _: &Classes) -> bool {
        if !self.workload.is_due_for_review() && self.outlooks.len() == catalogue.iter().len() {
            return false;
        }
        self.workload.review();
        let pods: f64 = self.workload.tallies.iter().map(|tally| tally.pods).sum();
        let outlook = |card: &Card| {
            let (mut slices, mut whole) = (Vec::new(), 0.0);
            for tally in self.workload.tallies.iter().filter(|t| t.request.selector.accepts(card)) {
                for share in tally.request.containers.iter().flat_map(|c| c.ask.share_of(card)) {
                    if share.exclusive {
                        whole += tally.pods / pods;
                    } else if share.memory <= card.memory {
                        let (memory, compute) = free_parts(card, share.load());
                        let share = tally.pods / pods;
                        slices.push(Size { memory: 1.0 - memory, compute: 1.0 - compute, share });
                    }
                }
            }
            Arc::new(Outlook { leftover: Leftover::new(&slices, whole) })
        };
        self.outlooks = catalogue.iter().map(|h| h.cards.iter().map(outlook).collect()).collect();
        true
    }
}

impl Rule for ExpectedWaste {
    fn card_cost(&self, site: Site, _: Host, card: usize, held: Load, load: Load) -> f64 {
        let waste = |held| {
            let (memory, compute) = free_parts(&site.hardware.cards[card], held);
            let leftover = &self.outlooks[site.id.0][card].leftover;
            leftover.waste(memory, compute) - 1e-6 * leftover.free(memory, compute)
        };
        waste(held + load) - waste(held)
    }

    fn node_cost(&self, potential: f64, after: Site) -> (f64, f64) {
        (self.potential(after) - potential, after.free_cards())
    }
}
