//! A cluster that exists only as objects: nodes of eight A100s with no kubelet, and their pods.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kerf_api::{
    gpu_node::{AGENT_LIVE, Booked, CardStatus, READY},
    lease,
    names::{DEFAULT_NAMESPACE, annotation, resource},
};
use kerf_model::{Bytes, Card, CardId, Grant, Link};
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::server::Server;

const CARDS: u32 = 8;
const GPU_NODES: &str = "/apis/kerf.dev/v1alpha1/gpunodes";
/// A Lease that lasts as long as it can, from a time in the past, outlasts any run.
const RENEWED: &str = "2025-01-01T00:00:00.000000Z";

/// What each pod of a namespace asks for.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Ask {
    /// One whole card.
    Whole,
    /// A slice, in one of eight sizes.
    Slice,
    /// A slice that is larger than any card, in one of a hundred sizes.
    Unfit,
}

pub fn pods_of(namespace: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/pods")
}

fn node_name(number: usize) -> String {
    format!("node-{number:05}")
}

fn pod_name(number: usize) -> String {
    format!("pod-{number:06}")
}

pub async fn make_nodes(server: &Server, count: usize) -> Result<()> {
    let job = |server: Server, number| async move {
        let name = node_name(number);
        server.create("/api/v1/nodes", &node(&name, number)).await?;
        let gpu_node = json!({
            "apiVersion": "kerf.dev/v1alpha1",
            "kind": "GpuNode",
            "metadata": {"name": name},
            "spec": {"leasePeriodSeconds": lease::period(count).as_secs()},
        });
        server.create(GPU_NODES, &gpu_node).await?;
        server.patch_status(GPU_NODES, &name, &gpu_status(number)).await?;
        let lease = json!({
            "metadata": {"name": lease::name(&name), "labels": {lease::LABEL: "agent"}},
            "spec": {"holderIdentity": name, "renewTime": RENEWED, "leaseDurationSeconds": i32::MAX},
        });
        let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{DEFAULT_NAMESPACE}/leases");
        server.create(&leases, &lease).await
    };
    server.for_each(0..count, job).await
}

fn node(name: &str, number: usize) -> Value {
    let room = json!({
        "cpu": "128",
        "memory": "1Ti",
        "pods": "110",
        resource::GPU: CARDS.to_string(),
        resource::SLICE: "110",
    });
    let labels = json!({
        "kubernetes.io/hostname": name,
        "topology.kubernetes.io/zone": format!("zone-{}", number % 3),
    });
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    json!({
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions},
    })
}

fn gpu_status(number: usize) -> Value {
    let card = |index| {
        let id = CardId::new(format!("GPU-{number:08x}-0000-0000-0000-{index:012x}"));
        let mut card = Card::new(id, index, "NVIDIA A100-SXM4-80GB", Bytes::gib(79));
        card.numa = Some(index / 4);
        card.links =
            (0..CARDS).filter(|&to| to != index).map(|to| (to, Link::NvLink(12))).collect();
        CardStatus { card, fault: None, outside: Bytes::ZERO }
    };
    let condition = |type_, reason| json!({"type": type_, "status": "True", "reason": reason, "message": "", "lastTransitionTime": RENEWED});
    let conditions = [condition(READY, "Serving"), condition(AGENT_LIVE, "LeaseRenewed")];
    json!({"status": {"cards": (0..CARDS).map(card).collect::<Vec<_>>(), "conditions": conditions}})
}

pub async fn make_pods(
    server: &Server,
    namespace: String,
    count: usize,
    ask: Ask,
    scheduler: String,
) -> Result<()> {
    server.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).await?;
    let job = |server: Server, number| {
        let (path, pod) = (pods_of(&namespace), pod(number, ask, &scheduler));
        async move { server.create(&path, &pod).await }
    };
    server.for_each(0..count, job).await
}

/// A pod as it is once the webhook has seen it.
fn pod(number: usize, ask: Ask, scheduler: &str) -> Value {
    let slice = |gib: usize| json!({resource::SLICE: 1, resource::MEMORY: format!("{gib}Gi")});
    let limits = match ask {
        Ask::Whole => json!({resource::GPU: 1}),
        Ask::Slice => slice(2 + 2 * (number % 8)),
        Ask::Unfit => slice(80 + number % 100),
    };
    json!({
        "metadata": {"name": pod_name(number), "labels": {"app": format!("app-{}", number % 50)}},
        "spec": {
            "schedulerName": scheduler,
            "tolerations": [{"key": resource::GPU, "operator": "Exists", "effect": "NoSchedule"}],
            "containers": [{
                "name": "main",
                "image": "localhost/train:1",
                "command": ["python3", "train.py"],
                "resources": {"requests": {"cpu": "1", "memory": "4Gi"}, "limits": limits},
            }],
        },
    })
}

pub async fn bind(server: &Server, namespace: String, pods: usize, nodes: usize) -> Result<()> {
    let job = |server: Server, number| {
        let (name, node) = (pod_name(number), node_name(number % nodes));
        let path = format!("{}/{name}/binding", pods_of(&namespace));
        let binding = json!({"metadata": {"name": name}, "target": {"kind": "Node", "name": node}});
        async move { server.create(&path, &binding).await }
    };
    server.for_each(0..pods, job).await
}

pub async fn publish_books(server: &Server) -> Result<()> {
    let mut books = BTreeMap::<String, Vec<Booked>>::new();
    let mut page = ListParams::default().limit(2000);
    loop {
        let list = server.list("/api/v1/pods", &page).await?;
        for pod in list["items"].as_array().into_iter().flatten().map(|pod| &pod["metadata"]) {
            let Some(sealed) = pod["annotations"][annotation::GRANT].as_str() else { continue };
            let (_, payload) = sealed.split_once(' ').context("a grant has no payload")?;
            let mut payload: Value = serde_json::from_str(payload)?;
            let grant: Grant = serde_json::from_value(payload["grant"].take())?;
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let holder = format!("{}/{}", text(&pod["namespace"]), text(&pod["name"]));
            books.entry(text(&payload["node"])).or_default().push(Booked::new(&grant, holder));
        }
        match list["metadata"]["continue"].as_str() {
            Some(token) if !token.is_empty() => page = page.continue_token(token),
            _ => break,
        }
    }
    let job = |server: Server, (node, book): (String, Vec<Booked>)| async move {
        server.patch_status(GPU_NODES, &node, &json!({"status": {"grants": book}})).await
    };
    server.for_each(books, job).await
}
