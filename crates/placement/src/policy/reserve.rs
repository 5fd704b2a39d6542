//! Keeps room for pods that need several cards, by pricing it as it grows scarce.

use super::workload::Tally;
use crate::{
    cards::{Catalogue, HardwareId},
    classes::Classes,
    room::Host,
};

/// Only the commonest multi-card shapes count.
const MOST_SHAPES: usize = 32;

/// What a card in a usable group is worth, in cards: always, for each part of the demand that such
/// pods make; and on top of that, when no more groups are left than they are likely to need.
const BASE_PRICE: f64 = 0.02;
const SCARCE_PRICE: f64 = 0.2;

/// Prices move in steps, since each move makes every ranking lapse.
const STEPS: f64 = 4.0;

#[derive(Default)]
pub(super) struct Reserve(Vec<Group>);

/// One shape of multi-card pod.
struct Group {
    cards: u64,
    host: Host,
    /// By hardware, whether its cards will do.
    suits: Vec<bool>,
    /// Its part of all demand.
    share: f64,
    price: f64,
}

impl Reserve {
    /// `demand` is that of all `tallies`, in cards.
    pub fn new(tallies: &[Tally], demand: f64, catalogue: &Catalogue) -> Self {
        let group = |tally: &Tally| {
            let (cards, host) = tally.group?;
            let suits = catalogue.iter().map(|hardware| {
                hardware.cards.iter().any(|card| tally.request.selector.accepts(card))
            });
            let share = (tally.pods * f64::from(cards) / demand).min(1.0);
            Some(Group { cards: cards.into(), host, suits: suits.collect(), share, price: 0.0 })
        };
        Self(tallies.iter().filter_map(group).take(MOST_SHAPES).collect())
    }

    /// Sets each price by the room that is left, and says whether any has moved.
    pub fn reprice(&mut self, classes: &Classes) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let (mut idle_cards, mut places) = (0.0, vec![0.0; self.0.len()]);
        for class in classes.iter() {
            let (room, nodes) = (&class.room, class.members.len() as f64);
            let idle = room.held.iter().filter(|held| held.tenants == 0).count() as u64;
            idle_cards += nodes * idle as f64;
            for (places, group) in places.iter_mut().zip(&self.0) {
                *places += nodes * group.places(room.hardware, idle, room.free) as f64;
            }
        }
        let mut moved = false;
        for (group, places) in self.0.iter_mut().zip(places) {
            // As many as will come before the cluster is full, and two standard deviations more.
            let expected = group.share * idle_cards / group.cards as f64;
            let pressure = ((expected + 2.0 * expected.sqrt()) / places.max(0.1)).min(1.0);
            let scarcity = (pressure * pressure * STEPS).floor() / STEPS;
            let price = BASE_PRICE * group.share + SCARCE_PRICE * scarcity;
            moved |= price != group.price;
            group.price = price;
        }
        moved
    }

    /// What a node's idle cards are worth to multi-card pods.
    pub fn worth(&self, hardware: HardwareId, idle: u64, free: Host) -> f64 {
        let cards = |group: &Group| (group.places(hardware, idle, free) * group.cards) as f64;
        if idle < 2 { 0.0 } else { self.0.iter().map(|group| group.price * cards(group)).sum() }
    }
}

impl Group {
    /// How many such pods a node could take.
    fn places(&self, hardware: HardwareId, idle: u64, free: Host) -> u64 {
        if idle < self.cards || !self.suits[hardware.0] {
            return 0;
        }
        let times = |free: u64, wanted: u64| free.checked_div(wanted).unwrap_or(u64::MAX);
        (idle / self.cards)
            .min(times(free.millicores, self.host.millicores))
            .min(times(free.memory.get(), self.host.memory.get()))
    }
}
