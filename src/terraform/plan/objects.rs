//! A saved plan with its values: what each object is to become, and what the refresh found.
//!
//! `show -json` would load every provider again, and leaves out the types that a state stores with a value.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read, Seek};

use anyhow::{Result, bail, ensure};
use prost::Message;
use prost::bytes::Bytes;
use rmpv::ValueRef;
use serde_json::{Value, json};

use super::archive::FORMAT;
use super::{Action, SIZE_LIMIT, wire};
use crate::terraform::address::{self, Quoting};
use crate::terraform::state::edit::State;

const DEPTH_LIMIT: usize = 256;

pub struct Objects {
    /// Of the current objects of managed resources, by address, without the no-ops.
    pub changes: BTreeMap<String, ObjectChange>,
    /// The addresses at which a deposed object is destroyed.
    pub deposed: Vec<String>,
    /// The addresses that `moved` blocks lead away from.
    pub moved: BTreeSet<String>,
    /// If there are any, the state with those moves carried out, and not refreshed.
    pub after_moves: Option<State>,
    pub refreshed: State,
    /// The type of the backend that the plan was made on.
    pub backend: String,
}

pub struct ObjectChange {
    pub action: Action,
    /// As a state names it, with its module and alias.
    pub provider: String,
    /// The attributes that force a replacement. Plans from before 0.15 do not say.
    pub forced_by: BTreeSet<String>,
    after: Bytes,
    sensitive: Vec<Path>,
}

/// A value, parts of which may be known only after the apply.
#[derive(Clone, Debug, PartialEq)]
pub enum Planned {
    Unknown,
    /// As a state stores it.
    Known(Value),
    List(Vec<Planned>),
    Map(BTreeMap<String, Planned>),
}

impl Objects {
    pub fn read(file: impl Read + Seek) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(BufReader::new(file))?;
        let mut unpack = |name: &str| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            archive.by_name(name)?.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= SIZE_LIMIT, "the plan is larger than {}", crate::ui::size(SIZE_LIMIT));
            Ok(bytes)
        };
        let plan = StoredPlan::decode(Bytes::from(unpack("tfplan")?))?;
        ensure!(plan.format == FORMAT, "unknown plan format {}", plan.format);
        let mut objects = Self {
            changes: BTreeMap::new(),
            deposed: Vec::new(),
            moved: BTreeSet::new(),
            after_moves: None,
            refreshed: State::parse(&unpack("tfstate")?)?,
            backend: plan.backend.map(|backend| backend.kind).unwrap_or_default(),
        };
        let quoting = Quoting::of(&plan.terraform_version);
        plan.changes.into_iter().try_for_each(|change| objects.add(change, quoting))?;
        if !objects.moved.is_empty() {
            objects.after_moves = Some(State::parse(&unpack("tfstate-prev")?)?);
        }
        Ok(objects)
    }

    pub fn action(&self, address: &str) -> Option<Action> {
        self.changes.get(address).map(|change| change.action)
    }

    fn add(&mut self, message: Bytes, quoting: Quoting) -> Result<()> {
        let (stored, details) = (wire::InstanceChange::decode(message.clone())?, Details::decode(message)?);
        let address = stored.full_address(quoting)?;
        if stored.is_data || address::is_data(&address) {
            return Ok(());
        }
        let previous_address = quoting.normalize(&stored.previous_address);
        if !previous_address.is_empty() && previous_address != address {
            self.moved.insert(previous_address.into_owned());
        }
        let change = stored.change.unwrap_or_default();
        let action = match change.action {
            wire::NO_OP | wire::READ => return Ok(()),
            wire::CREATE => Action::Create,
            wire::UPDATE => Action::Update,
            wire::DELETE => Action::Delete,
            wire::DELETE_THEN_CREATE
            | wire::CREATE_THEN_DELETE
            | wire::CREATE_THEN_FORGET
            | wire::FORGET_THEN_CREATE => Action::Replace,
            wire::FORGET => Action::Forget,
            other => bail!("unknown action {other}"),
        };
        if !stored.deposed_key.is_empty() {
            self.deposed.push(address);
            return Ok(());
        }
        let first_steps = stored.forced_by.into_iter().filter_map(|path| path.steps.into_iter().next());
        let change = ObjectChange {
            action,
            provider: details.provider,
            forced_by: first_steps.filter_map(|step| step.attribute).collect(),
            after: change.values.last().map(|packed| packed.msgpack.clone()).unwrap_or_default(),
            sensitive: details.change.unwrap_or_default().sensitive,
        };
        self.changes.insert(address, change);
        Ok(())
    }
}

impl ObjectChange {
    /// The provider's source address, such as `registry.terraform.io/hashicorp/aws`.
    pub fn provider_source(&self) -> &str {
        let quoted = self.provider.rsplit_once("provider[\"").and_then(|(_, rest)| rest.split_once('"'));
        quoted.map_or("", |(source, _)| source)
    }

    /// The attributes after a creation, an update or a replacement.
    pub fn after(&self) -> Result<BTreeMap<String, Planned>> {
        match Planned::decode(&self.after) {
            Some(Planned::Map(attributes)) => Ok(attributes),
            _ => bail!("the plan holds values in an unknown form"),
        }
    }

