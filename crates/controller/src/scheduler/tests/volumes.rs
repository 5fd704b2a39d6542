use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use kerf_model::GrantId;

use super::world::*;

/// The pod `a` takes 10 of its node's 16 CPUs, and the write for its volume is in flight.
fn provisioning() -> (World, Write) {
    let mut world = World::new(&[&[80]]);
    world.show::<StorageClass>(json!({
        "metadata": {"name": "late"},
        "provisioner": "example.com/disk",
        "volumeBindingMode": "WaitForFirstConsumer",
    }));
    world.show::<PersistentVolumeClaim>(json!({
        "metadata": {"namespace": "default", "name": "data"},
        "spec": {"storageClassName": "late", "resources": {"requests": {"storage": "1Gi"}}},
    }));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let limits = json!({"kerf.dev/slice": "1", "kerf.dev/memory": "80Gi", "cpu": "10"});
    world.add(with(pod("a", limits), "volumes", volumes));
    let write = world.next_write().unwrap();
    (world, write)
}

#[test]
fn the_volumes_of_a_deleted_pod_are_no_longer_awaited() {
    let ((mut world, _), id) = (provisioning(), GrantId::new("uid-a"));
    assert!(world.scheduler.awaits_volumes(&id));
    world.delete("a");
    assert!(!world.scheduler.awaits_volumes(&id));
}

#[test]
fn a_pod_whose_cpu_was_taken_while_its_volume_was_made_waits_rather_than_fails() {
    let (mut world, volumes) = provisioning();
    world.apply([with(pod("rival", json!({"cpu": "10"})), "nodeName", "n1")]);
    world.scheduler.finished(volumes, Ok(()), world.now);
    world.wait(3);
    assert_eq!(world.node_of("a"), "");
    assert_mentions(&world.told("a"), &["10 CPU"]);
    world.delete("rival");
    assert_eq!(world.node_of("a"), "n1");
}
