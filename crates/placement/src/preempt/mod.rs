//! Making room for a pod by evicting pods of lower priority.

mod search;

use kerf_model::GrantId;

use self::search::{Search, Toll};
use crate::{
    Cluster, Placement, Pod, Resident, Shape,
    cards::NeedsByNode,
    constraints::{Name, NodeId},
};

/// A disruption budget. It is never exceeded.
pub struct Budget<'a> {
    /// How many more of its pods may be evicted.
    pub allowed: u32,
    /// Whether a pod is one of them.
    pub covers: Box<dyn Fn(&Resident) -> bool + 'a>,
}

/// Where a pod will fit once some others are gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// The room that is being made.
    pub placement: Placement,
    /// The pods to evict; none if those that are already leaving free enough.
    pub victims: Vec<Victim>,
}

/// A pod to evict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    /// Its UID.
    pub id: GrantId,
    /// Its `namespace/name`.
    pub name: Name,
}

impl Cluster {
    /// The least harmful way to make room for a pod that does not fit: the lowest priority for the
    /// highest victim, then the fewest victims, then the lowest priorities for the rest.
    ///
    /// Nothing changes: follow with [`nominate`](Self::nominate), then evict.
    pub fn preempt(&mut self, pod: &Pod, budgets: &[Budget]) -> Option<Preemption> {
        let shape = &pod.shape;
        let outranks_some = self.priorities.keys().next().is_some_and(|low| *low < shape.priority);
        if !shape.preempts || !(outranks_some || self.nominees.contains_key(&pod.id)) {
            return None;
        }
        self.prepare();
        self.without_nomination(&pod.id, |cluster, nominated| {
            cluster.cheapest_preemption(shape, budgets, nominated)
        })
    }

    fn cheapest_preemption(
        &self,
        shape: &Shape,
        budgets: &[Budget],
        nominated: Option<(NodeId, &[GrantId])>,
    ) -> Option<Preemption> {
        let filter = self.index.filter(&shape.constraints).ok()?;
        let mut needs = NeedsByNode::new(&shape.request);
        let (home, awaited) = nominated.unzip();
        let mut best: Option<(Toll, NodeId, Vec<bool>, Vec<usize>)> = None;
        for id in home.into_iter().chain(self.by_name.values().copied()) {
            let node = self.node(id);
            let hardware = &self.catalogue[node.hardware];
            let Some(needs) = self.classes.of(id).and_then(|_| needs.on(node, hardware)) else {
                continue;
            };
            let awaited = awaited.unwrap_or_default();
            let leaving = node.leaving(shape.priority, awaited);
            // Where nobody leaves and nobody need leave, the pod waits for something else.
            let must_evict = home != Some(id) && !leaving.contains(&true);
            let search = Search::new(self, shape, id, &needs, &filter, budgets, leaving);
            if let Some(found) = search.cheaper_than(best.as_ref().map(|best| best.0))
                && !(must_evict && found.victims.is_empty())
            {
                let is_free = found.victims.is_empty();
                best = Some((found.toll, id, found.gone, found.victims));
                if is_free {
                    break;
                }
            }
        }
        let (_, id, gone, victims) = best?;
        let node = self.node(id);
        let victims = victims.iter().flat_map(|&at| &node.tenants[at].resident);
        Some(Preemption {
            placement: self.placement(shape, id, &node.held(|at, _| !gone[at]))?,
            victims: victims
                .map(|pod| Victim { id: pod.id.clone(), name: pod.name.clone() })
                .collect(),
        })
    }
}
