//! How many whole cards waiting slices need.

use kerf_model::Phase::Lasting;
use kerf_placement::{Pod, placeholders};

use crate::fixtures::*;

fn sized(pods: &[Pod]) -> Vec<(u32, Vec<usize>)> {
    let placeholders = placeholders(&pods.iter().collect::<Vec<_>>(), &card("new", 0));
    placeholders.into_iter().map(|placeholder| (placeholder.cards, placeholder.pods)).collect()
}

#[test]
fn eight_slices_of_10gi_need_exactly_two_l40s() {
    let pods: Vec<Pod> = (0..8).map(|n| slice(&n.to_string(), 10)).collect();
    assert_eq!(sized(&pods), [(1, vec![0, 1, 2, 3]), (1, vec![4, 5, 6, 7])]);
}

#[test]
fn compute_needs_cards_as_memory_does() {
    let pods = ["a", "b", "c"].map(|name| pod(name, vec![container(Lasting, 1, share(1, 60))]));
    assert_eq!(sized(&pods).len(), 3);
}

#[test]
fn a_pod_on_several_cards_gets_them_on_one_node_and_shares_them() {
    let pods = [pod("wide", vec![container(Lasting, 2, share(30, 0))]), slice("small", 10)];
    assert_eq!(sized(&pods), [(2, vec![0, 1])]);
}

#[test]
fn a_pod_that_the_card_cannot_serve_asks_for_none() {
    let other_model = slice("b", 1).asking(|request| request.selector.models = vec!["T4".into()]);
    assert_eq!(sized(&[slice("a", 60), other_model, slice("c", 1)]), [(1, vec![2])]);
}
