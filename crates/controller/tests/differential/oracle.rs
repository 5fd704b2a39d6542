//! Gets from the real kube-scheduler every node that each waiting pod may run on.
//!
//! kube-scheduler hands an extender the nodes that passed all its own filters. Ours notes them and
//! rejects them all, so nothing is bound and every pod meets the same world. Each world gets a new
//! kube-scheduler, which reads all of it before deciding, so no cache can lag.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use axum::{Json, Router, routing::post};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, time};

use crate::{
    Feasible,
    api::{Server, text},
};

pub const SCHEDULER_NAME: &str = "oracle";
const DEADLINE: Duration = Duration::from_secs(180);

/// What kube-scheduler made of one pod.
pub struct Answer {
    pub nodes: Feasible,
    pub message: String,
}

/// By pod name.
pub type Answers = BTreeMap<String, Answer>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ExtenderArgs {
    pod: Value,
    node_names: Feasible,
}

pub async fn ask(cluster: &Path, server: &Server) -> Result<Answers> {
    let (note, notes) = mpsc::channel();
    let filter = async move |Json(args): Json<ExtenderArgs>| {
        // A retry can come after the answers are in, when nobody listens.
        let _ = note.send((text(&args.pod["metadata"]["name"]).to_owned(), args.node_names));
        Json(json!({"NodeNames": []}))
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut scheduler = Scheduler::start(cluster, listener.local_addr()?)?;
    let extender = axum::serve(listener, Router::new().route("/filter", post(filter)));
    let messages = tokio::select! {
        ended = extender.into_future() => bail!("the extender ended: {ended:?}"),
        messages = scheduler.refusals(server) => messages?,
    };
    let mut passed: HashMap<_, _> = notes.try_iter().collect();
    let answers = messages.into_iter().map(|(pod, message)| {
        let nodes = passed.remove(&pod).unwrap_or_default();
        (pod, Answer { nodes, message })
    });
    Ok(answers.collect())
}

struct Scheduler(Child);

impl Scheduler {
    fn start(cluster: &Path, extender: SocketAddr) -> Result<Self> {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": cluster.join("kubeconfig"), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "percentageOfNodesToScore": 100,
            "podInitialBackoffSeconds": DEADLINE.as_secs(),
            "podMaxBackoffSeconds": DEADLINE.as_secs(),
            "profiles": [{
                "schedulerName": SCHEDULER_NAME,
                "plugins": {"postFilter": {"disabled": [{"name": "*"}]}},
            }],
            "extenders": [{
                "urlPrefix": format!("http://{extender}"),
                "filterVerb": "filter",
                "nodeCacheCapable": true,
                "httpTimeout": "60s",
            }],
        });
        let file = cluster.join("oracle.json");
        fs::write(&file, config.to_string())?;
        let child = Command::new(cluster.join("sbin/kube-scheduler"))
            .args(["--secure-port=0", "--config"])
            .arg(file)
            .stdout(Stdio::null())
            .stderr(File::create(cluster.join("log/oracle.log"))?)
            .spawn();
        Ok(Self(child.context("cannot start kube-scheduler")?))
    }

    /// Waits until every waiting pod has been turned down, and returns the reason given to each.
    async fn refusals(&mut self, server: &Server) -> Result<Vec<(String, String)>> {
        let started = Instant::now();
        loop {
            time::sleep(Duration::from_millis(700)).await;
            let pods = server.items("/api/v1/pods?fieldSelector=spec.nodeName=").await?;
            let refusal = |pod: &Value| {
                let message = pod["status"]["conditions"][0]["message"].as_str()?;
                Some((text(&pod["metadata"]["name"]).to_owned(), message.to_owned()))
            };
            if let Some(all) = pods.iter().map(refusal).collect() {
                return Ok(all);
            }
            let going = self.0.try_wait()?.is_none() && started.elapsed() < DEADLINE;
            ensure!(
                going,
                "kube-scheduler did not try every pod. See the cluster's log/oracle.log"
            );
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
