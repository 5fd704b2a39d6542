//! Short ways to say what a test's cluster holds.

use std::sync::Arc;

use kerf_model::{
    Ask, Bytes, Card, CardId, ContainerRequest, GrantId, Load, MemoryAsk, Percent, Phase, Request,
    Slice,
};
use kerf_placement::{
    Booked, Cluster, Gpus, Placement, Pod, Resident, Shape,
    constraints::{Constraints, NodeFacts, Resources},
};

pub fn card(node: &str, index: u32) -> Card {
    Card::new(CardId::new(format!("{node}/{index}")), index, "NVIDIA L40S", Bytes::gib(48))
}

pub fn gpus(node: &str, cards: u32) -> Gpus {
    Gpus { cards: (0..cards).map(|index| card(node, index).into()).collect(), ..Gpus::default() }
}

pub fn facts(node: &str) -> NodeFacts {
    NodeFacts::new(node, Resources::new(16_000, Bytes::gib(256)))
}

/// Nodes `n1`, `n2`, … with so many 48Gi cards and 16 CPUs each.
pub fn cluster(cards: &[u32]) -> Cluster {
    let mut cluster = Cluster::default();
    for (number, &cards) in (1..).zip(cards) {
        let node = format!("n{number}");
        cluster.set_node(facts(&node));
        cluster.set_gpus(&node, Some(gpus(&node, cards)));
    }
    cluster
}

pub fn share(gib: u64, compute: u64) -> Ask {
    Ask::Slice(Slice::new(MemoryAsk::Exactly(Bytes::gib(gib)), Percent::clamped(compute)))
}

pub fn container(phase: Phase, cards: u32, ask: Ask) -> ContainerRequest {
    ContainerRequest { name: "main".into(), phase, cards, ask }
}

pub fn pod(name: &str, containers: Vec<ContainerRequest>) -> Pod {
    let request = Arc::new(Request { containers, ..Request::default() });
    let shape = Shape { priority: 0, request, constraints: Arc::default(), preempts: true };
    Pod { id: GrantId::new(name), name: format!("default/{name}").into(), shape }
}

pub fn slice(name: &str, gib: u64) -> Pod {
    pod(name, vec![container(Phase::Lasting, 1, share(gib, 0))])
}

pub fn whole(name: &str, cards: u32) -> Pod {
    pod(name, vec![container(Phase::Lasting, cards, Ask::Whole)])
}

pub trait Tweak: Sized {
    fn ranked(self, priority: i32) -> Self;
    fn asking(self, change: impl FnOnce(&mut Request)) -> Self;
    fn constrained(self, change: impl FnOnce(&mut Constraints)) -> Self;

    fn with_cpus(self, cpus: u64) -> Self {
        self.constrained(|pod| Arc::make_mut(&mut pod.footprint).requests.cpu = cpus * 1000)
    }
}

impl Tweak for Pod {
    fn ranked(mut self, priority: i32) -> Self {
        self.shape.priority = priority;
        self
    }

    fn asking(mut self, change: impl FnOnce(&mut Request)) -> Self {
        change(Arc::make_mut(&mut self.shape.request));
        self
    }

    fn constrained(mut self, change: impl FnOnce(&mut Constraints)) -> Self {
        change(Arc::make_mut(&mut self.shape.constraints));
        self
    }
}

/// Decides and records, as the controller does.
pub fn place(cluster: &mut Cluster, pod: &Pod) -> Option<Placement> {
    let placement = cluster.decide(pod)?;
    cluster.set_pod(&placement.node, pod.resident(&placement));
    Some(placement)
}

/// Puts a pod on the card of the test's choice.
pub fn put(cluster: &mut Cluster, node: &str, index: u32, pod: Pod) -> Resident {
    let pod = pod.asking(|request| request.selector.indices = vec![index]);
    let resident = pod.resident(&cluster.decide_on(&pod, node).expect("the card has room"));
    cluster.set_pod(node, resident.clone());
    resident
}

/// The ids of each container's cards, such as `n1/0 n1/1; n1/0`.
pub fn cards_of(placement: Option<Placement>) -> String {
    let containers =
        placement.into_iter().flat_map(|placement| placement.containers).map(|grant| {
            grant.shares.iter().map(|share| share.card.as_str()).collect::<Vec<_>>().join(" ")
        });
    containers.collect::<Vec<_>>().join("; ")
}

pub fn booked(id: &str, card: &str, gib: u64) -> Booked {
    let load = Load { memory: Bytes::gib(gib), tenants: 1, ..Load::default() };
    Booked { id: GrantId::new(id), holder: id.into(), cards: vec![(CardId::new(card), load)] }
}

pub fn fits(cluster: &mut Cluster, gib: u64) -> bool {
    cluster.decide(&slice("probe", gib)).is_some()
}
