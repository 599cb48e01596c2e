//! Formats 1 to 3, from before Terraform 0.12. Every later release reads them, and writes format 4.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Instance;
use super::summary::null_as_default;
use crate::terraform::address;

#[derive(Deserialize)]
pub struct Module {
    /// Such as `["root", "network"]`.
    #[serde(default, deserialize_with = "null_as_default")]
    path: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    outputs: BTreeMap<String, IgnoredAny>,
    /// By `TYPE.NAME` or `TYPE.NAME.INDEX`, after `data.` for a data source.
    #[serde(default, deserialize_with = "null_as_default")]
    resources: BTreeMap<String, Resource>,
}

#[derive(Deserialize)]
struct Resource {
    primary: Option<Object>,
}

#[derive(Deserialize)]
struct Object {
    id: Option<String>,
    tainted: Option<bool>,
}

impl Module {
    pub fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty()
    }

    pub fn has_root_outputs(&self) -> bool {
        self.path.len() == 1 && !self.outputs.is_empty()
    }

    /// The managed instances, under the addresses that Terraform gives them today.
    pub fn into_instances(self) -> impl Iterator<Item = (String, Instance)> {
        let module = self.path.iter().skip(1).map(|name| format!("module.{name}")).collect::<Vec<_>>().join(".");
        self.resources.into_iter().filter_map(move |(key, resource)| {
            let (kind, name, index) = match key.split('.').collect::<Vec<_>>()[..] {
                ["data", _, _, ..] => return None,
                [kind, name] => (kind, name, Value::Null),
                [kind, name, index] => (kind, name, index.parse::<u64>().ok()?.into()),
                _ => return None,
            };
            let Object { id, tainted } = resource.primary?;
            let instance = Instance {
                id: id.filter(|id| !id.is_empty()),
                is_tainted: tainted == Some(true),
                ..Instance::default()
            };
            Some((address::compose(&module, kind, name, &index), instance))
        })
    }
}
