//! What the comparison with kube-scheduler cannot show: wording, victims, scores and plans.

mod preferences;
mod refusals;
mod victims;
mod volumes;

use std::sync::Arc;

use kerf_model::Bytes;

use super::*;

const N0: NodeId = NodeId(0);
const N1: NodeId = NodeId(1);
const N2: NodeId = NodeId(2);

/// Three nodes of 8 CPUs and 32Gi: `n0` and `n1` in zone `a`, and `n2` in zone `b`.
fn cluster() -> Index {
    let mut index = Index::default();
    for (id, zone) in [(N0, "a"), (N1, "a"), (N2, "b")] {
        let name = format!("n{}", id.0);
        let labels = [("host", name.as_str()), ("zone", zone)].into_iter().collect();
        let size = Resources::new(8000, Bytes::gib(32));
        index.set_node(id, NodeFacts { labels, ..NodeFacts::new(name, size) });
    }
    index
}

fn edit_node(index: &mut Index, id: NodeId, edit: impl FnOnce(&mut NodeFacts)) {
    let mut node = index.node(id).unwrap().clone();
    edit(&mut node);
    index.set_node(id, node);
}

fn app(name: &str) -> Footprint {
    Footprint { labels: [("app", name)].into_iter().collect(), ..Footprint::default() }
}

fn cpus(thousandths: u64) -> Footprint {
    Footprint::new(Resources::new(thousandths, Bytes::ZERO))
}

fn waiting(footprint: Footprint) -> Constraints {
    Constraints { footprint: Arc::new(footprint), ..Constraints::default() }
}

fn label(key: &str, value: &str) -> LabelSelector {
    [Requirement::equals(key, value)].into_iter().collect()
}

fn node_term(key: &str, value: &str) -> NodeTerm {
    NodeTerm { labels: label(key, value), name: Vec::new() }
}

fn term(pull: Pull, app: &str, key: &str) -> PodTerm {
    PodTerm {
        pull,
        selector: label("app", app),
        namespaces: vec![Name::default()],
        namespace_selector: None,
        topology_key: key.into(),
    }
}

fn spread(app: &str, key: &str) -> Spread {
    Spread {
        selector: label("app", app),
        topology_key: key.into(),
        max_skew: 1,
        min_domains: 1,
        required: true,
        honours_affinity: true,
        honours_taints: false,
    }
}

fn taint(key: &str, effect: Effect) -> Taint {
    Taint { key: key.into(), value: Name::default(), effect }
}

fn check(index: &Index, pod: &Constraints, node: NodeId) -> Result<(), Refusal> {
    index.filter(pod)?.check(node)
}

/// The refusal as a user reads it.
fn told(index: &Index, pod: &Constraints, node: NodeId) -> String {
    let refusal = check(index, pod, node).unwrap_err();
    format!("{refusal}. {}", refusal.remedy())
}
