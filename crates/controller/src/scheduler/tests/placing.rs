use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use kerf_model::Bytes;

use super::world::*;
use crate::watch::{Change, Kind};

#[test]
fn one_write_places_a_pod_with_a_grant_signed_for_it_and_its_node() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("a", 10)]);
    assert_eq!(world.writes, ["bind default/a to n1", "post an event on default/a"]);
    assert_eq!(world.grant("a").unwrap().containers[0].shares[0].memory, Bytes::gib(10));
    assert_mentions(world.events("a")[0], &["Scheduled", "n1, with 10Gi of card 0"]);
}

#[test]
fn bindings_in_flight_hold_their_room_even_when_stale_news_of_their_pods_arrives() {
    let mut world = World::new(&[&[80]]);
    ["a", "b", "c"].into_iter().for_each(|name| world.add(slice(name, 40)));
    let in_flight = [world.next_write(), world.next_write()];
    assert!(in_flight.iter().all(|write| matches!(write, Some(Write::Bind { .. }))));
    world.edit("a", |pod| pod["metadata"]["labels"]["late"] = json!("news"));
    world.settle();
    assert_eq!(world.writes, ["tell default/c why it waits"]);
}

#[test]
fn nothing_is_decided_while_any_kind_is_being_listed() {
    let mut world = World::new(&[&[80]]);
    world.observe(Change::Listing(Kind::Node));
    world.apply([slice("a", 10)]);
    assert!(world.writes.is_empty());
    world.observe(Change::Listed(Kind::Node));
    world.settle();
    assert_eq!(world.node_of("a"), "n1");
}

#[test]
fn freed_room_goes_to_the_highest_priority_and_then_to_the_oldest() {
    let mut world = World::new(&[&[80]]);
    world.apply([with(slice("first", 80), "priority", 9)]);
    let created = |mut pod: Value, year: u32| {
        pod["metadata"]["creationTimestamp"] = json!(format!("{year}-01-01T00:00:00Z"));
        pod
    };
    let urgent = with(slice("urgent", 70), "priority", 5);
    world.apply([created(slice("young", 50), 2022), created(slice("old", 60), 2021)]);
    world.apply([created(urgent, 2023)]);
    for (leaves, follows) in [("first", "urgent"), ("urgent", "old"), ("old", "young")] {
        assert_eq!(world.node_of(follows), "");
        world.delete(leaves);
        assert_eq!(world.node_of(follows), "n1");
    }
}

#[test]
fn a_denied_binding_frees_its_room_at_once_and_is_explained_and_retried_ever_more_slowly() {
    let mut world = World::new(&[&[80]]);
    world.refuse = |write| write.to_string().starts_with("bind default/a").then_some("denied");
    world.apply([slice("a", 80), slice("b", 80)]);
    assert_eq!(world.node_of("b"), "n1");
    assert_mentions(&world.told("a"), &["SchedulerError", "binding it to n1 failed: denied"]);

    world.delete("b");
    world.wait(60);
    assert!(world.count("bind default/a") <= 7, "{:?}", world.writes);
    world.refuse = |_| None;
    world.wait(30);
    assert_eq!(world.node_of("a"), "n1");
}

#[test]
fn a_pod_that_another_leader_bound_elsewhere_is_counted_there_and_only_there() {
    let mut world = World::new(&[&[80]]);
    world.add(whole("a"));
    let ours = world.next_write().unwrap();
    world.add_node("n2", &[80]);
    world.edit("a", |pod| pod["spec"]["nodeName"] = json!("n2"));
    world.scheduler.finished(ours, Err("it is already assigned".into()), world.now);
    world.apply([slice("b", 80), slice("c", 1)]);
    assert_eq!((world.node_of("b"), world.node_of("c")), ("n1", ""));
}

#[test]
fn a_pod_that_the_kubelet_fails_for_want_of_cpu_leaks_nothing() {
    let mut world = World::new(&[&[80]]);
    world.apply([slice("loser", 80), slice("next", 80)]);
    // The watch reports a pod that has failed as deleted.
    world.delete("loser");
    assert_eq!(world.node_of("next"), "n1");
    world.delete("next");
    assert!(world.scheduler.homes.is_empty() && world.scheduler.waits.is_empty());
}

#[test]
fn a_gated_pod_is_left_alone_until_its_gates_are_removed() {
    let mut world = World::new(&[&[80]]);
    world.apply([with(slice("a", 10), "schedulingGates", json!([{"name": "example.com/wait"}]))]);
    world.wait(3);
    assert!(world.writes.is_empty());
    world.apply([slice("a", 10)]);
    assert_eq!(world.node_of("a"), "n1");
}

#[test]
fn a_node_with_another_device_plugin_takes_whole_card_pods_with_no_grant_and_no_slices() {
    let mut world = World::new(&[]);
    world.add_bare_node("other", 1);
    world.apply([slice("part", 10), whole("a"), whole("b")]);
    assert_eq!(["part", "a", "b"].map(|pod| world.node_of(pod)), ["", "other", ""]);
    assert!(world.pods["a"]["metadata"]["annotations"].is_null());
}

#[test]
fn a_pod_that_waits_for_a_peer_follows_it() {
    let mut world = World::new(&[&[80]]);
    let labels = json!({"zone": "z"});
    let room = json!({"pods": "9", "kerf.dev/slice": "9"});
    world.show::<k8s_openapi::api::core::v1::Node>(
        json!({"metadata": {"name": "n1", "labels": labels}, "status": {"allocatable": room}}),
    );
    let term = json!({"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "zone"});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    world.apply([with(slice("a", 10), "affinity", affinity)]);
    assert_eq!(world.node_of("a"), "");
    let mut peer = with(pod("db", json!({})), "nodeName", "n1");
    peer["metadata"]["labels"] = json!({"app": "db"});
    world.apply([peer]);
    assert_eq!(world.node_of("a"), "n1");
}

#[test]
fn volumes_are_bound_before_their_pod_and_a_failure_there_frees_the_room() {
    let mut world = World::new(&[&[80]]);
    world.show::<StorageClass>(json!({
        "metadata": {"name": "late"},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    world.refuse = |write| matches!(write, Write::Volumes { .. }).then_some("no disk");
    world.apply([with(slice("a", 80), "volumes", volumes)]);
    world.show::<PersistentVolumeClaim>(json!({
        "metadata": {"namespace": "default", "name": "data"},
        "spec": {"storageClassName": "late", "resources": {"requests": {"storage": "1Gi"}}},
    }));
    world.apply([slice("b", 80)]);
    assert_eq!((world.count("bind the volumes"), world.node_of("b")), (1, "n1"));

    world.refuse = |_| None;
    world.delete("b");
    world.wait(2);
    assert_eq!((world.count("bind the volumes"), world.node_of("a")), (2, "n1"));
}
