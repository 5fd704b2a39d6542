//! Seeded worlds. Names and sizes come from small sets, so that things often collide.

mod dice;
mod nodes;
mod pods;
mod storage;

use serde_json::{Value, json};

use self::dice::Dice;

const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
const RUNNING_PODS: usize = 26;

/// What every world shares.
pub fn fixtures() -> impl Iterator<Item = Value> {
    let namespace = |(name, team)| json!({"kind": "Namespace", "metadata": {"name": name, "labels": {"team": team}}});
    let sandbox = json!({
        "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": "750m", "memory": "1Gi"}},
    });
    NAMESPACES.into_iter().zip(["vision", "vision", "speech"]).map(namespace).chain([sandbox])
}

/// Nodes, storage, running pods and waiting pods.
pub struct World {
    pub objects: Vec<Value>,
    /// Objects to make afterwards, each with the name of the pod that owns it.
    pub owned: Vec<(String, Value)>,
}

impl World {
    pub fn generate(seed: u64, waiting: usize) -> Self {
        let dice = &Dice::new(seed);
        let mut objects = nodes::all(dice);
        objects.extend(storage::all(dice));
        objects.extend((0..RUNNING_PODS).map(|i| pods::running(dice, i)));
        let waiting: Vec<_> = (0..waiting).map(|i| pods::waiting(dice, i)).collect();
        let owned = waiting.iter().filter_map(|pod| storage::ephemeral_claim(dice, pod)).collect();
        objects.extend(waiting);
        Self { objects, owned }
    }
}
