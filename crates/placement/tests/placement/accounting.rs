//! What is free follows from nodes, pods and books, in whatever order they come.

use std::sync::Arc;

use kerf_model::{Bytes, GrantId};
use kerf_placement::{Cluster, Gpus, Placement};

use crate::fixtures::*;

fn most_free(cluster: &mut Cluster) -> u64 {
    (1..=48).take_while(|&gib| fits(cluster, gib)).last().unwrap_or(0)
}

#[test]
fn a_grant_that_is_both_proposed_and_booked_counts_once_at_the_larger_size() {
    let mut cluster = cluster(&[1]);
    place(&mut cluster, &slice("a", 20));
    for (in_book, free) in [(20, 28), (30, 18), (10, 28)] {
        cluster.set_book("n1", vec![booked("a", "n1/0", in_book)]);
        assert_eq!(most_free(&mut cluster), free);
    }
}

#[test]
fn a_grant_booked_on_another_card_than_was_proposed_covers_both() {
    let mut cluster = cluster(&[2]);
    put(&mut cluster, "n1", 0, slice("a", 20));
    cluster.set_book("n1", vec![booked("a", "n1/1", 20)]);
    assert_eq!(most_free(&mut cluster), 28);
}

#[test]
fn room_opens_only_when_both_the_pod_and_its_entry_in_the_book_are_gone() {
    let mut cluster = cluster(&[1]);
    place(&mut cluster, &slice("a", 20));
    let before = cluster.openings();
    cluster.set_book("n1", vec![booked("a", "n1/0", 20)]);
    assert_eq!(cluster.openings(), before);
    cluster.remove_pod(&GrantId::new("a"));
    assert_eq!(most_free(&mut cluster), 28);
    let before = cluster.openings();
    cluster.set_book("n1", vec![]);
    assert!(cluster.openings() > before);
    assert_eq!(most_free(&mut cluster), 48);
}

#[test]
fn pods_and_books_may_come_before_their_node_and_outlive_it() {
    let resident = put(&mut cluster(&[1]), "n1", 0, slice("a", 20));
    let mut cluster = Cluster::default();
    cluster.set_pod("n1", resident);
    cluster.set_book("n1", vec![booked("kerf run", "n1/0", 8)]);
    for _ in 0..2 {
        assert_eq!(most_free(&mut cluster), 0);
        cluster.set_gpus("n1", Some(gpus("n1", 1)));
        cluster.set_node(facts("n1"));
        assert_eq!(most_free(&mut cluster), 20);
        cluster.remove_node("n1");
        cluster.set_gpus("n1", None);
    }
    cluster.remove_pod(&GrantId::new("a"));
    cluster.set_book("n1", vec![]);
    assert_eq!(cluster.node_id("n1"), None);
}

#[test]
fn memory_held_outside_kerf_is_not_free_and_keeps_the_card_from_being_granted_whole() {
    let mut cluster = cluster(&[1]);
    let mut gpus = gpus("n1", 1);
    gpus.cards[0].outside = Bytes::gib(3);
    cluster.set_gpus("n1", Some(gpus));
    assert_eq!(most_free(&mut cluster), 45);
    assert_eq!(cluster.decide(&whole("w", 1)), None);
}

#[test]
fn a_whole_card_pod_that_another_scheduler_bound_is_counted_before_the_agent_books_it() {
    let mut cluster = cluster(&[1]);
    let pod = whole("w", 1);
    cluster.set_pod("n1", pod.resident(&Placement { node: "n1".into(), containers: vec![] }));
    assert_eq!(most_free(&mut cluster), 0);
    assert_eq!(cards_of(cluster.decide_on(&pod, "n1").ok()), "n1/0");
}

#[test]
fn a_refused_grant_is_replaced_without_counting_against_itself() {
    let mut cluster = cluster(&[2]);
    put(&mut cluster, "n1", 0, slice("a", 40));
    put(&mut cluster, "n1", 1, slice("b", 8));
    cluster.set_book("n1", vec![booked("kerf run", "n1/0", 20)]);
    assert_eq!(cards_of(cluster.decide_on(&slice("a", 40), "n1").ok()), "n1/1");
}

#[test]
fn a_node_with_another_device_plugin_takes_only_plain_whole_card_pods() {
    let ceded =
        Gpus { withdrawn: Some("another plugin runs".into()), ceded: true, ..gpus("n1", 1) };
    for gpus in [None, Some(ceded)] {
        let mut cluster = Cluster::default();
        let mut node = facts("n1");
        node.allocatable.cards = 1;
        cluster.set_node(node);
        cluster.set_gpus("n1", gpus);
        let plain = |name| {
            whole(name, 1).constrained(|pod| Arc::make_mut(&mut pod.footprint).requests.cards = 1)
        };
        assert!(!fits(&mut cluster, 1));
        assert_eq!(place(&mut cluster, &plain("a")).unwrap().containers, []);
        assert_eq!(place(&mut cluster, &plain("b")), None);
    }
}
