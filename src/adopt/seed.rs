//! Makes a state's object from what a plan would create and the ID that Terraform printed, for its provider to
//! fill in at the next refresh.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::schema::{Attribute, Attributes, Schema};
use crate::terraform::plan::objects::Planned;
use crate::terraform::state::edit::Object;

/// Terraform's own type. No provider could read it, but its `output` is its `input` by definition.
pub const BUILT_IN: &str = "terraform_data";

pub type PlannedAttributes = BTreeMap<String, Planned>;

#[derive(Clone, Debug)]
pub struct Seed {
    pub attributes: Map<String, Value>,
    /// The attributes that the plan did not know, or knew only in part.
    pub unknown: BTreeSet<String>,
    /// Only what the provider computes is unknown, and nothing that comes from another resource.
    pub is_ready: bool,
    pub needs_reading: bool,
}

/// What a seed lacks. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gaps {
    awaits_input: bool,
    unknown: usize,
}

impl Seed {
    /// `None` if the type has an ID, and neither the screen nor the plan gave it.
    pub fn new(mut planned: PlannedAttributes, schema: &Schema, id: Option<&str>) -> Option<Self> {
        match (id, planned.get("id").map(Planned::is_known), planned.get("name").map(Planned::is_known)) {
            (Some(id), Some(_), _) => planned.insert("id".to_owned(), Planned::Known(json!(id))),
            // Terraform prints the name of what has no ID.
            (Some(name), None, Some(false)) => planned.insert("name".to_owned(), Planned::Known(json!(name))),
            (None, Some(false), _) => return None,
            _ => None,
        };
        Some(Self {
            is_ready: !awaits_input(&schema.attributes, &planned),
            needs_reading: !planned.values().all(Planned::is_known),
            unknown: planned.iter().filter(|(_, value)| !value.is_known()).map(|(name, _)| name.clone()).collect(),
            attributes: planned.iter().map(|(name, value)| (name.clone(), value.to_stored())).collect(),
        })
    }

    pub fn gaps(&self) -> Gaps {
        Gaps { awaits_input: !self.is_ready, unknown: self.unknown.len() }
    }

    /// A provider whose refresh does nothing accepts any object, nulls and all. So it must have changed
    /// something, unless there was nothing to find out.
    pub fn is_confirmed_by(&self, refreshed: &Value) -> bool {
        !self.needs_reading || substance(&self.attributes.clone().into(), 0) != substance(refreshed, 0)
    }
}

/// Gives a `terraform_data` the output that an apply would.
pub fn complete_built_in(object: &mut Object) {
    object.set_attribute("output", &object.attributes()["input"]);
}

/// What the plan has come to know of the attributes that a seed lacked and its provider did not read.
pub fn late_values(unknown: &BTreeSet<String>, held: &Value, planned: &PlannedAttributes) -> Map<String, Value> {
    let known = planned.iter().filter(|(name, value)| unknown.contains(*name) && value.is_known());
    let values = known.map(|(name, value)| (name.clone(), value.to_stored()));
    values.filter(|(name, value)| held[name].is_null() && !value.is_null()).collect()
}

/// An import cannot know the settings with which a random value was made, and takes the defaults, so that the plan
/// replaces it. These are the planned settings, if they are the only cause. A prefix or the like is never among
/// them, because it is part of what the provider computes.
pub fn planned_settings(
    held: &Value,
    planned: &PlannedAttributes,
    schema: &Schema,
    forced_by: &BTreeSet<String>,
) -> Option<Map<String, Value>> {
    let differs = |name: &String, value: &Planned| match value.is_known() {
        true => value.to_stored() != held[name],
        false => schema.attributes.get(name).is_some_and(|attribute| !attribute.is_computed),
    };
    let setting = |(name, value): (&String, &Planned)| {
        let is_default = held[name].is_null() || held[name].is_boolean() || held[name] == 0;
        let stored = value.to_stored();
        (value.is_known() && is_default && !stored.is_string()).then(|| (name.clone(), stored))
    };
    let causes = planned.iter().filter(|(name, value)| forced_by.contains(*name) || differs(name, value));
    causes.map(setting).collect()
}

/// The secrets that the provider computes, and did not read back.
pub fn unread_secrets(held: &Value, unknown: &BTreeSet<String>, schema: &Schema) -> Vec<String> {
    let is_secret = |attribute: &Attribute| attribute.is_computed && attribute.is_sensitive;
    let is_unread = |name: &&String| held[name].is_null() && schema.attributes.get(*name).is_some_and(is_secret);
    unknown.iter().filter(is_unread).cloned().collect()
}

/// Whether something is unknown that the provider does not compute.
fn awaits_input(schema: &Attributes, planned: &PlannedAttributes) -> bool {
    fn awaits(attribute: &Attribute, value: &Planned, is_map: bool) -> bool {
        match value {
            _ if attribute.is_computed => false,
            _ if attribute.nested.is_empty() => !value.is_known(),
            Planned::List(items) => items.iter().any(|item| awaits(attribute, item, false)),
            Planned::Map(items) if is_map => items.values().any(|item| awaits(attribute, item, false)),
            Planned::Map(members) => awaits_input(&attribute.nested, members),
            _ => !value.is_known(),
        }
    }
    planned.iter().any(|(name, value)| schema.get(name).is_some_and(|it| awaits(it, value, it.is_map)))
}

