//! Classes, volumes and claims, and pods' use of them.
//!
//! No two free volumes, and no two waiting claims, have one size: kube-scheduler breaks such ties at
//! random.

use serde_json::{Value, json};

use super::{
    Dice,
    nodes::{self, HOST, ZONE, ZONES},
    pods::{push, terminating},
};
use crate::api::text;

pub const NAMESPACE: &str = "red";
const BOUND: usize = 10;
const UNBOUND: usize = 10;
const FREE: usize = 16;
const BROKEN: [&str; 6] = ["missing", "deleted", "lost", "classless", "immediate", "half-bound"];
const DISKS: &str = "disks.example.com";
const POOLS: &str = "pools.example.com";
const EBS: &str = "ebs.csi.aws.com";

pub fn all(dice: &Dice) -> Vec<Value> {
    let mut objects = classes(dice);
    objects.extend(nodes::NAMES.iter().filter(|_| dice.chance(80)).map(|n| csi_node(dice, n)));
    objects.extend((0..8).map(|i| pool(dice, i)));
    objects.extend((0..BOUND).flat_map(|i| bound(dice, i)));
    objects.extend((0..UNBOUND).map(|i| unbound(dice, i)));
    objects.extend((0..FREE).map(|i| free(dice, i)));
    objects.extend(broken(dice));
    objects
}

fn classes(dice: &Dice) -> Vec<Value> {
    let class = |name, provisioner, topologies: Value| {
        json!({
            "kind": "StorageClass", "metadata": {"name": name}, "provisioner": provisioner,
            "volumeBindingMode": if name == "immediate" { "Immediate" } else { "WaitForFirstConsumer" },
            "allowedTopologies": topologies,
        })
    };
    let zones = json!({"key": ZONE, "values": dice.distinct(1..=2, &ZONES)});
    vec![
        class("immediate", DISKS, Value::Null),
        class("local", "kubernetes.io/no-provisioner", Value::Null),
        class("zonal", DISKS, json!([{"matchLabelExpressions": [zones]}])),
        class("pooled", POOLS, Value::Null),
        json!({"kind": "CSIDriver", "metadata": {"name": DISKS}, "spec": {}}),
        json!({"kind": "CSIDriver", "metadata": {"name": POOLS}, "spec": {"storageCapacity": true}}),
    ]
}

fn csi_node(dice: &Dice, node: &str) -> Value {
    let driver = |name| {
        let limit = dice.maybe(80, json!({"count": dice.roll(1..=3)}));
        json!({"name": name, "nodeID": node, "allocatable": limit})
    };
    let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"});
    json!({
        "kind": "CSINode",
        "metadata": {"name": node, "annotations": migrated},
        "spec": {"drivers": [driver(DISKS), driver(POOLS), driver(EBS)]},
    })
}

fn pool(dice: &Dice, number: usize) -> Value {
    let (key, value) = dice.pick(&[(ZONE, dice.pick(&ZONES)), (HOST, dice.pick(&nodes::NAMES))]);
    json!({
        "kind": "CSIStorageCapacity",
        "metadata": {"name": format!("pool-{number}"), "namespace": NAMESPACE},
        "storageClassName": dice.maybe(85, "pooled").unwrap_or("zonal"),
        "nodeTopology": dice.maybe(90, json!({"matchLabels": {key: value}})),
        "capacity": dice.maybe(90, format!("{}Gi", dice.roll(4..=16))),
        "maximumVolumeSize": dice.maybe(50, format!("{}Gi", dice.roll(1..=5))),
    })
}

fn claim(name: &str, class: &str, gib: usize) -> Value {
    json!({
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": format!("{gib}Gi")}},
        },
    })
}

fn claim_bound_to(name: &str, volume: &str) -> Value {
    let mut claim = claim(name, "immediate", 1);
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    claim["spec"]["volumeName"] = volume.into();
    claim
}

fn volume(dice: &Dice, name: &str, class: &str, gib: usize) -> Value {
    json!({
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": format!("{gib}Gi")},
            "csi": {"driver": dice.pick(&[DISKS, DISKS, POOLS]), "volumeHandle": name},
        },
    })
}

fn node_affinity(dice: &Dice) -> Value {
    let term = || {
        let (key, values) = dice.pick(&[(ZONE, &ZONES[..]), (HOST, &nodes::NAMES[..])]);
        let values = dice.distinct(1..=2, values);
        json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]})
    };
    json!({"required": {"nodeSelectorTerms": dice.several(1..=2, term)}})
}

fn bound(dice: &Dice, number: usize) -> Vec<Value> {
    let name = &format!("bound-{number}");
    let (mut claim, mut volume) = (claim_bound_to(name, name), volume(dice, name, "immediate", 1));
    claim["spec"]["accessModes"][0] =
        dice.maybe(35, "ReadWriteOncePod").unwrap_or("ReadWriteOnce").into();
    volume["spec"]["claimRef"] = json!({"namespace": NAMESPACE, "name": name});
    volume["spec"]["nodeAffinity"] = dice.maybe(30, node_affinity(dice)).into();
    if dice.chance(30) {
        let key = dice.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"]);
        volume["metadata"]["labels"][key] = dice.distinct(1..=2, &ZONES).join("__").into();
    }
    let attachment = json!({
        "kind": "VolumeAttachment", "metadata": {"name": name},
        "spec": {
            "attacher": volume["spec"]["csi"]["driver"], "nodeName": dice.pick(&nodes::NAMES),
            "source": {"persistentVolumeName": name},
        },
    });
    [claim, volume].into_iter().chain(dice.maybe(50, attachment)).collect()
}

