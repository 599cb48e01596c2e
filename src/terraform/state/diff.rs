//! Compares two states, resource by resource and attribute by attribute.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::summary::is_marked;
use crate::terraform::address;
use crate::terraform::schema::Sensitivity;

/// A whole state in memory.
pub struct Document(Value);

/// Outputs appear under the address `output.NAME`.
#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<Changed>,
    /// Another object has taken the address. It is among `changed` too, if an attribute differs.
    pub replaced: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Changed {
    pub address: String,
    pub attributes: Vec<String>,
    /// By attribute, when asked for. A sensitive attribute has no entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<BTreeMap<String, Values>>,
}

#[derive(Debug, Serialize)]
pub struct Values {
    pub before: Value,
    pub after: Value,
}

/// A resource instance or an output.
struct Item<'a> {
    /// `None` for an output.
    kind: Option<&'a str>,
    json: &'a Value,
}

impl Document {
    pub fn empty() -> Self {
        Self(Value::Null)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // The parser's own message could quote a value.
        let Ok(json) = serde_json::from_slice::<Value>(bytes) else {
            bail!("the state is not valid JSON, or nests deeper than 128 levels");
        };
        ensure!(json.get("encrypted_data").is_none(), "OpenTofu encrypted the state, so tfshim cannot look inside");
        ensure!(json["version"] == 4, "the state is in a format from before Terraform 0.12");
        Ok(Self(json))
    }

    fn items(&self) -> BTreeMap<String, Item<'_>> {
        let mut items = BTreeMap::new();
        for resource in self.0["resources"].as_array().into_iter().flatten() {
            let text = |field: &str| resource[field].as_str().unwrap_or_default();
            let kind = match text("mode") {
                "managed" => text("type").to_owned(),
                mode => format!("{mode}.{}", text("type")),
            };
            for json in resource["instances"].as_array().into_iter().flatten() {
                let mut address = address::compose(text("module"), &kind, text("name"), &json["index_key"]);
                address.extend(json["deposed"].as_str().map(|key| format!(" (deposed {key})")));
                items.insert(address, Item { kind: Some(text("type")), json });
            }
        }
        for (name, json) in self.0["outputs"].as_object().into_iter().flatten() {
            items.insert(format!("output.{name}"), Item { kind: None, json });
        }
        items
    }
}

impl<'a> Item<'a> {
    fn fields(&self) -> BTreeMap<&'a str, &'a Value> {
        if self.kind.is_none() {
            return BTreeMap::from([("value", &self.json["value"])]);
        }
        let attributes = self.json.get("attributes").or(self.json.get("attributes_flat")).and_then(Value::as_object);
        let attributes = attributes.into_iter().flatten().map(|(name, value)| (name.as_str(), value));
        attributes.chain(self.json.get("status").map(|status| ("(status)", status))).collect()
    }

    /// `None` if the provider's schema is not at hand to tell.
    fn is_sensitive(&self, attribute: &str, schema: &Sensitivity) -> Option<bool> {
        match self.kind {
            None => Some(self.json["sensitive"] == true),
            Some(_) if is_marked(&self.json["sensitive_attributes"], attribute) => Some(true),
            Some(kind) => schema.is_sensitive(kind, attribute),
        }
    }
}

impl Diff {
    /// With a schema, the values that it and the states do not call sensitive are included.
    pub fn between(before: &Document, after: &Document, schema: Option<&Sensitivity>) -> Self {
        let (before, after) = (before.items(), after.items());
        let secrets = schema.map(|schema| secrets(before.values().chain(after.values()), schema)).unwrap_or_default();
        let only_in = |a: &BTreeMap<String, Item>, b: &BTreeMap<String, Item>| -> Vec<String> {
            a.keys().filter(|address| !b.contains_key(*address)).cloned().collect()
        };
        let mut diff = Self { added: only_in(&after, &before), removed: only_in(&before, &after), ..Self::default() };
        for (address, old) in &before {
            let Some(new) = after.get(address) else { continue };
            let fields = [old.fields(), new.fields()];
            let values = |name: &str| fields.each_ref().map(|fields| *fields.get(name).unwrap_or(&&Value::Null));
            let mut names: BTreeSet<&str> = fields.iter().flat_map(|fields| fields.keys().copied()).collect();
            names.retain(|name| values(name)[0] != values(name)[1]);
            if names.is_empty() {
                continue;
            }
            if names.contains("id") && values("id").iter().all(|id| !id.is_null()) && !address::is_data(address) {
                diff.replaced.insert(address.clone());
            }
            let shown = schema.map(|schema| {
                let is_public = |name: &str| {
                    [old, new].iter().all(|item| item.is_sensitive(name, schema) == Some(false))
                        && !values(name).iter().any(|value| holds_any(value, &secrets))
                };
                let entry = |name: &str| {
                    let [before, after] = values(name).map(Value::clone);
                    (name.to_owned(), Values { before, after })
                };
                names.iter().copied().filter(|name| is_public(name)).map(entry).collect()
            });
            let attributes = names.into_iter().map(str::to_owned).collect();
            diff.changed.push(Changed { address: address.clone(), attributes, values: shown });
        }
        diff
    }

    /// Takes in what the states cannot tell: a replacement may keep its ID, and an update may change it.
    pub fn correct(&mut self, after: &Document, replaced: &BTreeSet<&String>, updated: &BTreeSet<&String>) {
        self.replaced.retain(|address| !updated.contains(address));
        let items = after.items();
        let is_in_both =
            |address: &&&String| items.contains_key(**address) && self.added.binary_search(address).is_err();
        self.replaced.extend(replaced.iter().filter(is_in_both).map(|address| (*address).clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.changed.is_empty()
    }
}

/// Every sensitive value's text. Providers copy these into attributes that carry no mark.
fn secrets<'a>(items: impl Iterator<Item = &'a Item<'a>>, schema: &Sensitivity) -> BTreeSet<String> {
    let mut secrets = BTreeSet::new();
    for item in items {
        for (name, value) in item.fields() {
            if item.is_sensitive(name, schema) == Some(true) {
                secrets.extend(leaves(value).into_iter().filter(|leaf| !leaf.is_empty()));
            }
        }
    }
    secrets
}

fn holds_any(value: &Value, secrets: &BTreeSet<String>) -> bool {
    // A secret as short as "1" is inside everything, so it counts only when it stands alone.
    let holds = |leaf: &String| {
        secrets.contains(leaf) || secrets.iter().any(|secret| secret.len() >= 4 && leaf.contains(secret))
    };
    leaves(value).iter().any(holds)
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        // A dynamically typed value is stored with its type, which is no secret.
        Value::Object(fields) if fields.keys().eq(["type", "value"]) => leaves(&value["value"]),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::Null | Value::Bool(_) => Vec::new(),
    }
}
