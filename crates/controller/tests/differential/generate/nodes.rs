//! Nodes, and selectors of them.

use serde_json::{Value, json};

use super::Dice;

pub const NAMES: [&str; 12] =
    ["n0", "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8", "n9", "n10", "n11"];
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const TAINTS: [&str; 3] = ["dedicated", "spot", "node.kubernetes.io/memory-pressure"];
pub const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
pub const LABELS: [(&str, &[&str]); 3] =
    [(ZONE, &ZONES), ("rack", &["r1", "r2", "r3", "r4"]), ("generation", &["3", "7", "12", "new"])];

pub fn all(dice: &Dice) -> Vec<Value> {
    NAMES.iter().map(|name| node(dice, name)).collect()
}

fn node(dice: &Dice, name: &str) -> Value {
    let taint =
        |key| json!({"key": key, "value": dice.pick(&["", "x"]), "effect": dice.pick(&EFFECTS)});
    let taints: Vec<_> = dice.distinct(1..=2, &TAINTS).into_iter().map(taint).collect();
    let mut node = json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOST: name}},
        "spec": {"taints": dice.maybe(25, taints), "unschedulable": dice.chance(8)},
        "status": {"allocatable": {
            "cpu": dice.pick(&["3", "4500m", "8", "16"]),
            "memory": dice.pick(&["6Gi", "8G", "16Gi", "32Gi"]),
            "pods": dice.pick(&["3", "5", "110", "110", "110"]),
        }},
    });
    for (key, values) in LABELS.into_iter().filter(|_| dice.chance(85)) {
        node["metadata"]["labels"][key] = dice.pick(values).into();
    }
    for (name, unit) in super::pods::OTHER_RESOURCES.into_iter().filter(|_| dice.chance(80)) {
        node["status"]["allocatable"][name] = format!("{}{unit}", 2 * dice.roll(1..=3)).into();
    }
    node
}

pub fn term(dice: &Dice) -> Value {
    let by_name = json!({
        "key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [dice.pick(&NAMES)],
    });
    json!({
        "matchExpressions": dice.maybe(85, dice.several(1..=2, || requirement(dice))),
        "matchFields": dice.maybe(25, [by_name]),
    })
}

fn requirement(dice: &Dice) -> Value {
    let (key, values) = dice.pick(&LABELS);
    let operator = dice.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let (key, values) = match operator {
        "In" | "NotIn" => (key, dice.distinct(1..=2, values)),
        "Gt" | "Lt" => ("generation", vec![dice.pick(&["3", "7", "10", "old"])]),
        _ => (key, Vec::new()),
    };
    json!({"key": key, "operator": operator, "values": values})
}