    /// The paths of the sensitive values, as a state stores them.
    pub fn sensitive_paths(&self) -> Result<Vec<Value>> {
        let step = |step: &Step| match &step.attribute {
            Some(name) => Some(json!({ "type": "get_attr", "value": name })),
            None => {
                let key = Planned::decode(&step.key.as_ref()?.msgpack)?.to_stored();
                let kind = if key.is_number() { "number" } else { "string" };
                (key.is_number() || key.is_string())
                    .then(|| json!({ "type": "index", "value": { "value": key, "type": kind } }))
            }
        };
        // A path that is cut short covers more, and never less.
        let paths = self.sensitive.iter().map(|path| path.steps.iter().map_while(step).collect::<Vec<_>>());
        let paths: Vec<Vec<Value>> = paths.collect();
        ensure!(paths.iter().all(|path| !path.is_empty()), "the plan marks values as sensitive in an unknown form");
        Ok(paths.into_iter().map(Value::from).collect())
    }
}

impl Planned {
    pub fn is_known(&self) -> bool {
        match self {
            Self::Unknown => false,
            Self::Known(_) => true,
            Self::List(items) => items.iter().all(Self::is_known),
            Self::Map(members) => members.values().all(Self::is_known),
        }
    }

    /// What is unknown is left out. Terraform reads an attribute that is missing as null.
    pub fn to_stored(&self) -> Value {
        match self {
            Self::Unknown => Value::Null,
            Self::Known(value) => value.clone(),
            Self::List(items) => items.iter().filter(|item| **item != Self::Unknown).map(Self::to_stored).collect(),
            Self::Map(members) => {
                let known = members.iter().filter(|(_, member)| **member != Self::Unknown);
                known.map(|(key, member)| (key.clone(), member.to_stored())).collect()
            }
        }
    }

    fn decode(mut msgpack: &[u8]) -> Option<Self> {
        Self::of(&rmpv::decode::read_value_ref_with_max_depth(&mut msgpack, DEPTH_LIMIT).ok()?)
    }

    fn of(value: &ValueRef) -> Option<Self> {
        Some(match value {
            ValueRef::Ext(..) => Self::Unknown,
            ValueRef::Nil => Self::Known(Value::Null),
            ValueRef::Boolean(flag) => Self::Known(json!(flag)),
            ValueRef::Integer(number) => Self::Known(number.as_i64().map_or(json!(number.as_u64()), Value::from)),
            ValueRef::F32(number) => Self::Known(json!(number)),
            ValueRef::F64(number) => Self::Known(json!(number)),
            // So is a number that no float holds exactly, which Terraform reads from text as well.
            ValueRef::String(text) => Self::Known(json!(text.as_str()?)),
            ValueRef::Array(items) => match &items[..] {
                // An attribute that takes any type is stored with its type, which no part of it may then lack.
                [ValueRef::Binary(kind), value] => match (Self::of(value)?, serde_json::from_slice::<Value>(kind)) {
                    (value, Ok(kind)) if value.is_known() => {
                        Self::Known(json!({ "value": value.to_stored(), "type": kind }))
                    }
                    (_, Ok(_)) => Self::Unknown,
                    (_, Err(_)) => return None,
                },
                items => Self::List(items.iter().map(Self::of).collect::<Option<_>>()?),
            },
            ValueRef::Map(members) => {
                let member = |(key, value): &(ValueRef, ValueRef)| match key {
                    ValueRef::String(key) => Some((key.as_str()?.to_owned(), Self::of(value)?)),
                    _ => None,
                };
                Self::Map(members.iter().map(member).collect::<Option<_>>()?)
            }
            ValueRef::Binary(_) => return None,
        })
    }
}

#[derive(Message)]
struct StoredPlan {
    #[prost(uint64, tag = "1")]
    format: u64,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    changes: Vec<Bytes>,
    #[prost(message, optional, tag = "13")]
    backend: Option<wire::Backend>,
    #[prost(string, tag = "14")]
    terraform_version: String,
}

/// The fields that `wire::InstanceChange` skips, so that a review does not pay for them.
#[derive(Message)]
struct Details {
    #[prost(string, tag = "8")]
    provider: String,
    #[prost(message, optional, tag = "9")]
    change: Option<Marks>,
}

#[derive(Message)]
struct Marks {
    #[prost(message, repeated, tag = "4")]
    sensitive: Vec<Path>,
}

#[derive(Message)]
struct Path {
    #[prost(message, repeated, tag = "1")]
    steps: Vec<Step>,
}

#[derive(Message)]
struct Step {
    #[prost(string, optional, tag = "1")]
    attribute: Option<String>,
    #[prost(message, optional, tag = "2")]
    key: Option<wire::Packed>,
}

#[cfg(test)]
mod tests {
    use rmpv::Value as Packed;

    use super::*;

    #[test]
    fn planned_values_are_stored_as_a_state_has_them() {
        let unknown = || Packed::Ext(0, vec![0]);
        let typed = |value| Packed::Array(vec![Packed::Binary(br#"["list","string"]"#.into()), Packed::Array(value)]);
        for (packed, is_known, stored) in [
            (Packed::Array(vec![1.into(), 0.5.into(), u64::MAX.into()]), true, json!([1, 0.5, u64::MAX])),
            (Packed::Array(vec!["a".into(), unknown()]), false, json!(["a"])),
            (Packed::Map(vec![("a".into(), Packed::Nil), ("b".into(), unknown())]), false, json!({ "a": null })),
            (typed(vec!["a".into()]), true, json!({ "value": ["a"], "type": ["list", "string"] })),
            (typed(vec!["a".into(), unknown()]), false, Value::Null),
        ] {
            let mut bytes = Vec::new();
            rmpv::encode::write_value(&mut bytes, &packed).unwrap();
            let planned = Planned::decode(&bytes).unwrap();
            assert_eq!((planned.is_known(), planned.to_stored()), (is_known, stored), "{packed}");
        }
    }
}
