//! For each shape of pod, the classes that fit it, best first.
//!
//! A ranking is brought up to date only when its shape comes again, and then weighs only the classes
//! that have changed. So a decision costs about one weighing per common shape, however many nodes
//! there are.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    ops::ControlFlow,
    sync::Arc,
};

use kerf_model::Request;

use crate::{
    cards::{Catalogue, Needs},
    classes::{Class, Classes, Stamp},
    constraints::NodeId,
    policy::{Cost, Judge},
    room::Host,
};

/// Bounds on what is kept. Past either, the rankings used least lately are dropped.
const MOST_SHAPES: usize = 2_048;
const ENTRIES_PER_CLASS: usize = 128;
const SPARE_ENTRIES: usize = 200_000;

/// The rankings of the shapes seen lately.
#[derive(Debug, Default)]
pub(crate) struct Rankings {
    by_shape: HashMap<(Host, Arc<Request>), Ranking>,
    uses: u64,
    /// No fewer than the entries of all rankings.
    entries: usize,
}

/// The classes that fit one shape.
#[derive(Debug, Default)]
pub(crate) struct Ranking {
    /// Entries of classes that have since changed are dropped as they surface.
    heap: BinaryHeap<Reverse<(Cost, NodeId, Stamp)>>,
    /// By hardware.
    needs: Vec<Needs>,
    seen: u64,
    last_use: u64,
}

impl Rankings {
    pub fn clear(&mut self) {
        self.by_shape.clear();
        self.entries = 0;
    }

    /// The up-to-date ranking for the pod of `judge`, whose selector must name no card by its id.
    pub fn of(
        &mut self,
        judge: &Judge,
        classes: &mut Classes,
        catalogue: &Catalogue,
    ) -> &mut Ranking {
        self.trim(SPARE_ENTRIES + ENTRIES_PER_CLASS * classes.len());
        self.uses += 1;
        let ranking = self.by_shape.entry((judge.wanted, judge.request.clone())).or_default();
        ranking.last_use = self.uses;
        let before = ranking.heap.len();
        ranking.catch_up(judge, classes, catalogue);
        self.entries += ranking.heap.len().saturating_sub(before);
        ranking
    }

    fn trim(&mut self, most_entries: usize) {
        if self.entries <= most_entries && self.by_shape.len() < MOST_SHAPES {
            return;
        }
        let mut recent: Vec<_> = self.by_shape.drain().collect();
        recent.sort_by_key(|(_, ranking)| Reverse(ranking.last_use));
        self.entries = 0;
        for (shape, ranking) in recent.into_iter().take(MOST_SHAPES / 2) {
            if self.entries + ranking.heap.len() > most_entries / 4 * 3 {
                break;
            }
            self.entries += ranking.heap.len();
            self.by_shape.insert(shape, ranking);
        }
    }
}

impl Ranking {
    fn catch_up(&mut self, judge: &Judge, classes: &mut Classes, catalogue: &Catalogue) {
        let new = catalogue.iter().skip(self.needs.len());
        self.needs.extend(new.map(|hardware| Needs::new(judge.request, hardware.cards.iter())));
        classes.catch_up(&mut self.seen, |class| {
            let site = class.room.on(&catalogue[class.room.hardware]);
            let cost = judge.weigh(site, &self.needs[site.id.0], &mut class.potential);
            if let (Some(cost), Some(&first)) = (cost, class.members.first()) {
                self.heap.push(Reverse((cost, first, class.stamp)));
            }
        });
        if self.heap.len() > classes.len() + 64 {
            self.heap.retain(|Reverse((.., stamp))| classes.get(*stamp).is_some());
        }
    }

    /// Visits the classes, best first, until told to stop.
    pub fn walk(
        &mut self,
        classes: &Classes,
        mut visit: impl FnMut(Cost, &Class) -> ControlFlow<()>,
    ) {
        let mut passed = Vec::new();
        while let Some(&Reverse(entry @ (cost, _, stamp))) = self.heap.peek() {
            if let Some(class) = classes.get(stamp) {
                if visit(cost, class).is_break() {
                    break;
                }
                passed.push(Reverse(entry));
            }
            self.heap.pop();
        }
        self.heap.extend(passed);
    }
}
