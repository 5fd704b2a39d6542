use kerf_api::names::annotation::GRANT;

use super::world::*;

fn by_hand(pod: Value) -> Value {
    with(pod, "nodeName", "n1")
}

fn refuse(world: &mut World, pod: &str, generation: u64, outside: [u64; 2]) {
    let refusal =
        json!({"id": format!("uid-{pod}"), "generation": generation, "reason": "no room"});
    world.report("n1", |status| {
        status["refused"] = json!([refusal]);
        (0..2).for_each(|card| status["cards"][card]["outside"] = json!(outside[card] << 30));
    });
    world.settle();
}

#[test]
fn a_slice_placed_by_hand_gets_its_grant_or_waits_and_says_why() {
    let mut world = World::new(&[&[80], &[80]]);
    world.apply([by_hand(slice("a", 60)), by_hand(slice("b", 60))]);
    assert_eq!((world.card_of("a"), world.grant("b")), ("GPU-n1-0".into(), None));
    assert_mentions(world.events("b")[0], &["FailedScheduling", "bound to n1", "60Gi", "20Gi"]);
    assert_eq!(world.count("tell"), 0, "the kubelet owns a bound pod's PodScheduled");
    world.delete("a");
    assert_eq!(world.card_of("b"), "GPU-n1-0");
}

#[test]
fn a_refused_grant_is_replaced_on_its_node_by_a_later_generation() {
    let mut world = World::new(&[&[80, 80]]);
    world.apply([slice("a", 60)]);
    assert_eq!(world.card_of("a"), "GPU-n1-0");
    refuse(&mut world, "a", 1, [70, 0]);
    assert_eq!((world.card_of("a"), world.grant("a").unwrap().generation), ("GPU-n1-1".into(), 2));
    assert_mentions(&world.events("a").concat(), &["GrantReplaced", "no room", "generation 2"]);
    world.wait(10);
    assert_eq!(world.count("give"), 1, "the refusal of generation 1 is not one of generation 2");
}

#[test]
fn a_refused_grant_that_cannot_be_replaced_is_explained_until_it_can() {
    let mut world = World::new(&[&[80, 80]]);
    world.apply([slice("a", 60)]);
    refuse(&mut world, "a", 1, [70, 70]);
    world.wait(2);
    assert_mentions(&world.events("a").concat(), &["n1 refused its grant: no room", "60Gi"]);
    refuse(&mut world, "a", 1, [70, 0]);
    assert_eq!(world.card_of("a"), "GPU-n1-1");
}

#[test]
fn a_node_that_refuses_every_grant_is_not_hammered() {
    let mut world = World::new(&[&[80, 80]]);
    world.apply([slice("a", 60)]);
    for _ in 0..60 {
        let generation = world.grant("a").unwrap().generation;
        refuse(&mut world, "a", generation, [0, 0]);
        world.wait(1);
    }
    assert!((5..=7).contains(&world.count("give")), "{:?}", world.writes);
}

#[test]
fn a_grant_that_could_not_be_written_is_written_again() {
    let mut world = World::new(&[&[80]]);
    world.refuse = |write| matches!(write, Write::Grant { .. }).then_some("denied");
    world.apply([by_hand(slice("a", 60))]);
    assert_mentions(&world.events("a").concat(), &["writing its grant failed: denied"]);
    world.refuse = |_| None;
    world.wait(2);
    assert!(world.grant("a").is_some());
}

#[test]
fn a_copied_or_edited_grant_takes_no_room_and_is_replaced_by_what_the_pod_asks_for() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 40)]);
    let sealed = text(&world.pods["a"]["metadata"]["annotations"][GRANT]).to_owned();
    for (name, forged) in [("copy", sealed.clone()), ("edit", sealed.replace("uid-a", "uid-edit"))]
    {
        let mut thief = by_hand(slice(name, 1));
        thief["metadata"]["annotations"][GRANT] = json!(forged);
        world.apply([thief]);
        assert_eq!(world.grant(name).unwrap().containers[0].shares[0].memory.get(), 1 << 30);
    }
    world.apply([slice("b", 38)]);
    assert_eq!(world.node_of("b"), "n1");
}

#[test]
fn removing_a_grant_from_a_running_pod_frees_nothing_even_across_a_restart() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 60)]);
    world.book("a");
    world.edit("a", |pod| pod["metadata"]["annotations"] = json!({}));
    world.apply([slice("b", 60)]);
    world.restart();
    world.wait(3);
    assert_eq!((world.node_of("b"), world.count("give")), ("", 0));
}

#[test]
fn the_room_of_a_deleted_pod_is_not_free_until_its_node_says_so() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 60), slice("b", 60)]);
    world.book("a");
    world.delete("a");
    assert_eq!(world.node_of("b"), "");
    world.report("n1", |status| status["grants"] = json!([]));
    world.settle();
    assert_eq!(world.node_of("b"), "n1");
}

#[test]
fn a_whole_card_pod_that_came_with_no_grant_is_counted_and_left_to_the_agent() {
    let mut world = World::new(&[&[80]]);
    world.apply([by_hand(with(whole("theirs"), "schedulerName", "default-scheduler"))]);
    world.apply([slice("ours", 1)]);
    assert_eq!(world.writes, ["tell default/ours why it waits"]);
}
