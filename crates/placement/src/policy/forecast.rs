//! What the workload seen so far means for each card.

use std::sync::Arc;

use kerf_model::Card;

use super::{
    leftover::{Leftover, Size},
    workload::Tally,
};
use crate::{
    cards::Catalogue,
    classes::Classes,
    room::{Host, free_parts},
};

/// What a card of a model that some pods insist on is worth above others, in cards, for each
/// multiple of its fair part of the demand that those pods put on it; and the most multiples.
const SCARCITY: f64 = 0.2;
const MOST_PRESSURE: f64 = 1.5;

#[derive(Default)]
pub(super) struct Forecast {
    /// By hardware, then by card.
    pub outlooks: Vec<Vec<Outlook>>,
    /// All the GPU that the workload asked for, in cards.
    pub demand: f64,
    /// The CPU and host memory that its GPU pods asked for beside that.
    millicores: f64,
    host_bytes: f64,
}

/// The forecast for one model of card.
#[derive(Clone)]
pub(super) struct Outlook {
    pub leftover: Arc<Leftover>,
    /// What keeping one such card free is worth to the pods that cannot use others.
    pub scarcity: f64,
}

/// The supply of one model of card, and the demand for it.
struct Market<'a> {
    card: &'a Card,
    cards: f64,
    slices: Vec<Size>,
    /// In cards, from pods that some model will not serve.
    choosy_demand: f64,
}

impl Forecast {
    pub fn new(tallies: &[Tally], catalogue: &Catalogue, classes: &Classes) -> Self {
        let mut markets = markets(catalogue, classes);
        let mut forecast = Self::default();
        for tally in tallies.iter().filter(|tally| !tally.request.containers.is_empty()) {
            forecast.millicores += tally.millicores;
            forecast.host_bytes += tally.host_bytes;
            forecast.demand += spread_over(&mut markets, tally);
        }

        let cards: f64 = markets.iter().map(|market| market.cards).sum();
        let mut outlooks: Vec<Outlook> = Vec::new();
        for market in &markets {
            let twin =
                markets.iter().zip(&outlooks).find(|(other, _)| other.slices == market.slices);
            let leftover = twin.map_or_else(
                || Arc::new(Leftover::new(&market.slices)),
                |(_, outlook)| outlook.leftover.clone(),
            );
            let fair_part = forecast.demand * market.cards / cards.max(1.0);
            let pressure = market.choosy_demand / fair_part.max(f64::MIN_POSITIVE);
            outlooks.push(Outlook { leftover, scarcity: SCARCITY * pressure.min(MOST_PRESSURE) });
        }
        let outlook = |card| Some(outlooks[markets.iter().position(|m| m.sells(card))?].clone());
        forecast.outlooks = catalogue
            .iter()
            .map(|build| build.cards.iter().filter_map(outlook).collect())
            .collect();
        forecast
    }

    /// How many cards' worth of pods this much CPU and host memory can carry.
    pub fn cards_carried_by(&self, free: Host) -> f64 {
        let by = |free: u64, asked: f64| {
            if asked > 0.0 { free as f64 * self.demand / asked } else { f64::INFINITY }
        };
        by(free.millicores, self.millicores).min(by(free.memory.get(), self.host_bytes))
    }
}

impl Market<'_> {
    fn sells(&self, card: &Card) -> bool {
        self.card.memory == card.memory && self.card.model == card.model
    }
}

fn markets<'a>(catalogue: &'a Catalogue, classes: &Classes) -> Vec<Market<'a>> {
    let mut nodes = vec![0; catalogue.iter().len()];
    classes.iter().for_each(|class| nodes[class.room.hardware.0] += class.members.len());
    let mut markets: Vec<Market> = Vec::new();
    for (hardware, nodes) in catalogue.iter().zip(nodes) {
        for card in &hardware.cards {
            let cards = nodes as f64;
            match markets.iter_mut().find(|market| market.sells(card)) {
                Some(market) => market.cards += cards,
                None => {
                    markets.push(Market { card, cards, slices: Vec::new(), choosy_demand: 0.0 })
                }
            }
        }
    }
    markets
}

/// Adds some pods to the markets that serve them, and returns their demand in cards.
fn spread_over(markets: &mut [Market], tally: &Tally) -> f64 {
    let mut demand = 0.0;
    for container in &tally.request.containers {
        let load_on = |market: &Market| {
            let load = container.ask.share_of(market.card).ok()?.load();
            let suits = tally.request.selector.accepts_model(&market.card.model);
            (suits && load.memory <= market.card.memory).then_some(load)
        };
        let serving = markets.iter().filter(|market| load_on(market).is_some());
        let cards: f64 = serving.map(|market| market.cards).sum();
        let is_choosy =
            markets.iter().any(|market| market.cards > 0.0 && load_on(market).is_none());
        let count = tally.pods * f64::from(container.cards);
        for market in &mut *markets {
            let Some(load) = load_on(market) else { continue };
            let (memory, compute) = free_parts(market.card, load);
            let (memory, compute) = (1.0 - memory, 1.0 - compute);
            if !load.exclusive {
                market.slices.push(Size { memory, compute, count });
            }
            let size = if compute > 0.0 { (memory + compute) / 2.0 } else { memory };
            let here = count * size * market.cards / cards.max(1.0);
            market.choosy_demand += if is_choosy { here } else { 0.0 };
            demand += here;
        }
    }
    demand
}
