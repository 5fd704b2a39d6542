//! How many whole cards some waiting slices need, in the terms that node autoscalers understand.

use std::sync::Arc;

use kerf_model::{Card, CardId, Load, Request};

use crate::{
    Cluster, Gpus, Pod, Shape,
    cards::{CardSet, Catalogue, Needs},
    constraints::{NodeFacts, Resources},
};

/// Whole cards on one node, and the pods that would share them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placeholder {
    /// How many cards; more than one only for a pod that cannot do with one.
    pub cards: u32,
    /// The pods, by their position in the list that was given.
    pub pods: Vec<usize>,
}

/// Packs the pods, in the order given, onto as many copies of `card` as they need. A pod that no
/// number of them would serve is in no placeholder.
pub fn placeholders(pods: &[&Pod], card: &Card) -> Vec<Placeholder> {
    let mut cluster = Cluster::default();
    let mut placeholders: Vec<Placeholder> = Vec::new();
    for (at, &pod) in pods.iter().enumerate() {
        // The node that is bought is sized for whatever else the pods ask.
        let shape = Shape { constraints: Arc::default(), ..pod.shape.clone() };
        let pod = Pod { shape, ..pod.clone() };
        let placement = cluster.decide(&pod).or_else(|| {
            let cards = fewest_cards(&pod.shape.request, card)?;
            let name = placeholders.len().to_string();
            cluster.set_node(NodeFacts::new(name.as_str(), Resources::default()));
            let states = copies(card, cards).into_iter().map(Into::into).collect();
            cluster.set_gpus(&name, Some(Gpus { cards: states, ..Gpus::default() }));
            placeholders.push(Placeholder { cards, pods: Vec::new() });
            cluster.decide(&pod)
        });
        if let Some(placement) = placement
            && let Some(id) = cluster.node_id(&placement.node)
        {
            placeholders[id.0 as usize].pods.push(at);
            cluster.set_pod(&placement.node, pod.resident(&placement));
        }
    }
    placeholders
}

fn fewest_cards(request: &Request, card: &Card) -> Option<u32> {
    let counts = || request.containers.iter().map(|container| container.cards);
    let enough = counts().fold(0, u32::saturating_add);
    let mut catalogue = Catalogue::default();
    (counts().max()?..=enough).take_while(|&n| n as usize <= CardSet::CAPACITY).find(|&n| {
        let cards = copies(card, n);
        let hardware = catalogue.intern(cards.iter());
        let empty = vec![Load::default(); cards.len()];
        Needs::new(request, cards.iter()).fit(&catalogue[hardware], &empty)
    })
}

fn copies(card: &Card, count: u32) -> Vec<Card> {
    let copy =
        |index: u32| Card::new(CardId::new(index.to_string()), index, &card.model, card.memory);
    (0..count).map(copy).collect()
}
