//! Binds the claims that waited for a pod, before the pod itself is bound.
//!
//! Kerf writes what kube-scheduler would: a volume's `claimRef`, or the selected node on a claim that
//! needs provisioning. Kubernetes and the provisioner do the rest.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kerf_placement::constraints::{ClaimBinding, Name, NodeFacts, VolumePlan};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{self, Instant};
use tracing::debug;

use crate::translate::{BIND_COMPLETED, SELECTED_NODE, Translator};

/// As long as kube-scheduler waits.
const PATIENCE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Lets Kubernetes free the volume again if the claim ends up with another.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// Why a claim was not bound. It displays as the pod's reason for waiting.
#[derive(Debug, thiserror::Error)]
#[error("cannot bind its volume claim {claim} for {node}: {cause}")]
pub struct Error {
    claim: Name,
    node: Name,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{}. If this lasts, lift whatever refuses it.", said(.0))]
    Api(#[from] kube::Error),
    #[error("the claim was deleted or replaced. Create it again.")]
    ClaimGone,
    #[error("the volume {0} went to another claim. Create another if none is free.")]
    VolumeTaken(Name),
    #[error("its volume is being made for {0}. Make room there.")]
    Elsewhere(String),
    #[error("the provisioner gave up. kubectl describe pvc says why.")]
    Declined,
    #[error("it got the volume {0}, which the node cannot reach. Make room on one that can.")]
    OutOfReach(String),
    #[error("it is not bound after {} minutes. Check its provisioner.", PATIENCE.as_secs() / 60)]
    TimedOut,
}

fn said(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.trim_end_matches('.').to_owned(),
        other => other.to_string(),
    }
}

/// Binds every claim of a plan, and returns once Kubernetes has completed them all. That can take
/// minutes; drop the future to stop waiting.
///
/// If a write is refused, those before it are taken back, unless Kubernetes has acted on them.
pub async fn bind(client: &Client, plan: &VolumePlan) -> Result<(), Error> {
    let step = |binding| Step::new(client, &plan.node, binding);
    let steps: Vec<Step> = plan.bindings.iter().map(step).collect();
    // Kubernetes acts within milliseconds, so a rehearsal is the surer way to leave nothing half done.
    for step in steps.iter().skip(1) {
        step.rehearse().await.map_err(|cause| step.error(cause))?;
    }
    let mut written = Vec::new();
    for step in &steps {
        match step.write(&PatchParams::default()).await {
            Ok(version) => written.extend(version.map(|version| (step, version))),
            Err(cause) => {
                for (earlier, version) in written {
                    earlier.take_back(&version).await;
                }
                return Err(step.error(cause));
            }
        }
    }
    let deadline = Instant::now() + PATIENCE;
    let waits = steps.iter().map(async |step| step.wait(deadline).await.map_err(|c| step.error(c)));
    futures::future::try_join_all(waits).await.map(drop)
}

/// The binding of one claim.
struct Step<'a> {
    claims: Api<PersistentVolumeClaim>,
    volumes: Api<PersistentVolume>,
    node: &'a NodeFacts,
    binding: &'a ClaimBinding,
}

impl<'a> Step<'a> {
    fn new(client: &Client, node: &'a NodeFacts, binding: &'a ClaimBinding) -> Self {
        let claims = Api::namespaced(client.clone(), &binding.claim.namespace);
        Self { claims, volumes: Api::all(client.clone()), node, binding }
    }

    fn error(&self, cause: Cause) -> Error {
        Error { claim: self.binding.claim.name.clone(), node: self.node.name.clone(), cause }
    }

