//! Lets in pods that name the RuntimeClass `nvidia` on a cluster that has none.
//!
//! The API server looks the class up before it calls any webhook. The chart cannot make it, since it
//! would clash with the one that k3s or NVIDIA's operator brings.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use serde_json::json;

pub const NAME: &str = "nvidia";

/// Makes the class unless it exists, and says whether there is nothing more to try.
pub async fn ensure(client: &Client, owner: Option<OwnerReference>) -> bool {
    // Kubernetes serves v1 from 1.20.
    for version in ["v1", "v1beta1"] {
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("node.k8s.io", version, "RuntimeClass"));
        // The handler serves only pods that the webhook leaves alone; the others lose the class.
        let mut class = DynamicObject::new(NAME, &kind).data(json!({"handler": "runc"}));
        class.metadata.owner_references = Some(owner.iter().cloned().collect());
        match Api::all_with(client.clone(), &kind).create(&PostParams::default(), &class).await {
            Ok(_) => break,
            Err(kube::Error::Api(status)) if status.is_already_exists() => break,
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => {
                tracing::warn!(
                    "cannot make RuntimeClass {NAME}, so pods that name it fail: {error}"
                );
                return matches!(error, kube::Error::Api(status) if status.is_forbidden());
            }
        }
    }
    true
}
