//! Fragmentation gradient descent, the published baseline that Kerf's policy is measured against.
//!
//! A node's fragmentation is the free GPU that a random pod of the workload could not use. The paper
//! has one GPU dimension; here a card is of use to a pod if both its memory and its compute suffice.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use kerf_model::{Load, Request};

use super::Rule;
use crate::{
    Shape,
    cards::{Catalogue, Needs},
    room::{Host, Site, free_parts},
};

/// The paper keeps the commonest shapes that make up this part of the workload.
const POPULARITY: f64 = 0.95;

/// A common request, with the millicores asked beside it and their shares of the workload.
type Typical = (Arc<Request>, Vec<(u64, f64)>);

pub(crate) struct Fgd {
    typical: Vec<Typical>,
    /// By hardware, then as in `typical`.
    needs: Vec<Vec<Needs>>,
    /// Whether compute is a second dimension.
    counts_compute: bool,
}

impl Fgd {
    pub fn new(workload: &[Shape]) -> Self {
        let mut counts: HashMap<_, (usize, Reverse<usize>)> = HashMap::new();
        for (at, shape) in workload.iter().enumerate() {
            let key = (&shape.request, shape.constraints.footprint.requests.cpu);
            counts.entry(key).or_insert((0, Reverse(at))).0 += 1;
        }
        let mut commonest: Vec<_> = counts.into_iter().collect();
        commonest.sort_by_key(|&(_, rank)| Reverse(rank));

        let mut typical: Vec<Typical> = Vec::new();
        let mut covered = 0.0;
        for ((request, millicores), (count, _)) in commonest {
            if covered >= POPULARITY * workload.len() as f64 {
                break;
            }
            covered += count as f64;
            match typical.iter_mut().find(|(known, _)| known == request) {
                Some((_, variants)) => variants.push((millicores, count as f64)),
                None => typical.push((request.clone(), vec![(millicores, count as f64)])),
            }
        }
        typical.iter_mut().flat_map(|(_, variants)| variants).for_each(|(_, n)| *n /= covered);
        Self { typical, needs: Vec::new(), counts_compute: false }
    }

    pub fn prepare(&mut self, catalogue: &Catalogue) {
        for hardware in catalogue.iter().skip(self.needs.len()) {
            let work_out = |(request, _): &Typical| Needs::new(request, hardware.cards.iter());
            let needs: Vec<Needs> = self.typical.iter().map(work_out).collect();
            let mut loads = needs.iter().flat_map(|n| &n.containers).flat_map(|need| &need.loads);
            self.counts_compute |= loads.any(|load| load.compute > 0 && !load.exclusive);
            self.needs.push(needs);
        }
    }
}

/// The paper's simulator scores in whole numbers from 0 to 100, and packs worse without rounding.
fn score(drop_in_fragmentation: f64) -> f64 {
    (100.0 / (1.0 + (-drop_in_fragmentation).exp())).floor()
}

impl Rule for Fgd {
    fn card_cost(&self, site: Site, host: Host, card: usize, held: Load, load: Load) -> f64 {
        if load.exclusive {
            return 0.0;
        }
        let mut after = site.held.to_vec();
        after[card] = held + load;
        let free = site.free.less(host).unwrap_or_default();
        self.node_cost(self.potential(site), Site { free, held: &after, ..site }).0
    }

    fn potential(&self, site: Site) -> f64 {
        let free_on = |(card, &held)| match free_parts(card, held) {
            (memory, compute) if self.counts_compute => (memory + compute) / 2.0,
            (memory, _) => memory,
        };
        let free: Vec<f64> = site.hardware.cards.iter().zip(site.held).map(free_on).collect();
        let all: f64 = free.iter().sum();
        let unusable = |((_, variants), needs): (&Typical, &Needs)| {
            let usable: f64 = needs.containers.first().map_or(0.0, |need| {
                let open = needs.open(need, site.hardware, site.held, site.held);
                if open.len() < need.cards { 0.0 } else { open.iter().map(|at| free[at]).sum() }
            });
            let lost =
                |millicores| if millicores > site.free.millicores { all } else { all - usable };
            variants.iter().map(|&(millicores, share)| share * lost(millicores)).sum::<f64>()
        };
        self.typical.iter().zip(&self.needs[site.id.0]).map(unusable).sum()
    }

    fn node_cost(&self, potential: f64, after: Site) -> (f64, f64) {
        (-score(potential - self.potential(after)), 0.0)
    }
}
