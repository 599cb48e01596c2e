//! A plan as `show -json` prints it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Change, Fingerprint, Plan, SIZE_LIMIT, Vanished};
use crate::terraform::address::Quoting;

#[derive(Deserialize)]
struct Document {
    format_version: String,
    #[serde(default)]
    terraform_version: String,
    /// Absent when `show` was given a state instead.
    #[serde(rename = "planned_values")]
    _planned_values: serde::de::IgnoredAny,
    #[serde(default)]
    resource_changes: Vec<Entry>,
    #[serde(default)]
    resource_drift: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    address: String,
    previous_address: Option<String>,
    mode: String,
    deposed: Option<String>,
    action_reason: Option<String>,
    change: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    actions: Vec<String>,
    before: Value,
    after: Value,
    after_unknown: Value,
    before_sensitive: Value,
    replace_paths: Vec<Value>,
}

impl Plan {
    pub fn from_json(reader: impl Read) -> Result<Self> {
        let parsed = serde_json::from_reader(BufReader::new(reader.take(SIZE_LIMIT)));
        // The parser's own message could quote a value.
        let Document { format_version, terraform_version, mut resource_changes, mut resource_drift, .. } =
            parsed.map_err(|_| anyhow!("`show -json` did not print a plan"))?;
        let quoting = Quoting::of(&terraform_version);
        for entry in resource_changes.iter_mut().chain(&mut resource_drift) {
            for address in std::iter::once(&mut entry.address).chain(&mut entry.previous_address) {
                *address = quoting.normalize(address).into_owned();
            }
        }
        let drift = resource_drift.iter().filter(|entry| entry.change.actions == ["delete"]);
        let gone: BTreeMap<&str, &Detail> = drift.map(|entry| (entry.address.as_str(), &entry.change)).collect();
        let mut plan = Self { knows_drift: format_version != "0.1", ..Self::default() };
        for entry in resource_changes.iter().filter(|entry| entry.mode == "managed") {
            if entry.deposed.is_some() {
                plan.deposed.insert(entry.address.clone());
                continue;
            }
            plan.moved.extend(entry.previous_address.clone());
            let actions: Vec<&str> = entry.change.actions.iter().map(String::as_str).collect();
            let action = match actions[..] {
                ["create"] => Action::Create,
                ["update"] => Action::Update,
                ["delete"] => Action::Delete,
                ["forget"] => Action::Forget,
                [_, _] => Action::Replace,
                _ => continue,
            };
            let paths = entry.change.replace_paths.iter();
            let reason = entry.action_reason.as_deref().unwrap_or_default();
            let mut change = Change {
                forced_by: paths.filter_map(|path| path[0].as_str()).map(str::to_owned).collect(),
                is_requested: ["replace_because_tainted", "replace_by_request"].contains(&reason),
                is_tainted: reason == "replace_because_tainted",
                is_triggered: reason == "replace_by_triggers",
                creates_first: matches!(actions[..], ["create", _]),
                keeps_old: action == Action::Replace && actions.contains(&"forget"),
                vanished: match gone.get(entry.address.as_str()) {
                    Some(gone) if action == Action::Create => Some(gone.vanished()),
                    _ => None,
                },
                updated: if action == Action::Update { entry.change.updated() } else { BTreeSet::new() },
                fingerprint: entry.change.fingerprint(action),
                ..Change::new(entry.address.clone(), action)
            };
            entry.change.note_attributes(&mut change);
            plan.changes.push(change);
        }
        Ok(plan.sorted())
    }
}

impl Detail {
    fn fingerprint(&self, action: Action) -> Fingerprint {
        let (known, unknown) = match action {
            Action::Create => (&self.after, &self.after_unknown),
            Action::Delete => (&self.before, &Value::Null),
            _ => return Fingerprint::default(),
        };
        let mut fingerprint = Fingerprint::default();
        let names = [known, unknown].into_iter().filter_map(Value::as_object).flat_map(|side| side.keys());
        for name in names.collect::<BTreeSet<_>>() {
            fingerprint.begin(name, false);
            add_leaves(&mut fingerprint, &known[name]);
            visit_leaves("", &unknown[name], &mut |_, is_unknown| {
                if *is_unknown == true {
                    fingerprint.add_unknown();
                }
            });
        }
        fingerprint
    }

    fn note_attributes(&self, change: &mut Change) {
        let takes_rewrites = change.takes_rewrites();
        for (name, old) in self.before.as_object().into_iter().flatten() {
            change.note_attribute(name);
            if takes_rewrites && !old.is_array() && !old.is_object() {
                change.note_rewrite(name, [old, &self.after[name]], add_leaves);
            }
        }
    }

    fn vanished(&self) -> Vanished {
        let is_sensitive = self.before_sensitive == true || self.before_sensitive["id"] == true;
        Vanished { id: if is_sensitive { None } else { self.before["id"].as_str().map(str::to_owned) } }
    }

    fn updated(&self) -> BTreeSet<String> {
        let names = [&self.before, &self.after].into_iter().filter_map(Value::as_object).flat_map(|side| side.keys());
        names.filter(|name| self.before[name] != self.after[name]).cloned().collect()
    }
}

fn add_leaves(fingerprint: &mut Fingerprint, value: &Value) {
    visit_leaves("", value, &mut |key, leaf| {
        let literal = leaf.to_string();
        if !Fingerprint::is_blank(&literal) {
            fingerprint.add((key, literal));
        }
    });
}

fn visit_leaves(key: &str, value: &Value, visit: &mut impl FnMut(&str, &Value)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit_leaves(key, item, visit)),
        Value::Object(members) => members.iter().for_each(|(key, member)| visit_leaves(key, member, visit)),
        leaf => visit(key, leaf),
    }
}
