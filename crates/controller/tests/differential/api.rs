//! Puts a world into the API server, and reads it back as stored.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};

use crate::generate::{self, World};

/// On all that this test makes, which is all that it deletes.
const LABEL: &str = "kerf.dev/differential";

/// Each kind in a world: its name, group, plural, and whether it is in a namespace.
const KINDS: [(&str, &str, &str, bool); 11] = [
    ("Namespace", "api/v1", "namespaces", false),
    ("RuntimeClass", "apis/node.k8s.io/v1", "runtimeclasses", false),
    ("Node", "api/v1", "nodes", false),
    ("Pod", "api/v1", "pods", true),
    ("PersistentVolume", "api/v1", "persistentvolumes", false),
    ("PersistentVolumeClaim", "api/v1", "persistentvolumeclaims", true),
    ("StorageClass", "apis/storage.k8s.io/v1", "storageclasses", false),
    ("CSINode", "apis/storage.k8s.io/v1", "csinodes", false),
    ("CSIDriver", "apis/storage.k8s.io/v1", "csidrivers", false),
    ("CSIStorageCapacity", "apis/storage.k8s.io/v1", "csistoragecapacities", true),
    ("VolumeAttachment", "apis/storage.k8s.io/v1", "volumeattachments", false),
];

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The API server of a cluster that has no controllers to change what is put in it.
pub struct Server(Client);

impl Server {
    pub async fn connect(cluster: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(cluster.join("kubeconfig"))?;
        let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        let server = Self(config.try_into()?);
        let foreign = server.items(&format!("/api/v1/nodes?labelSelector=!{LABEL}")).await?;
        ensure!(foreign.is_empty(), "this test needs a cluster of its own, with --nodes 0");
        for fixture in generate::fixtures() {
            if server.send(Method::GET, &path(&fixture), &Value::Null).await.is_err() {
                server.put(fixture).await?;
            }
        }
        Ok(server)
    }

    pub async fn create(&self, world: World) -> Result<()> {
        let made = all(world.objects.into_iter().map(|object| self.put(object))).await?;
        let owned = world.owned.into_iter().map(|(owner, mut object)| {
            let pod = made.iter().find(|made| made["metadata"]["name"] == owner);
            object["metadata"]["ownerReferences"] = json!([{
                "apiVersion": "v1", "kind": "Pod", "name": owner, "controller": true,
                "uid": pod.map(|pod| &pod["metadata"]["uid"]),
            }]);
            self.put(object)
        });
        all(owned).await.map(drop)
    }

    /// Creates an object, then gives it the status and the deletion that creation disregards.
    async fn put(&self, mut object: Value) -> Result<Value> {
        object["metadata"]["labels"][LABEL] = "true".into();
        let made = self.send(Method::POST, &collection(&object), &object).await?;
        if object["kind"] != "Node" && object["status"].is_object() {
            let status = json!({"status": object["status"]});
            self.send(Method::PATCH, &format!("{}/status", path(&object)), &status).await?;
        }
        if object["metadata"]["deletionTimestamp"].is_string() {
            self.send(Method::DELETE, &path(&object), &json!({"gracePeriodSeconds": 3600})).await?;
        }
        Ok(made)
    }

    pub async fn list(&self) -> Result<Vec<Value>> {
        let lists = KINDS.map(async |(kind, group, plural, _)| {
            let mut items = self.items(&format!("/{group}/{plural}")).await?;
            items.iter_mut().for_each(|item| item["kind"] = kind.into());
            anyhow::Ok(items)
        });
        Ok(all(lists).await?.concat())
    }

    pub async fn items(&self, path: &str) -> Result<Vec<Value>> {
        let mut list = self.send(Method::GET, path, &Value::Null).await?;
        let mut items: Vec<Value> = serde_json::from_value(list["items"].take())?;
        items.iter_mut().for_each(|item| item["metadata"]["managedFields"] = Value::Null);
        Ok(items)
    }

    /// Deletes the last world, but for the fixtures.
    pub async fn clear(&self) -> Result<()> {
        let ours = self.list().await?.into_iter().filter(|object| {
            object["metadata"]["labels"][LABEL].is_string()
                && !["Namespace", "RuntimeClass"].contains(&text(&object["kind"]))
        });
        let deletions = ours.map(async |object| {
            let path = path(&object);
            self.send(Method::DELETE, &path, &json!({"gracePeriodSeconds": 0})).await?;
            if object["metadata"]["finalizers"].is_array() {
                self.send(Method::PATCH, &path, &json!({"metadata": {"finalizers": null}})).await?;
            }
            anyhow::Ok(())
        });
        all(deletions).await.map(drop)
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request = (Request::builder().method(&method).uri(path))
            .header(CONTENT_TYPE, format!("application/{format}"))
            .body(if body.is_null() { Vec::new() } else { body.to_string().into() })?;
        self.0.request(request).await.with_context(|| format!("{method} {path} {body}"))
    }
}

/// A few at a time: each further connection costs a handshake.
async fn all<T>(requests: impl IntoIterator<Item: Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(requests).buffered(8).try_collect().await
}

fn collection(object: &Value) -> String {
    let kind = KINDS.iter().find(|(kind, ..)| object["kind"] == *kind);
    let (_, group, plural, namespaced) = kind.expect("a world has only the listed kinds");
    match namespaced {
        true => format!("/{group}/namespaces/{}/{plural}", text(&object["metadata"]["namespace"])),
        false => format!("/{group}/{plural}"),
    }
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), text(&object["metadata"]["name"]))
}
