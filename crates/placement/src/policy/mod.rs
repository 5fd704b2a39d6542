//! How to choose among the places that fit.

mod fgd;
mod forecast;
mod leftover;
mod reserve;
mod simple;
mod waste;
mod workload;

use std::sync::Arc;

use kerf_model::{Load, Packing, Request};

use self::{fgd::Fgd, simple::Simple, waste::ExpectedWaste};
use crate::{
    Resident, Shape,
    cards::{Catalogue, Hardware, Needs, Plan},
    classes::Classes,
    room::{Host, Site},
};

/// A way to pack. Every one of them places a pod that fits.
#[derive(Clone, Debug, Default)]
pub enum Policy {
    /// Where the least room is expected to go to waste, judging by the pods placed so far.
    #[default]
    Kerf,
    /// The node with the least room left, and its fullest card.
    BestFit,
    /// The emptiest node, and its emptiest card.
    Spread,
    /// Fragmentation gradient descent (Weng et al., USENIX ATC 2023), which is told the workload.
    Fgd(Vec<Shape>),
}

/// What a place costs; the least wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    /// In millionths, so that rounding errors do not break ties.
    value: i32,
    tie: i32,
}

/// One policy's view of nodes and cards.
trait Rule {
    /// What it costs to add `load` to a card that bears `held`, for a pod that takes `host`.
    fn card_cost(&self, site: Site, host: Host, card: usize, held: Load, load: Load) -> f64;

    /// A figure for a room, which is kept for as long as the room and the rule stay as they are.
    fn potential(&self, _site: Site) -> f64 {
        0.0
    }

    /// What it costs to turn a room of this potential into `after`, and what breaks a tie.
    fn node_cost(&self, potential: f64, after: Site) -> (f64, f64);
}

/// A policy, with what it has learnt.
pub(crate) enum Packer {
    Kerf(ExpectedWaste),
    Simple(Simple),
    Fgd(Fgd),
}

/// Weighs places for one pod, by the cluster's policy or the pod's own wishes.
pub(crate) struct Judge<'a> {
    pub request: &'a Arc<Request>,
    pub wanted: Host,
    policy: &'a dyn Rule,
    nodes: &'a dyn Rule,
    cards: &'a dyn Rule,
}

impl Default for Packer {
    fn default() -> Self {
        Self::new(Policy::default())
    }
}

impl Packer {
    pub fn new(policy: Policy) -> Self {
        match policy {
            Policy::Kerf => Self::Kerf(ExpectedWaste::default()),
            Policy::BestFit => Self::Simple(Simple::BestFit),
            Policy::Spread => Self::Simple(Simple::Emptiest),
            Policy::Fgd(workload) => Self::Fgd(Fgd::new(&workload)),
        }
    }

    /// Learns from a pod that has been given a node.
    pub fn observe(&mut self, resident: &Resident) {
        if let (Self::Kerf(rule), Some(request)) = (self, &resident.request) {
            rule.observe(request, Host::of(&resident.footprint.requests));
        }
    }

    /// Gets ready to judge, and says whether earlier costs and potentials have lapsed.
    pub fn prepare(&mut self, catalogue: &Catalogue, classes: &Classes) -> bool {
        match self {
            Self::Kerf(rule) => rule.prepare(catalogue, classes),
            Self::Simple(_) => false,
            Self::Fgd(rule) => {
                rule.prepare(catalogue);
                false
            }
        }
    }

    pub fn judge<'a>(&'a self, shape: &'a Shape) -> Judge<'a> {
        let policy: &dyn Rule = match self {
            Self::Kerf(rule) => rule,
            Self::Simple(rule) => rule,
            Self::Fgd(rule) => rule,
        };
        let rule_for = |wish| match wish {
            None => policy,
            Some(Packing::Binpack) => &Simple::Fullest,
            Some(Packing::Spread) => &Simple::Emptiest,
        };
        Judge {
            request: &shape.request,
            wanted: Host::of(&shape.constraints.footprint.requests),
            policy,
            nodes: rule_for(shape.request.preferences.nodes),
            cards: rule_for(shape.request.preferences.cards),
        }
    }
}

impl Judge<'_> {
    /// The cards that the pod would get, whatever CPU and host memory are free.
    pub fn plan(&self, site: Site, needs: &Needs) -> Option<Plan> {
        let cost = |card, held, load| self.cards.card_cost(site, self.wanted, card, held, load);
        needs.plan(site.hardware, site.held, &cost)
    }

    /// What the place costs, if the pod fits. `potential` caches the policy's figure for the room.
    pub fn weigh(&self, site: Site, needs: &Needs, potential: &mut Option<f64>) -> Option<Cost> {
        let free = site.free.less(self.wanted)?;
        let plan = self.plan(site, needs)?;
        let mut held = site.held.to_vec();
        for card in plan.cards().iter() {
            held[card] = held[card] + needs.footprint(&plan, card);
        }
        let potential = *potential.get_or_insert_with(|| self.policy.potential(site));
        let (cost, tie) = self.nodes.node_cost(potential, Site { free, held: &held, ..site });
        // Talking across NUMA nodes counts for as much as a wasted card.
        let longest = plan.0.iter().map(|&set| site.hardware.span(set).0).max().unwrap_or(0);
        let distance = f64::from(longest) / f64::from(Hardware::FARTHEST);
        Some(Cost { value: millionths(cost + distance), tie: millionths(tie) })
    }
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates, which keeps the order")]
fn millionths(value: f64) -> i32 {
    (value * 1e6 + 0.5f64.copysign(value)) as i32
}
