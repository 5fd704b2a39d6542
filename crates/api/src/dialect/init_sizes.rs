//! Keeps init containers' sizes where old kubelets do not look.
//!
//! No node advertises a size. A kubelet overlooks such a resource in an app container, but before
//! 1.31 it fails a pod that has one in an init container or a sidecar.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    api::core::v1::PodSpec,
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::{
    describes_slice,
    settings::{Annotations, Invalid},
};
use crate::names::annotation::INIT_SIZES;

/// Resources by container.
type Sizes = BTreeMap<String, BTreeMap<String, Quantity>>;

/// Moves the sizes of a rewritten pod's init containers into an annotation.
pub fn hide_init_sizes(metadata: &mut ObjectMeta, spec: &mut PodSpec) {
    let mut sizes = hidden(Annotations::of(metadata)).unwrap_or_default();
    for container in spec.init_containers.iter_mut().flatten() {
        let lists = container.resources.iter_mut().flat_map(|r| [&mut r.limits, &mut r.requests]);
        for list in lists.flatten() {
            for (name, value) in list.extract_if(.., |name, _| describes_slice(name)) {
                sizes.entry(container.name.clone()).or_default().insert(name, value);
            }
        }
    }
    if !sizes.is_empty() {
        let json = serde_json::to_string(&sizes).expect("sizes have only string keys");
        metadata.annotations.get_or_insert_default().insert(INIT_SIZES.into(), json);
    }
}

/// The spec with any hidden sizes back in place.
pub(super) fn restored<'a>(
    annotations: Annotations,
    spec: &'a PodSpec,
) -> Result<Cow<'a, PodSpec>, Invalid> {
    let mut spec = Cow::Borrowed(spec);
    for (name, sizes) in hidden(annotations)? {
        let mut containers = spec.to_mut().init_containers.iter_mut().flatten();
        let Some(container) = containers.find(|container| container.name == name) else { continue };
        let limits = container.resources.get_or_insert_default().limits.get_or_insert_default();
        for (name, value) in sizes.into_iter().filter(|(name, _)| describes_slice(name)) {
            limits.entry(name).or_insert(value);
        }
    }
    Ok(spec)
}

fn hidden(annotations: Annotations) -> Result<Sizes, Invalid> {
    let sizes = annotations.get(INIT_SIZES).map(serde_json::from_str).transpose();
    let invalid = |_| annotations.invalid(INIT_SIZES, "Kerf writes this annotation; remove it");
    sizes.map(Option::unwrap_or_default).map_err(invalid)
}
