//! Kerf's own policy: place each pod where the GPU expected to go to waste rises least.
//!
//! A node's expected waste, in cards, is the sum of four parts: the gaps that slices will not fill,
//! the cards that its free CPU and memory cannot carry, and, counted against those, what its free
//! cards are worth to pods that insist on their model or need several at once. All four are learnt
//! from the pods placed so far.

use std::sync::Arc;

use kerf_model::{Load, Request};

use super::{Rule, forecast::Forecast, reserve::Reserve, workload::Workload};
use crate::{
    cards::Catalogue,
    classes::Classes,
    room::{Host, Site, free_parts},
};

/// Repricing visits every class, so it waits until it costs each pod this many visits.
const CLASSES_PER_POD: usize = 8;

#[derive(Default)]
pub(crate) struct ExpectedWaste {
    workload: Workload,
    forecast: Forecast,
    reserve: Reserve,
    pods_since_repricing: usize,
}

impl ExpectedWaste {
    pub fn observe(&mut self, request: &Arc<Request>, host: Host) {
        self.workload.observe(request, host);
        self.pods_since_repricing += 1;
    }

    /// Catches up with the workload and the cluster, and says whether any figure has changed.
    pub fn prepare(&mut self, catalogue: &Catalogue, classes: &Classes) -> bool {
        let has_new_hardware = self.forecast.outlooks.len() < catalogue.iter().len();
        let reviews = has_new_hardware || self.workload.is_due_for_review();
        if reviews {
            self.workload.review();
            self.forecast = Forecast::new(&self.workload.tallies, catalogue, classes);
            self.reserve = Reserve::new(&self.workload.tallies, self.forecast.demand, catalogue);
        } else if self.pods_since_repricing * CLASSES_PER_POD <= classes.len() {
            return false;
        }
        self.pods_since_repricing = 0;
        self.reserve.reprice(classes) || reviews
    }
}

impl Rule for ExpectedWaste {
    fn card_cost(&self, site: Site, _: Host, card: usize, held: Load, load: Load) -> f64 {
        let leftover = &self.forecast.outlooks[site.id.0][card].leftover;
        let parts = |held| free_parts(&site.hardware.cards[card], held);
        let (before, after) = (parts(held), parts(held + load));
        let to_the_fuller = 1e-6 * leftover.free(before.0, before.1);
        leftover.waste(after.0, after.1) - leftover.waste(before.0, before.1) + to_the_fuller
    }

    fn potential(&self, site: Site) -> f64 {
        let (mut gaps, mut usable, mut scarce, mut idle) = (0.0, 0.0, 0.0, 0);
        let cards =
            site.hardware.cards.iter().zip(site.held).zip(&self.forecast.outlooks[site.id.0]);
        for ((card, &held), outlook) in cards.filter(|((_, held), _)| !held.exclusive) {
            let (memory, compute) = free_parts(card, held);
            let free = outlook.leftover.free(memory, compute);
            let waste = outlook.leftover.waste(memory, compute);
            let fillable = if held.tenants == 0 { free } else { (free - waste).clamp(0.0, free) };
            gaps += waste;
            usable += fillable;
            scarce += outlook.scarcity * fillable;
            idle += u64::from(held.tenants == 0);
        }
        // Squared, since a small shortfall is likely to be made up by pods that ask for little.
        let short = usable - self.forecast.cards_carried_by(site.free);
        let stranded = if short > 0.0 { short * short / usable } else { 0.0 };
        gaps + stranded - scarce - self.reserve.worth(site.id, idle, site.free)
    }

    fn node_cost(&self, potential: f64, after: Site) -> (f64, f64) {
        (self.potential(after) - potential, after.free_cards())
    }
}