/// The value without what changes on its way through a provider that reads nothing: the order in a set, an empty
/// collection for a null, and inside a block an empty value for a null.
fn substance(value: &Value, depth: usize) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::Array(items) => {
            let mut items: Vec<Value> = items.iter().filter_map(|item| substance(item, depth + 1)).collect();
            items.sort_by_cached_key(Value::to_string);
            (!items.is_empty()).then(|| items.into())
        }
        Value::Object(items) => {
            let items: Map<_, _> =
                items.iter().filter_map(|(key, item)| Some((key.clone(), substance(item, depth + 1)?))).collect();
            (!items.is_empty()).then(|| items.into())
        }
        _ if depth > 1 && (*value == "" || *value == false || *value == 0) => None,
        // A plan holds a number such as 0.1 as text.
        Value::String(text) => Some(text.parse::<f64>().map_or_else(|_| value.clone(), Value::from)),
        Value::Number(number) => Some(number.as_f64().into()),
        Value::Bool(_) => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::schema::Schemas;
    use super::*;

    /// `"?"` is unknown.
    fn planned(value: &Value) -> PlannedAttributes {
        fn convert(value: &Value) -> Planned {
            match value {
                Value::Array(items) => Planned::List(items.iter().map(convert).collect()),
                Value::Object(_) => Planned::Map(planned(value)),
                _ if *value == "?" => Planned::Unknown,
                _ => Planned::Known(value.clone()),
            }
        }
        value.as_object().unwrap().iter().map(|(name, value)| (name.clone(), convert(value))).collect()
    }

    fn schemas() -> Schemas {
        let rule = json!({ "attributes": { "to": {}, "key": { "computed": true } } });
        let block = json!({
            "attributes": {
                "id": { "computed": true }, "arn": { "computed": true }, "tags": {}, "ids": {}, "prefix": {}, "size": {},
            },
            "block_types": {
                "rule": { "nesting_mode": "list", "block": rule }, "named": { "nesting_mode": "map", "block": rule },
            },
        });
        let json = json!({ "provider_schemas": { "p": { "resource_schemas": { "t": { "block": block } } } } });
        Schemas::parse(json.to_string().as_bytes(), &["t"].into()).unwrap()
    }

    fn seed(after: &Value, id: Option<&str>) -> Option<Seed> {
        Seed::new(planned(after), schemas().get("p", "t").unwrap(), id)
    }

    #[test]
    fn it_is_ready_when_only_what_the_provider_computes_is_unknown() {
        for (after, is_ready, unknown) in [
            (json!({ "id": "?" }), true, 0),
            (json!({ "id": "?", "arn": "?", "tags": {} }), true, 1),
            (json!({ "rule": [{ "key": "?" }] }), true, 1),
            (json!({ "named": { "to": { "key": "?" } } }), true, 1),
            (json!({ "named": { "key": { "to": "?" } } }), false, 1),
            (json!({ "rule": [{ "key": "?" }, { "to": "?" }] }), false, 1),
            (json!({ "rule": "?" }), false, 1),
            (json!({ "tags": { "a": "?" }, "ids": ["a", "?"] }), false, 2),
        ] {
            let seed = seed(&after, Some("1")).unwrap();
            assert_eq!((seed.is_ready, seed.unknown.len()), (is_ready, unknown), "{after}");
        }
    }

    #[test]
    fn the_id_comes_from_the_screen_or_from_the_plan() {
        for (after, printed, expected) in [
            (json!({ "id": "?", "name": "n" }), Some("1"), Some(json!({ "id": "1", "name": "n" }))),
            (json!({ "id": "planned" }), None, Some(json!({ "id": "planned" }))),
            (json!({ "name": "?" }), Some("1"), Some(json!({ "name": "1" }))),
            (json!({ "size": 1 }), None, Some(json!({ "size": 1 }))),
            (json!({ "id": "?" }), None, None),
        ] {
            assert_eq!(seed(&after, printed).map(|seed| Value::from(seed.attributes)), expected, "{after}");
        }
    }

    #[test]
    fn only_a_real_change_shows_that_the_provider_read_it() {
        let after = json!({ "id": "?", "arn": "?", "size": "0.1", "ids": ["a", "b"], "rule": [{ "to": "x" }] });
        let seed = seed(&after, Some("1")).unwrap();
        for (name, value, is_confirmed) in [
            ("arn", json!(null), false),
            ("tags", json!({}), false),
            ("size", json!(0.1), false),
            ("ids", json!(["b", "a"]), false),
            ("rule", json!([{ "to": "x", "key": "" }]), false),
            ("arn", json!("arn:1"), true),
            ("rule", json!([{ "to": "x", "key": "k" }]), true),
        ] {
            let mut refreshed = Value::from(seed.attributes.clone());
            refreshed[name] = value;
            assert_eq!(seed.is_confirmed_by(&refreshed), is_confirmed, "{refreshed}");
        }
    }

    #[test]
    fn an_import_is_given_only_settings_that_it_could_not_know_and_that_no_value_is_made_from() {
        let (schemas, held) = (schemas(), json!({ "id": "1", "arn": "a", "size": 4, "tags": null, "prefix": null }));
        for (after, expected) in [
            (json!({ "arn": "?", "size": 4, "tags": { "k": "v" } }), Some(json!({ "tags": { "k": "v" } }))),
            (json!({ "tags": { "k": "?" } }), None),
            (json!({ "tags": { "k": "v" }, "prefix": "p-" }), None),
            (json!({ "size": 5 }), None),
        ] {
            let settings = planned_settings(&held, &planned(&after), schemas.get("p", "t").unwrap(), &BTreeSet::new());
            assert_eq!(settings.map(Value::from), expected, "{after}");
        }
    }
}