    async fn rehearse(&self) -> Result<(), Cause> {
        match self.write(&PatchParams::default().dry_run()).await {
            // An old admission webhook that may have side effects refuses every dry run.
            Err(Cause::Api(kube::Error::Api(status))) if status.message.contains("dry run") => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Returns the version of the object that it wrote, or `None` if that was already as wanted.
    async fn write(&self, params: &PatchParams) -> Result<Option<String>, Cause> {
        let claim = self.claim().await?;
        if bound_volume(&claim).is_some() {
            return Ok(None);
        }
        let Some(name) = &self.binding.volume else {
            return match claim.annotations().get(SELECTED_NODE) {
                Some(node) if **node == *self.node.name => Ok(None),
                Some(node) => Err(Cause::Elsewhere(node.clone())),
                None => self.patch(params, claim.resource_version(), true).await,
            };
        };
        let volume = self.volumes.get(name).await?;
        match Translator::default().volume_facts(&volume).claim {
            Some(holder) if holder.means(&self.binding.claim, &self.binding.uid) => Ok(None),
            Some(_) => Err(Cause::VolumeTaken(name.clone())),
            None => self.patch(params, volume.resource_version(), true).await,
        }
    }

    /// Applies only to the very version that was written: any later one shows that binding has begun.
    async fn take_back(&self, version: &str) {
        if let Err(cause) = self.patch(&PatchParams::default(), Some(version.into()), false).await {
            debug!(claim = %self.binding.claim, %cause, "leaving a volume binding in place");
        }
    }

    /// Sets or clears Kerf's mark on one version of the claim or volume, and returns the new version.
    async fn patch(
        &self,
        params: &PatchParams,
        version: Option<String>,
        set: bool,
    ) -> Result<Option<String>, Cause> {
        let ClaimBinding { claim, uid, volume } = self.binding;
        let mark = |value: Value| if set { value } else { Value::Null };
        let metadata = |key: &str, value: &str| json!({"resourceVersion": version, "annotations": {key: mark(value.into())}});
        let Some(volume) = volume else {
            let patch = Patch::Merge(json!({"metadata": metadata(SELECTED_NODE, &self.node.name)}));
            return Ok(self.claims.patch(&claim.name, params, &patch).await?.resource_version());
        };
        let reference = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "namespace": claim.namespace, "name": claim.name, "uid": uid,
        });
        let patch = Patch::Merge(json!({
            "metadata": metadata(BOUND_BY_CONTROLLER, "yes"),
            "spec": {"claimRef": mark(reference)},
        }));
        Ok(self.volumes.patch(volume, params, &patch).await?.resource_version())
    }

    async fn wait(&self, deadline: Instant) -> Result<(), Cause> {
        let mut pause = FIRST_PAUSE;
        while !self.is_complete().await? {
            if Instant::now() >= deadline {
                return Err(Cause::TimedOut);
            }
            time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
        }
        Ok(())
    }

    async fn is_complete(&self) -> Result<bool, Cause> {
        let claim = self.claim().await?;
        if let Some(name) = bound_volume(&claim) {
            // A provisioner may ignore the node, and Kubernetes may have chosen another volume.
            let volume = Translator::default().volume_facts(&self.volumes.get(name).await?);
            return match volume.unmet_affinity(self.node) {
                Some(_) => Err(Cause::OutOfReach(name.into())),
                None => Ok(true),
            };
        }
        match &self.binding.volume {
            Some(name) => {
                let volume = Translator::default().volume_facts(&self.volumes.get(name).await?);
                let ours = volume.claim.filter(|c| c.means(&self.binding.claim, &self.binding.uid));
                ours.map(|_| false).ok_or_else(|| Cause::VolumeTaken(name.clone()))
            }
            // Clearing the node is how a provisioner asks for another.
            None => match claim.annotations().get(SELECTED_NODE) {
                Some(node) if **node == *self.node.name => Ok(false),
                _ => Err(Cause::Declined),
            },
        }
    }

    async fn claim(&self) -> Result<PersistentVolumeClaim, Cause> {
        (self.claims.get_opt(&self.binding.claim.name).await?)
            .filter(|claim| claim.metadata.uid.as_deref() == Some(&self.binding.uid))
            .filter(|claim| claim.metadata.deletion_timestamp.is_none())
            .ok_or(Cause::ClaimGone)
    }
}

fn bound_volume(claim: &PersistentVolumeClaim) -> Option<&str> {
    let name = claim.spec.as_ref()?.volume_name.as_deref()?;
    claim.annotations().contains_key(BIND_COMPLETED).then_some(name)
}
