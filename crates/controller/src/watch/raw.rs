//! An object of any kind, still as text.

use std::borrow::Cow;

use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

/// An object of which only the identity has been read.
///
/// The rest is parsed object by object, so that one which cannot be read does not fail the whole
/// page of a list, and with it every watch that has to start from that list.
#[derive(Clone, Debug)]
pub struct Raw {
    metadata: ObjectMeta,
    json: String,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    metadata: Identity<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl Raw {
    /// The object, without its `managedFields`: they would take longer to parse than all the rest.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Box::<RawValue>::deserialize(deserializer)?;
        let whole = whole.get();
        let Envelope { metadata } = serde_json::from_str(whole).map_err(D::Error::custom)?;
        let Identity { namespace, name, uid, resource_version, managed_fields } = metadata;
        let json = match managed_fields.map(RawValue::get) {
            Some(part) => {
                let start = part.as_ptr().addr() - whole.as_ptr().addr();
                [&whole[..start], "null", &whole[start + part.len()..]].concat()
            }
            None => whole.to_owned(),
        };
        let metadata = ObjectMeta { namespace, name, uid, resource_version, ..Default::default() };
        Ok(Self { metadata, json })
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::{ResourceExt, core::WatchEvent};

    use super::*;

    #[test]
    fn a_watch_event_keeps_everything_but_the_managed_fields() {
        let line = r#"{"type":"ADDED","object":{"metadata":{"name":"é","managedFields":[{"a":1}],"uid":"u"},"spec":7}}"#;
        let Ok(WatchEvent::<Raw>::Added(raw)) = serde_json::from_str(line) else { panic!() };
        assert_eq!((raw.name_any(), raw.uid()), ("é".into(), Some("u".into())));
        assert_eq!(
            raw.json(),
            r#"{"metadata":{"name":"é","managedFields":null,"uid":"u"},"spec":7}"#
        );
    }
}