fn unbound(dice: &Dice, number: usize) -> Value {
    let class = dice.pick(&["local", "local", "zonal", "pooled", "pooled"]);
    let mut claim = claim(&format!("unbound-{number}"), class, 1 + number);
    let spec = &mut claim["spec"];
    spec["selector"] = dice.maybe(25, json!({"matchLabels": {"speed": "fast"}})).into();
    spec["volumeMode"] = dice.maybe(15, "Block").into();
    spec["accessModes"][0] = dice.maybe(20, "ReadWriteMany").unwrap_or("ReadWriteOnce").into();
    if dice.chance(15) {
        let node = dice.pick(&nodes::NAMES);
        claim["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": node});
    }
    claim
}

fn free(dice: &Dice, number: usize) -> Value {
    let class = dice.maybe(80, "local").unwrap_or("zonal");
    let mut volume = volume(dice, &format!("free-{number}"), class, 1 + number);
    volume["metadata"]["labels"]["speed"] = dice.pick(&["fast", "slow"]).into();
    volume["status"]["phase"] = dice.maybe(90, "Available").unwrap_or("Released").into();
    let spec = &mut volume["spec"];
    spec["nodeAffinity"] = dice.maybe(95, node_affinity(dice)).into();
    spec["volumeMode"] = dice.maybe(20, "Block").into();
    if dice.chance(40) {
        push(&mut spec["accessModes"], "ReadWriteMany".into());
    }
    if number < UNBOUND && dice.chance(25) {
        spec["claimRef"] = json!({"namespace": NAMESPACE, "name": format!("unbound-{number}")});
    }
    if dice.chance(10) {
        held_in_deletion(dice, &mut volume);
    }
    volume
}

fn held_in_deletion(dice: &Dice, object: &mut Value) {
    object["metadata"]["finalizers"] = json!(["example.com/hold"]);
    terminating(dice, object);
}

/// The claims of [`BROKEN`] that exist.
fn broken(dice: &Dice) -> [Value; 5] {
    let mut deleted = claim("deleted", "zonal", 1);
    held_in_deletion(dice, &mut deleted);
    let mut lost = claim_bound_to("lost", dice.pick(&["bound-0", "gone"]));
    lost["status"]["phase"] = dice.pick(&["Lost", "Bound"]).into();
    let mut half_bound = claim("half-bound", "zonal", 1);
    half_bound["spec"]["volumeName"] = "free-0".into();
    [deleted, lost, half_bound, claim("classless", "gone", 1), claim("immediate", "immediate", 1)]
}

fn mount(pod: &mut Value, name: &str, kind: &str, source: Value) {
    pod["metadata"]["namespace"] = NAMESPACE.into();
    push(&mut pod["spec"]["volumes"], json!({"name": name, kind: source}));
}

pub fn claims(dice: &Dice, pod: &mut Value) {
    let bound = (0..BOUND).map(|i| format!("bound-{i}"));
    let unbound = (0..UNBOUND).map(|i| format!("unbound-{i}"));
    let names: Vec<_> = bound.chain(unbound).collect();
    for name in dice.distinct(1..=2, &names) {
        mount(pod, &name, "persistentVolumeClaim", json!({"claimName": name}));
    }
}

pub fn broken_claim(dice: &Dice, pod: &mut Value) {
    mount(pod, "broken", "persistentVolumeClaim", json!({"claimName": dice.pick(&BROKEN)}));
}

pub fn disks(dice: &Dice, pod: &mut Value) {
    let (id, read_only) = (dice.pick(&["vol-1", "vol-1", "vol-2"]), dice.chance(60));
    let monitors = dice.distinct(1..=2, &["m1", "m2", "m3"]);
    let iqn = format!("iqn.2001-04.com.example:{id}");
    let (kind, mut source) = dice.pick(&[
        ("awsElasticBlockStore", json!({"volumeID": id})),
        ("gcePersistentDisk", json!({"pdName": id})),
        ("iscsi", json!({"targetPortal": "portal", "iqn": iqn, "lun": 0})),
        ("rbd", json!({"monitors": monitors, "image": id})),
    ]);
    source["readOnly"] = read_only.into();
    mount(pod, "disk", kind, source);
}

pub fn ephemeral(dice: &Dice, pod: &mut Value) {
    let spec = &claim("", dice.pick(&["local", "zonal", "pooled"]), UNBOUND + 1)["spec"];
    mount(pod, "scratch", "ephemeral", json!({"volumeClaimTemplate": {"spec": spec}}));
}

/// The claim of the pod's ephemeral volume and the name of its owner, unless it is yet to be made.
pub fn ephemeral_claim(dice: &Dice, pod: &Value) -> Option<(String, Value)> {
    let template =
        &pod["spec"]["volumes"].as_array()?.last()?.get("ephemeral")?["volumeClaimTemplate"];
    let name = text(&pod["metadata"]["name"]);
    let mut claim = claim(&format!("{name}-scratch"), "", 0);
    claim["spec"] = template["spec"].clone();
    dice.maybe(75, (dice.maybe(70, name).unwrap_or("running-0").to_owned(), claim))
}
