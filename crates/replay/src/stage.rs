//! Puts a trace into the terms of the controller's [`Cluster`].

use std::{collections::HashMap, sync::Arc};

use kerf_model::{
    Ask, Bytes, Card, CardId, ContainerRequest, GrantId, MemoryAsk, Phase, Request, Selector, Slice,
};
use kerf_placement::{
    Cluster, Gpus, Pod, Policy, Shape,
    constraints::{Constraints, Name, NodeFacts, Resources},
};

use crate::{PodRow, PolicyName, Trace, trace::CARD};

/// A cluster with the trace's nodes, ready for its pods.
pub(crate) struct Stage {
    cluster: Cluster,
    shapes: Vec<Shape>,
    /// For each of the trace's pods, its position in `shapes`.
    shape_of: Vec<usize>,
    rows: HashMap<Name, usize>,
    /// Nobody reads the messages that would name a pod.
    anonymous: Name,
    pub decisions: u64,
}

/// Where a pod was put.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    /// The node's position in the trace.
    pub node: usize,
    /// The indices of its cards.
    pub cards: Vec<u32>,
}

/// A trace's model names match exactly, and a selector's match by words, so each gets one word.
#[derive(Default)]
struct Models<'a>(HashMap<&'a str, usize>);

impl<'a> Models<'a> {
    fn word(&mut self, model: &'a str) -> String {
        let next = self.0.len();
        format!("M{}", self.0.entry(model).or_insert(next))
    }
}

impl Stage {
    /// `nodes` are positions in the trace, in the order in which they join.
    pub fn new(trace: &Trace, nodes: &[usize], policy: PolicyName) -> Self {
        let mut models = Models::default();
        let (mut shapes, mut known) = (Vec::new(), HashMap::new());
        let mut shape_of = Vec::with_capacity(trace.pods.len());
        for pod in &trace.pods {
            let key = (pod.millicores, pod.mib, pod.cards, pod.milli, pod.compute, &pod.models);
            shape_of.push(*known.entry(key).or_insert_with(|| {
                shapes.push(shape(pod, &mut models));
                shapes.len() - 1
            }));
        }
        let mut cluster = Cluster::new(match policy {
            PolicyName::Kerf => Policy::Kerf,
            PolicyName::BestFit => Policy::BestFit,
            PolicyName::Spread => Policy::Spread,
            PolicyName::Fgd => Policy::Fgd(shape_of.iter().map(|&at| shapes[at].clone()).collect()),
        });
        let mut rows = HashMap::new();
        for &row in nodes {
            let node = &trace.nodes[row];
            let (name, model) = (Name::from(node.name.as_str()), models.word(&node.model));
            let card = |index: u32| {
                Card::new(CardId::new(index.to_string()), index, &model, Bytes::mib(CARD.into()))
            };
            let cards = (0..node.cards).map(|index| card(index).into()).collect();
            let allocatable = Resources::new(node.millicores, Bytes::mib(node.mib));
            cluster.set_node(NodeFacts::new(name.clone(), allocatable));
            cluster.set_gpus(&name, Some(Gpus { cards, ..Gpus::default() }));
            rows.insert(name, row);
        }
        Self { cluster, shapes, shape_of, rows, anonymous: Name::default(), decisions: 0 }
    }

    /// A number that pods share if they ask for the same.
    pub fn shape_of(&self, row: usize) -> usize {
        self.shape_of[row]
    }

    /// Places the trace's pod at `row`, if it fits, as the arrival of this number.
    pub fn place(&mut self, arrival: usize, row: usize) -> Option<Seat> {
        self.decisions += 1;
        let shape = self.shapes[self.shape_of[row]].clone();
        let pod = Pod { id: id(arrival), name: self.anonymous.clone(), shape };
        let placement = self.cluster.decide(&pod)?;
        self.cluster.set_pod(&placement.node, pod.resident(&placement));
        let shares = placement.containers.iter().flat_map(|container| &container.shares);
        let cards = shares.flat_map(|share| share.card.as_str().parse()).collect();
        Some(Seat { node: self.rows[&placement.node], cards })
    }

    pub fn remove(&mut self, arrival: usize) {
        self.cluster.remove_pod(&id(arrival));
    }
}

fn id(arrival: usize) -> GrantId {
    GrantId::new(arrival.to_string())
}

fn shape<'a>(pod: &'a PodRow, models: &mut Models<'a>) -> Shape {
    let mut request = Request::default();
    if pod.cards > 0 {
        let slice = Slice::new(MemoryAsk::Exactly(Bytes::mib(pod.milli.into())), pod.compute);
        let ask = if pod.is_whole() { Ask::Whole } else { Ask::Slice(slice) };
        let (name, phase) = (String::new(), Phase::Lasting);
        request.containers.push(ContainerRequest { name, phase, cards: pod.cards, ask });
        let models = pod.models.iter().map(|model| models.word(model).into()).collect();
        request.selector = Selector { models, ..Selector::default() };
    }
    Shape {
        priority: 0,
        request: Arc::new(request),
        constraints: Arc::new(Constraints::new(Resources::new(
            pod.millicores,
            Bytes::mib(pod.mib),
        ))),
        preempts: false,
    }
}
