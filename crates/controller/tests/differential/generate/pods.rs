//! Pods. Each has only a few constraints, so that one is often the sole reason for a refusal.

use serde_json::{Value, json};

use super::{
    Dice, NAMESPACES,
    nodes::{self, EFFECTS, HOST, LABELS, TAINTS, ZONE},
    storage,
};
use crate::oracle::SCHEDULER_NAME;

/// With the unit of each.
pub const OTHER_RESOURCES: [(&str, &str); 5] = [
    ("ephemeral-storage", "Gi"),
    ("hugepages-2Mi", "Gi"),
    ("example.com/nic", ""),
    ("nvidia.com/gpu", ""),
    ("kerf.dev/slice", ""),
];
const APPS: [&str; 4] = ["web", "db", "cache", "train"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// Adds a constraint to a pod.
type Feature = fn(&Dice, &mut Value);

pub fn running(dice: &Dice, number: usize) -> Value {
    let features: [(usize, Feature); 9] = [
        (15, init_containers),
        (45, other_resources),
        (30, ports),
        (6, anti_affinity),
        (8, affinity),
        (25, storage::claims),
        (25, storage::disks),
        (15, resize),
        (20, terminating),
    ];
    let mut pod = pod(dice, format!("running-{number}"), &features);
    // A pod can outlive its node.
    pod["spec"]["nodeName"] = dice.maybe(95, dice.pick(&nodes::NAMES)).unwrap_or("gone").into();
    pod
}

/// Each feature in turn is sure to be there, so that even a short run has the rare ones.
pub fn waiting(dice: &Dice, number: usize) -> Value {
    let mut features: [(usize, Feature); 19] = [
        (6, large),
        (5, init_containers),
        (8, other_resources),
        (1, whole_pod_resources),
        (2, |_, pod| pod["spec"]["runtimeClassName"] = "sandbox".into()),
        (3, node_selector),
        (8, node_affinity),
        (35, tolerations),
        (8, ports),
        (6, affinity),
        (6, anti_affinity),
        (12, spread),
        (8, spread_of_all),
        (5, preferences),
        (20, storage::claims),
        (2, storage::broken_claim),
        (6, storage::disks),
        (1, storage::ephemeral),
        (0, |dice, pod| {
            let gates = json!([{"name": "example.com/quota"}]);
            pod["spec"]["schedulingGates"] = dice.maybe(25, gates).into();
        }),
    ];
    features[number % features.len()].0 = 100;
    pod(dice, format!("waiting-{number}"), &features)
}

/// A small pod, with each feature at its chance in percent.
fn pod(dice: &Dice, name: String, features: &[(usize, Feature)]) -> Value {
    let requests =
        json!({"cpu": dice.pick(&["0", "250m", "0.5"]), "memory": dice.pick(&["0", "1G"])});
    let mut pod = json!({
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": dice.maybe(50, dice.pick(&NAMESPACES)).unwrap_or(storage::NAMESPACE),
            "labels": {"app": dice.pick(&APPS), "revision": dice.pick(&["1", "2"])},
        },
        "spec": {
            "schedulerName": SCHEDULER_NAME,
            "containers": [{"name": "main", "image": "none", "resources": {"requests": requests}}],
        },
    });
    for (_, add) in features.iter().filter(|(percent, _)| dice.chance(*percent)) {
        add(dice, &mut pod);
    }
    pod
}

pub fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn size(dice: &Dice) -> Value {
    json!({
        "cpu": dice.pick(&["100m", "1", "1500m", "2", "3500m"]),
        "memory": dice.pick(&["64Mi", "1.5Gi", "3Gi", "5e9", "7Gi"]),
    })
}

fn large(dice: &Dice, pod: &mut Value) {
    let second = json!({"name": "second", "image": "none", "resources": {"requests": size(dice)}});
    push(&mut pod["spec"]["containers"], second);
}

fn init_containers(dice: &Dice, pod: &mut Value) {
    for name in dice.distinct(1..=3, &["i", "j", "k"]) {
        let container = json!({
            "name": name, "image": "none", "restartPolicy": dice.maybe(40, "Always"),
            "resources": {"requests": size(dice)},
            "ports": dice.maybe(30, [json!({"containerPort": 90, "hostPort": 90, "hostIP": address(name)})]),
        });
        push(&mut pod["spec"]["initContainers"], container);
    }
}

/// The containers of one pod may not share a host port, unless on different addresses.
fn address(container: &str) -> String {
    format!("192.0.2.{}", container.as_bytes()[0])
}

fn other_resources(dice: &Dice, pod: &mut Value) {
    for (name, unit) in dice.distinct(1..=2, &OTHER_RESOURCES) {
        let amount = format!("{}{unit}", dice.roll(0..=3));
        pod["spec"]["containers"][0]["resources"]["limits"][name] = amount.into();
    }
}

/// They may be no less than those of the containers, so these give up theirs.
fn whole_pod_resources(dice: &Dice, pod: &mut Value) {
    pod["spec"]["containers"] = json!([{"name": "main", "image": "none"}]);
    pod["spec"]["initContainers"] = Value::Null;
    pod["spec"]["resources"]["requests"] = size(dice);
}

fn resize(dice: &Dice, pod: &mut Value) {
    pod["spec"]["containers"][0]["resources"]["requests"] = size(dice);
    let pending = json!({
        "type": "PodResizePending", "status": "True", "reason": dice.pick(&["Infeasible", "Deferred"]),
    });
    pod["status"] = json!({
        "conditions": dice.maybe(70, [pending]),
        "containerStatuses": [{
            "name": "main", "image": "none", "imageID": "", "ready": true, "restartCount": 0,
            "resources": {"requests": size(dice)}, "allocatedResources": dice.maybe(50, size(dice)),
        }],
    });
}

