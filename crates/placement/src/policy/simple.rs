//! The rules that look only at how full a place is.

use kerf_model::Load;

use super::Rule;
use crate::room::{Host, Site, free_part};

/// Best fit counts this many CPUs as one card, the ratio of a common 8-card server.
const CPUS_PER_CARD: f64 = 16.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Simple {
    /// The least left of cards and CPU together.
    BestFit,
    /// The smallest part left of the node's cards.
    Fullest,
    /// The largest part left.
    Emptiest,
}

impl Rule for Simple {
    fn card_cost(&self, site: Site, _: Host, card: usize, held: Load, _: Load) -> f64 {
        let free = free_part(&site.hardware.cards[card], held);
        if *self == Self::Emptiest { -free } else { free }
    }

    fn node_cost(&self, _: f64, after: Site) -> (f64, f64) {
        let cpus = after.free.millicores as f64 / 1000.0 / CPUS_PER_CARD;
        let part = after.free_cards() / after.held.len().max(1) as f64;
        match self {
            Self::BestFit => (after.free_cards() + cpus, 0.0),
            Self::Fullest => (part, cpus),
            Self::Emptiest => (-part, -cpus),
        }
    }
}
