//! What a state holds, read as a stream: memory grows with the number of resources, not with their size.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use encoding_rs::Encoding;
use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::{Flaw, legacy};
use crate::terraform::address::{self, Quoting};

/// Only a resource that holds data has an attribute with one of these names.
pub const DATA_ATTRIBUTES: [&str; 9] = [
    "deletion_protection",
    "deletion_protection_enabled",
    "force_destroy",
    "skip_final_snapshot",
    "final_snapshot_identifier",
    "backup_retention_period",
    "point_in_time_recovery",
    "purge_protection_enabled",
    "termination_protection",
];
const LONGEST_BYTE_ORDER_MARK: u64 = 3;

#[derive(Clone, Debug)]
pub enum Content {
    Absent,
    /// No bytes at all: Terraform empties a local state each time before it rewrites it.
    Empty,
    /// Not a whole state.
    Torn(Flaw),
    Whole(Summary),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Empty where the state has none, as in format 1.
    pub lineage: String,
    pub serial: u64,
    pub terraform_version: Option<String>,
    /// OpenTofu encrypted it, so its resources are unknown.
    pub is_encrypted: bool,
    pub has_outputs: bool,
    /// Managed instances by address.
    pub instances: BTreeMap<String, Instance>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    /// `None` also when it is sensitive.
    pub id: Option<String>,
    pub is_tainted: bool,
    /// It has one of `DATA_ATTRIBUTES`, with any value.
    pub has_data_attribute: bool,
}

impl Content {
    pub fn read(mut reader: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        reader.by_ref().take(LONGEST_BYTE_ORDER_MARK).read_to_end(&mut start)?;
        if start.is_empty() {
            return Ok(Self::Empty);
        }
        if let Some((encoding, _)) = Encoding::for_bom(&start) {
            return Ok(Self::Torn(Flaw::Marked(encoding)));
        }
        match serde_json::from_reader::<_, File>(BufReader::with_capacity(128 * 1024, start.chain(reader))) {
            Ok(file) if !file.lineage.is_empty() => Ok(Self::Whole(file.into())),
            Ok(file) if file.version.is_none() => Ok(Self::Torn(Flaw::NotAState)),
            // `state pull` prints such a stub where there is no state.
            Ok(file) if file.holds_nothing() => Ok(Self::Absent),
            Ok(file) => Ok(Self::Whole(file.into())),
            Err(error) if error.is_io() => Err(error.into()),
            Err(error) => Ok(Self::Torn(Flaw::of(&error))),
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
        matches!(self, Self::Empty | Self::Torn(_))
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

/// Terraform's parser takes `null` for any field.
#[derive(Deserialize)]
struct File {
    version: Option<u64>,
    #[serde(default, deserialize_with = "null_as_default")]
    lineage: String,
    #[serde(default, deserialize_with = "null_as_default")]
    serial: u64,
    terraform_version: Option<String>,
    encrypted_data: Option<IgnoredAny>,
    #[serde(default, deserialize_with = "null_as_default")]
    outputs: BTreeMap<String, IgnoredAny>,
    #[serde(default, deserialize_with = "null_as_default")]
    resources: Vec<Resource>,
    #[serde(default, deserialize_with = "null_as_default")]
    modules: Vec<legacy::Module>,
}

impl File {
    fn holds_nothing(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty() && self.modules.iter().all(legacy::Module::is_empty)
    }
}

#[derive(Deserialize)]
struct Resource {
    #[serde(default, deserialize_with = "null_as_default")]
    module: String,
    mode: String,
    r#type: String,
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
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

#[derive(Default)]
struct Attributes {
    id: Value,
    has_data_attribute: bool,
}

impl<'de> Deserialize<'de> for Attributes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

/// Reads the names, and of the values only the ID.
impl<'de> Visitor<'de> for Attributes {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("attributes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            self.has_data_attribute |= DATA_ATTRIBUTES.contains(&name.as_str());
            if name == "id" {
                self.id = map.next_value()?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl From<RawInstance> for Entry {
    fn from(raw: RawInstance) -> Self {
        let Attributes { id, has_data_attribute } = raw.attributes.or(raw.attributes_flat).unwrap_or_default();
        let id = match id {
            _ if is_marked(&raw.sensitive_attributes, "id") => None,
            Value::String(id) => Some(id),
            Value::Number(id) => Some(id.to_string()),
            _ => None,
        };
        let instance = Instance { id, is_tainted: raw.status.as_deref() == Some("tainted"), has_data_attribute };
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
        let has_outputs = !file.outputs.is_empty() || file.modules.iter().any(legacy::Module::has_root_outputs);
        let mut instances: BTreeMap<_, _> = file.modules.into_iter().flat_map(legacy::Module::into_instances).collect();
        let quoting = Quoting::of(file.terraform_version.as_deref().unwrap_or_default());
        for resource in file.resources.into_iter().filter(|resource| resource.mode == "managed") {
            let module = quoting.normalize(&resource.module);
            for entry in resource.instances.into_iter().filter(|entry| !entry.is_deposed) {
                let address = address::compose(&module, &resource.r#type, &resource.name, &entry.key);
                instances.insert(address, entry.instance);
            }
        }
        Self {
            lineage: file.lineage,
            serial: file.serial,
            terraform_version: file.terraform_version,
            is_encrypted: file.encrypted_data.is_some(),
            has_outputs,
            instances,
        }
    }
}

pub(super) fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"version": 1, "serial": 3, "modules": [
        {"path": ["root"], "outputs": {"o": "v"}, "resources": {
            "t.a": {"primary": {"id": "1"}}, "t.b.0": {"primary": {"id": "2"}},
            "t.lost": {"primary": null, "tainted": [{"id": "3"}]}}},
        {"path": ["root", "m", "n"], "outputs": null, "resources": {"t.a": {"primary": {"id": "4"}}}}]}"#;
    const FORMAT_3: &str = r#"{"version": 3, "lineage": "l", "modules": [{"path": ["root"], "resources": {
        "t.a": {"primary": {"id": "1", "tainted": true}, "deposed": [{"id": "0"}]},
        "data.t.d": {"primary": {"id": "2"}}, "data.t.e.0": {"primary": {"id": "3"}}}}]}"#;
    const NO_LINEAGE: &str = r#"{"version": 4, "serial": null, "lineage": null, "resources": [
        {"module": null, "mode": "managed", "type": "t", "name": "a", "instances": [{"attributes": {"id": "1"}}]}]}"#;

