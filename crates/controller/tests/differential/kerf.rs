//! Kerf's side: the controller's translation, and placement's filter.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kerf_controller::translate::Translator;
use kerf_placement::constraints::{Constraints, Index, NodeId};
use serde::Deserialize;
use serde_json::Value;

use crate::{Feasible, api::text};

#[derive(Default)]
pub struct Kerf {
    pub index: Index,
    pub nodes: BTreeMap<String, NodeId>,
    pub waiting: BTreeMap<String, Constraints>,
}

impl Kerf {
    pub fn read(objects: &[Value]) -> Result<Self> {
        let (mut kerf, mut translator) = (Self::default(), Translator::default());
        objects.iter().try_for_each(|object| kerf.add(&mut translator, object))?;
        Ok(kerf)
    }

    fn add(&mut self, translator: &mut Translator, object: &Value) -> Result<()> {
        fn typed<T: for<'a> Deserialize<'a>>(object: &Value) -> Result<T> {
            Ok(T::deserialize(object)?)
        }
        let name = text(&object["metadata"]["name"]);
        let change = match text(&object["kind"]) {
            "PersistentVolumeClaim" => translator.claim(&typed(object)?),
            "PersistentVolume" => translator.volume(&typed(object)?),
            "StorageClass" => translator.class(&typed(object)?),
            "CSINode" => translator.csi_node(&typed(object)?),
            "CSIDriver" => translator.csi_driver(&typed(object)?),
            "CSIStorageCapacity" => translator.capacity(&typed(object)?),
            "VolumeAttachment" => translator.attachment(&typed(object)?),
            "Namespace" => {
                let labels = translator.labels(&typed::<Namespace>(object)?.metadata);
                self.index.set_namespace(name.into(), Some(labels));
                return Ok(());
            }
            "Node" => {
                let id = self.id(name)?;
                self.index.set_node(id, translator.node(&typed(object)?));
                return Ok(());
            }
            "Pod" => return self.add_pod(translator, name, &typed(object)?),
            _ => return Ok(()),
        };
        self.index.storage_mut().apply(change);
        Ok(())
    }

    fn add_pod(&mut self, translator: &mut Translator, name: &str, pod: &Pod) -> Result<()> {
        if let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()) {
            let id = self.id(node)?;
            self.index.add_pod(id, translator.footprint(pod));
        } else {
            self.waiting.insert(name.into(), translator.constraints(pod));
        }
        Ok(())
    }

    fn id(&mut self, node: &str) -> Result<NodeId> {
        let next = NodeId(self.nodes.len().try_into()?);
        Ok(*self.nodes.entry(node.into()).or_insert(next))
    }

    pub fn feasible(&self, pod: &str) -> Feasible {
        self.feasible_for(&self.waiting[pod])
    }

    pub fn feasible_for(&self, pod: &Constraints) -> Feasible {
        let Ok(filter) = self.index.filter(pod) else { return Feasible::new() };
        let passing = self.nodes.iter().filter(|(_, id)| filter.check(**id).is_ok());
        passing.map(|(name, _)| name.clone()).collect()
    }

    pub fn explain(&self, pod: &str) -> String {
        let filter = self.index.filter(&self.waiting[pod]);
        let lines = self.nodes.iter().map(|(name, id)| {
            match filter.as_ref().map_err(Clone::clone).and_then(|filter| filter.check(*id)) {
                Ok(()) => format!("  {name}: Kerf allows it\n"),
                Err(refusal) => format!("  {name}: {refusal}\n"),
            }
        });
        lines.collect()
    }
}