pub fn terminating(_: &Dice, object: &mut Value) {
    object["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
}

fn ports(dice: &Dice, pod: &mut Value) {
    pod["spec"]["containers"][0]["ports"] = json!([{
        "containerPort": 80,
        "hostPort": dice.pick(&[0, 80, 80, 80, 443]),
        "protocol": dice.pick(&["TCP", "TCP", "UDP"]),
        "hostIP": dice.pick(&["", "0.0.0.0", "192.0.2.1", "192.0.2.2", "192.0.2.3"]),
    }]);
}

fn node_selector(dice: &Dice, pod: &mut Value) {
    for (key, values) in dice.distinct(1..=2, &LABELS) {
        pod["spec"]["nodeSelector"][key] = dice.pick(values).into();
    }
}

fn node_affinity(dice: &Dice, pod: &mut Value) {
    let terms = dice.several(1..=2, || nodes::term(dice));
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
}

fn tolerations(dice: &Dice, pod: &mut Value) {
    let toleration = || {
        let key = dice.maybe(80, dice.pick(&TAINTS)).unwrap_or("node.kubernetes.io/unschedulable");
        let effect = dice.maybe(40, dice.pick(&EFFECTS));
        if dice.chance(50) {
            json!({"key": dice.maybe(70, key), "operator": "Exists", "effect": effect})
        } else {
            json!({"key": key, "value": dice.pick(&["", "x"]), "effect": effect})
        }
    };
    pod["spec"]["tolerations"] = dice.several(1..=2, toleration).into();
}

fn pod_selector(dice: &Dice) -> Value {
    let expression = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    match dice.roll(1..=20) {
        1 => Value::Null,
        2 => json!({}),
        3 => expression(dice.pick(&["Exists", "DoesNotExist"]), &[]),
        4..=9 => expression(dice.pick(&["In", "NotIn"]), &dice.distinct(1..=3, &APPS)),
        _ => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
    }
}

fn pod_term(dice: &Dice) -> Value {
    let team = json!({"matchLabels": {"team": dice.pick(&["vision", "speech"])}});
    let mut term = json!({
        "labelSelector": pod_selector(dice),
        "topologyKey": dice.pick(&[HOST, HOST, ZONE, "rack"]),
        "namespaces": dice.maybe(25, dice.distinct(1..=2, &NAMESPACES)),
        "namespaceSelector": dice.maybe(25, dice.pick(&[json!({}), team])),
    });
    if term["labelSelector"].is_object() && dice.chance(25) {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["revision"]);
    }
    term
}

fn affinity(dice: &Dice, pod: &mut Value) {
    let mut terms = dice.several(1..=2, || pod_term(dice));
    if dice.chance(30) {
        // The first of a set of pods that want each other.
        let group = dice.pick(&["x", "y"]);
        pod["metadata"]["labels"]["group"] = group.into();
        terms[0]["labelSelector"] = json!({"matchLabels": {"group": group}});
    }
    pod["spec"]["affinity"]["podAffinity"][REQUIRED] = terms.into();
}

fn anti_affinity(dice: &Dice, pod: &mut Value) {
    let terms = dice.several(1..=2, || pod_term(dice));
    pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED] = terms.into();
}

fn spread(dice: &Dice, pod: &mut Value) {
    for key in dice.distinct(1..=2, &[HOST, ZONE, "rack"]) {
        let (selector, required) = (pod_selector(dice), dice.chance(85));
        let rule = json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if required { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": dice.maybe(40, dice.roll(3..=5)).filter(|_| required),
            "nodeAffinityPolicy": dice.maybe(60, dice.pick(&["Honor", "Ignore"])),
            "nodeTaintsPolicy": dice.maybe(60, dice.pick(&["Honor", "Honor", "Ignore"])),
            "matchLabelKeys": dice.maybe(20, ["revision"]).filter(|_| selector.is_object()),
            "labelSelector": selector,
        });
        push(&mut pod["spec"]["topologySpreadConstraints"], rule);
    }
    if dice.chance(30) {
        node_selector(dice, pod);
    }
}

/// Few domains are empty when every pod counts, so it matters which domains there are.
fn spread_of_all(dice: &Dice, pod: &mut Value) {
    pod["metadata"]["namespace"] = storage::NAMESPACE.into();
    pod["spec"]["topologySpreadConstraints"] = json!([{
        "topologyKey": dice.pick(&[ZONE, "rack"]),
        "maxSkew": dice.roll(1..=3),
        "whenUnsatisfiable": "DoNotSchedule",
        "minDomains": dice.maybe(40, dice.roll(3..=5)),
        "nodeAffinityPolicy": dice.maybe(50, "Ignore"),
        "nodeTaintsPolicy": dice.maybe(70, "Honor"),
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
    }]);
    if dice.chance(50) {
        pod["spec"]["nodeSelector"][ZONE] = dice.pick(&nodes::ZONES).into();
    }
}

/// These must rule out no node.
fn preferences(dice: &Dice, pod: &mut Value) {
    let affinity = &mut pod["spec"]["affinity"];
    affinity["nodeAffinity"][PREFERRED] = json!([{"weight": 50, "preference": nodes::term(dice)}]);
    affinity[dice.pick(&["podAffinity", "podAntiAffinity"])][PREFERRED] =
        json!([{"weight": 100, "podAffinityTerm": pod_term(dice)}]);
}
