//! What a state holds, read as a stream: memory grows with the number of resources, not with their size.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::terraform::address;

#[derive(Clone, Debug)]
pub enum Content {
    Absent,
    /// No bytes at all: Terraform empties a local state each time before it rewrites it.
    Empty,
    /// Not a whole state.
    Torn,
    Whole(Summary),
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub lineage: String,
    pub serial: u64,
    pub terraform_version: Option<String>,
    /// OpenTofu encrypted it, so its resources are unknown.
    pub is_encrypted: bool,
    pub has_outputs: bool,
    /// Managed instances by address.
    pub instances: BTreeMap<String, Instance>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// `None` also when it is sensitive.
    pub id: Option<String>,
    pub is_tainted: bool,
}

impl Content {
    pub fn read(reader: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::with_capacity(128 * 1024, reader);
        if reader.fill_buf()?.is_empty() {
            return Ok(Self::Empty);
        }
        match serde_json::from_reader::<_, File>(reader) {
            Ok(file) if !file.lineage.is_empty() => Ok(Self::Whole(file.into())),
            // `state pull` prints such a stub where there is no state.
            Ok(file) if file.version.is_some() && file.resources.is_empty() => Ok(Self::Absent),
            Err(error) if error.is_io() => Err(error.into()),
            _ => Ok(Self::Torn),
        }
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        if !path.is_file() {
            return Ok(Self::Absent);
        }
        Self::read(fs_err::File::open(path)?)
    }

    pub fn summary(&self) -> Option<&Summary> {
        match self {
            Self::Whole(summary) => Some(summary),
            _ => None,
        }
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self, Self::Empty | Self::Torn)
    }
}

impl Summary {
    /// Reads a state that needs no lineage, such as the one inside a plan.
    pub fn read(reader: impl Read) -> anyhow::Result<Self> {
        // The parser's own message could quote a value.
        serde_json::from_reader::<_, File>(BufReader::new(reader))
            .map(Self::from)
            .map_err(|_| anyhow::anyhow!("the state is unreadable"))
    }

    /// The addresses that this state has and the other lacks.
    pub fn missing_from<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        self.instances.keys().filter(|address| !other.instances.contains_key(*address))
    }
}

#[derive(Deserialize)]
struct File {
    version: Option<u64>,
    #[serde(default)]
    lineage: String,
    #[serde(default)]
    serial: u64,
    terraform_version: Option<String>,
    encrypted_data: Option<IgnoredAny>,
    outputs: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(default, deserialize_with = "null_as_empty")]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default)]
    module: String,
    mode: String,
    r#type: String,
    name: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    instances: Vec<Entry>,
}

/// One instance, reduced as soon as it is read.
#[derive(Deserialize)]
#[serde(from = "RawInstance")]
struct Entry {
    key: Value,
    is_deposed: bool,
    instance: Instance,
}

#[derive(Deserialize)]
struct RawInstance {
    #[serde(default)]
    index_key: Value,
    deposed: Option<IgnoredAny>,
    status: Option<String>,
    attributes: Option<Attributes>,
    attributes_flat: Option<Attributes>,
    #[serde(default)]
    sensitive_attributes: Value,
}

#[derive(Deserialize)]
struct Attributes {
    #[serde(default)]
    id: Value,
}

impl From<RawInstance> for Entry {
    fn from(raw: RawInstance) -> Self {
        let id = match raw.attributes.or(raw.attributes_flat).map(|attributes| attributes.id) {
            _ if is_marked(&raw.sensitive_attributes, "id") => None,
            Some(Value::String(id)) => Some(id),
            Some(Value::Number(id)) => Some(id.to_string()),
            _ => None,
        };
        let instance = Instance { id, is_tainted: raw.status.as_deref() == Some("tainted") };
        Self { key: raw.index_key, is_deposed: raw.deposed.is_some(), instance }
    }
}

/// Whether an instance's `sensitive_attributes` has a path that is, holds or lies in this attribute.
pub(super) fn is_marked(paths: &Value, attribute: &str) -> bool {
    let mut paths = paths.as_array().into_iter().flatten();
    paths.any(|path| path.get(0).is_none_or(|step| step["value"] == attribute))
}

impl From<File> for Summary {
    fn from(file: File) -> Self {
        let mut instances = BTreeMap::new();
        for resource in file.resources.into_iter().filter(|resource| resource.mode == "managed") {
            for entry in resource.instances.into_iter().filter(|entry| !entry.is_deposed) {
                let address = address::compose(&resource.module, &resource.r#type, &resource.name, &entry.key);
                instances.insert(address, entry.instance);
            }
        }
        Self {
            lineage: file.lineage,
            serial: file.serial,
            terraform_version: file.terraform_version,
            is_encrypted: file.encrypted_data.is_some(),
            has_outputs: file.outputs.is_some_and(|outputs| !outputs.is_empty()),
            instances,
        }
    }
}

fn null_as_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
