//! Which node and cards a pod gets.

use kerf_model::{
    Ask, CardId, ComputeAsk, Link, Packing,
    Phase::{Init, Lasting},
    Quantity, Slice,
};
use kerf_placement::{
    Cluster,
    constraints::{Effect, NodeFacts, Taint},
};

use crate::fixtures::*;

fn with_slice(ask: Ask, change: impl FnOnce(&mut Slice)) -> Ask {
    let Ask::Slice(mut slice) = ask else { unreachable!() };
    change(&mut slice);
    Ask::Slice(slice)
}

/// Cards 0 and 2, and 1 and 3, have NVLinks; 0 to 3 and 4 to 7 are on one NUMA node.
fn with_topology(cluster: &mut Cluster, node: &str) {
    let mut gpus = gpus(node, 8);
    for (index, state) in (0..).zip(&mut gpus.cards) {
        state.card.numa = Some(index / 4);
        state.card.links.extend((index < 4).then_some((index ^ 2, Link::NvLink(4))));
    }
    cluster.set_gpus(node, Some(gpus));
}

#[test]
fn slices_share_a_card_and_leave_the_others_whole() {
    let mut cluster = cluster(&[2, 2]);
    for name in ["a", "b", "c", "d"] {
        assert_eq!(cards_of(place(&mut cluster, &slice(name, 12))), "n1/0");
    }
}

#[test]
fn an_init_container_reuses_the_room_of_the_containers_after_it() {
    let mut cluster = cluster(&[2]);
    put(&mut cluster, "n1", 1, slice("other", 4));
    let pod = pod("p", vec![container(Init, 1, share(40, 0)), container(Lasting, 1, share(30, 0))]);
    assert_eq!(cards_of(place(&mut cluster, &pod)), "n1/1; n1/1");
}

#[test]
fn containers_that_fit_only_one_way_are_arranged_that_way() {
    let containers = [20, 20, 28, 28].map(|gib| container(Lasting, 1, share(gib, 0)));
    let placement = cluster(&[2]).decide(&pod("p", containers.to_vec()));
    assert_eq!(cards_of(placement), "n1/0; n1/1; n1/0; n1/1");
}

#[test]
fn several_cards_are_chosen_by_nvlink_and_then_by_numa_node() {
    let mut cluster = cluster(&[8]);
    with_topology(&mut cluster, "n1");
    put(&mut cluster, "n1", 0, whole("a", 1));
    assert_eq!(cards_of(cluster.decide(&whole("pair", 2))), "n1/1 n1/3");
    assert_eq!(cards_of(cluster.decide(&whole("four", 4))), "n1/4 n1/5 n1/6 n1/7");
}

#[test]
fn a_single_card_is_taken_where_it_breaks_no_close_pair() {
    let mut cluster = cluster(&[8]);
    with_topology(&mut cluster, "n1");
    put(&mut cluster, "n1", 0, whole("a", 1));
    assert_eq!(cards_of(cluster.decide(&whole("b", 1))), "n1/2");
}

#[test]
fn a_node_with_close_cards_wins_over_a_fuller_one_without() {
    let mut cluster = cluster(&[2, 8]);
    with_topology(&mut cluster, "n2");
    assert_eq!(cards_of(cluster.decide(&whole("pair", 2))), "n2/0 n2/2");
}

#[test]
fn a_pod_bound_to_one_numa_node_does_not_straddle_two() {
    let mut cluster = cluster(&[8]);
    with_topology(&mut cluster, "n1");
    assert!(cluster.decide(&whole("p", 5)).is_some());
    assert_eq!(cluster.decide(&whole("p", 5).asking(|r| r.selector.one_numa_node = true)), None);
}

#[test]
fn a_card_named_by_its_id_is_found_among_alike_nodes() {
    let pod = slice("p", 1).asking(|r| r.selector.ids = vec![CardId::new("n3/1")]);
    assert_eq!(cards_of(cluster(&[2, 2, 2]).decide(&pod)), "n3/1");
}

#[test]
fn an_exclusive_slice_closes_its_card() {
    let mut cluster = cluster(&[1]);
    let ask = with_slice(share(1, 0), |slice| slice.exclusive = true);
    assert!(place(&mut cluster, &pod("p", vec![container(Lasting, 1, ask)])).is_some());
    assert!(!fits(&mut cluster, 1));
}

#[test]
fn a_speed_becomes_a_share_of_the_card_that_is_chosen() {
    let speed = ComputeAsk::Speed("181".parse::<Quantity>().unwrap().into());
    let ask = with_slice(share(1, 0), |slice| slice.compute = speed);
    let placement = cluster(&[1]).decide(&pod("p", vec![container(Lasting, 1, ask)])).unwrap();
    assert_eq!(placement.containers[0].shares[0].compute.get(), 50);
}

#[test]
fn a_pod_may_ask_for_binpack_or_spread_among_nodes_and_among_cards() {
    use Packing::{Binpack, Spread};
    let mut cluster = cluster(&[2, 2]);
    put(&mut cluster, "n1", 1, slice("a", 20));
    put(&mut cluster, "n2", 0, slice("b", 10));
    let wishes = [(Binpack, Binpack), (Binpack, Spread), (Spread, Binpack), (Spread, Spread)];
    let chosen = wishes.map(|(nodes, cards)| {
        cards_of(cluster.decide(&slice("p", 4).asking(|request| {
            (request.preferences.nodes, request.preferences.cards) = (Some(nodes), Some(cards));
        })))
    });
    assert_eq!(chosen, ["n1/1", "n1/0", "n2/0", "n2/1"]);
}

#[test]
fn kubernetes_preferences_come_before_packing_and_never_make_a_pod_wait() {
    let mut cluster = cluster(&[1, 1]);
    put(&mut cluster, "n1", 0, slice("a", 10));
    let taint = Taint { key: "leaving".into(), value: "".into(), effect: Effect::PreferNoSchedule };
    cluster.set_node(NodeFacts { taints: vec![taint], ..facts("n1") });
    assert_eq!(cards_of(place(&mut cluster, &slice("b", 30))), "n2/0");
    assert_eq!(cards_of(place(&mut cluster, &slice("c", 30))), "n1/0");
}

#[test]
fn small_pods_leave_alone_the_only_node_that_large_pods_can_use() {
    let mut cluster = cluster(&[4, 4, 2, 2, 2, 2]);
    place(&mut cluster, &whole("first", 4));
    for name in 0..8 {
        place(&mut cluster, &whole(&name.to_string(), 1).with_cpus(7)).unwrap();
    }
    assert!(cluster.decide(&whole("second", 4)).is_some());
}