    #[test]
    fn every_format_is_whole_and_gives_todays_addresses() {
        for (state, expected, has_outputs) in [
            (FORMAT_1, vec![("module.m.module.n.t.a", "4", false), ("t.a", "1", false), ("t.b[0]", "2", false)], true),
            (FORMAT_3, vec![("t.a", "1", true)], false),
            (NO_LINEAGE, vec![("t.a", "1", false)], false),
            (r#"{"version": 4, "lineage": "", "outputs": {"o": {"value": 1}}}"#, vec![], true),
        ] {
            let content = Content::read(state.as_bytes()).unwrap();
            let summary = content.summary().expect(state);
            let found =
                summary.instances.iter().map(|(at, it)| (at.as_str(), it.id.as_deref().unwrap(), it.is_tainted));
            assert_eq!((found.collect::<Vec<_>>(), summary.has_outputs), (expected, has_outputs));
        }
    }

    #[test]
    fn a_data_attribute_counts_by_its_name_and_only_at_the_top() {
        for (attributes, expected) in [
            (r#"{"force_destroy": null, "id": "1", "deletion_protection": false}"#, true),
            (r#"{"id": "1", "tags": {"force_destroy": "yes"}, "name": "force_destroy"}"#, false),
        ] {
            let state = NO_LINEAGE.replace(r#"{"id": "1"}"#, attributes);
            let instance = &Summary::read(state.as_bytes()).unwrap().instances["t.a"];
            assert_eq!((instance.id.as_deref(), instance.has_data_attribute), (Some("1"), expected));
        }
    }

    #[test]
    fn only_a_stub_with_nothing_in_it_counts_as_no_state() {
        for stub in [
            r#"{"version": 4, "serial": 0, "lineage": "", "outputs": {}, "resources": []}"#,
            r#"{"version": 1, "modules": [{"path": ["root"], "outputs": {}, "resources": {}}]}"#,
        ] {
            assert!(matches!(Content::read(stub.as_bytes()).unwrap(), Content::Absent), "{stub}");
        }
    }

    #[test]
    fn what_is_not_whole_is_named_for_its_cause() {
        let marked = format!("\u{feff}{FORMAT_3}");
        for (bytes, expected) in [
            (marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(), "is saved as UTF-16LE"),
            (marked.encode_utf16().flat_map(u16::to_be_bytes).collect(), "is saved as UTF-16BE"),
            (marked.clone().into(), "byte order mark"),
            (FORMAT_3[..60].into(), "is torn"),
            ("{\n<<<<<<< HEAD".into(), "not valid JSON at line 2"),
            ("{\"version\": 4,\n\n\"serial\": \"secret\"}".into(), "value at line 3"),
            (r#"{"format_version": "1.0", "values": {}}"#.into(), "not a state"),
        ] {
            let Content::Torn(flaw) = Content::read(&bytes[..]).unwrap() else { panic!("{expected}") };
            assert!(flaw.cause().contains(expected), "{flaw:?}");
        }
    }
}
