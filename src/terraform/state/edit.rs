//! A state whose objects can be taken out and put in. Whatever is not touched keeps its exact value.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::terraform::address::{self, Address};
use crate::terraform::hcl;

/// Unchanged since Terraform 0.12.
const FORMAT: u64 = 4;

type Fields = BTreeMap<String, Box<RawValue>>;

#[derive(Clone, Debug)]
pub struct State {
    /// Everything but the resources.
    fields: Fields,
    /// By address, and then by the key that a deposed object has. The current object's is empty.
    objects: BTreeMap<(String, String), Object>,
}

#[derive(Clone, Debug)]
pub struct Object {
    /// With no instances.
    resource: Resource,
    fields: Fields,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Resource {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    each: Option<String>,
    /// OpenTofu names it in each instance instead, if the provider has `for_each`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    #[serde(default, deserialize_with = "super::summary::null_as_default")]
    instances: Vec<Fields>,
}

impl State {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        // The parser's own message could quote a value.
        let mut fields: Fields = serde_json::from_slice(bytes).ok().context("the state is unreadable")?;
        ensure!(field(&fields, "version") == FORMAT, "the state is in a format from before Terraform 0.12");
        let resources = fields.remove("resources");
        let resources: Option<Vec<Resource>> = serde_json::from_str(resources.as_ref().map_or("null", |raw| raw.get()))
            .ok()
            .context("the state's resources are unreadable")?;
        let mut state = Self { fields, objects: BTreeMap::new() };
        for mut resource in resources.unwrap_or_default() {
            for fields in std::mem::take(&mut resource.instances) {
                state.put(Object { resource: resource.clone(), fields });
            }
        }
        Ok(state)
    }

    /// The bytes of a state that holds nothing.
    pub fn blank(lineage: &str, terraform_version: &str) -> Vec<u8> {
        let state = json!({
            "version": FORMAT, "terraform_version": terraform_version, "serial": 0, "lineage": lineage,
            "outputs": {}, "resources": [],
        });
        format!("{state:#}\n").into_bytes()
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        #[derive(Serialize)]
        struct File<'a> {
            #[serde(flatten)]
            fields: &'a Fields,
            resources: Vec<Resource>,
        }
        let mut resources = BTreeMap::new();
        for Object { resource, fields } in self.objects.values() {
            let resource = resources.entry(resource.address(&Value::Null)).or_insert_with(|| resource.clone());
            resource.instances.push(fields.clone());
        }
        let file = File { fields: &self.fields, resources: resources.into_values().collect() };
        Ok((serde_json::to_string_pretty(&file)? + "\n").into_bytes())
    }

    /// The current object at this address.
    pub fn get(&self, address: &str) -> Option<&Object> {
        self.objects.get(&(address.to_owned(), String::new()))
    }

    /// The lineage, the serial and the outputs stay.
    pub fn replace_objects(&mut self, other: Self) {
        self.objects = other.objects;
    }

    pub fn put(&mut self, object: Object) {
        let deposed = field(&object.fields, "deposed").as_str().unwrap_or_default().to_owned();
        self.objects.insert((object.resource.address(&field(&object.fields, "index_key")), deposed), object);
    }

    pub fn remove(&mut self, address: &str) -> Option<Object> {
        self.objects.remove(&(address.to_owned(), String::new()))
    }

    /// Frees the address as `create_before_destroy` does, so that the next apply destroys its object.
    /// Returns the key that the object then has.
    pub fn depose(&mut self, address: &str) -> Option<String> {
        let is_free = |key: &String| !self.objects.contains_key(&(address.to_owned(), key.clone()));
        let key = (1..u32::MAX).map(|number| format!("{number:08x}")).find(is_free)?;
        let mut object = self.remove(address)?;
        object.set("deposed", &json!(key));
        self.put(object);
        Some(key)
    }

    /// Makes a deposed object the current one again.
    pub fn reinstate(&mut self, address: &str, key: &str) {
        if let Some(mut object) = self.objects.remove(&(address.to_owned(), key.to_owned())) {
            object.fields.remove("deposed");
            self.put(object);
        }
    }

    /// Returns whether that changed anything.
    pub fn taint(&mut self, address: &str) -> bool {
        let object = self.objects.get_mut(&(address.to_owned(), String::new()));
        let healthy = object.filter(|object| field(&object.fields, "status") != "tainted");
        healthy.map(|object| object.set("status", &json!("tainted"))).is_some()
    }
}

impl Resource {
    fn address(&self, key: &Value) -> String {
        let kind = if self.mode == "data" { format!("data.{}", self.kind) } else { self.kind.clone() };
        address::compose(self.module.as_deref().unwrap_or_default(), &kind, &self.name, key)
    }
}

impl Object {
    /// One with no attributes. `None` unless the address is that of a managed resource's instance.
    pub fn new(address: &str, provider: &str) -> Option<Self> {
        let Address { modules, kind, resource } = Address::parse(address)?;
        let modules: Vec<String> = modules.iter().map(|step| format!("module.{}{}", step.name, step.key)).collect();
        let mut object = Self {
            resource: Resource {
                module: (!modules.is_empty()).then(|| modules.join(".")),
                mode: "managed".to_owned(),
                kind: kind.to_owned(),
                name: resource.name.to_owned(),
                each: None,
                provider: Some(provider.to_owned()),
                instances: Vec::new(),
            },
            fields: Fields::new(),
        };
        if let Some(key) = resource.key.strip_prefix('[').and_then(|key| key.strip_suffix(']')) {
            let text = || hcl::constant(&hcl::parse(&format!("key = {key}")).ok()?.get_attribute("key")?.value);
            object.set("index_key", &key.parse::<u64>().ok().map(Value::from).or_else(|| text().map(Value::from))?);
        }
        Some(object)
    }

    pub fn attributes(&self) -> Value {
        field(&self.fields, "attributes")
    }

    pub fn id(&self) -> Option<String> {
        match self.attributes().get("id")? {
            Value::String(id) => Some(id.clone()),
            Value::Number(id) => Some(id.to_string()),
            _ => None,
        }
    }

    /// The resources that it refers to, directly or not. Their addresses have no keys.
    pub fn dependencies(&self) -> Vec<String> {
        serde_json::from_value(field(&self.fields, "dependencies")).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        set(&mut self.fields, name, value);
    }

    /// The other attributes keep their exact values.
    pub fn set_attribute(&mut self, name: &str, value: &Value) {
        let stored = self.fields.get("attributes").and_then(|raw| serde_json::from_str(raw.get()).ok());
        let mut attributes: Fields = stored.unwrap_or_default();
        set(&mut attributes, name, value);
        set(&mut self.fields, "attributes", &attributes);
    }
}

fn field(fields: &Fields, name: &str) -> Value {
    fields.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

fn set(fields: &mut Fields, name: &str, value: &impl Serialize) {
    // It is JSON already, so this cannot fail.
    fields.extend(serde_json::value::to_raw_value(value).ok().map(|raw| (name.to_owned(), raw)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_every_other_value_and_every_deposed_object() {
        let text = r#"{"version": 4, "later": [1], "resources": [
            {"mode": "data", "type": "t", "name": "a", "instances": [{"attributes": {"n": 123456789012345678901234567}}]},
            {"mode": "managed", "type": "t", "name": "a", "provider": "p", "instances": [
                {"attributes": {"id": "new"}}, {"deposed": "00000001", "attributes": {"id": "old"}}]}]}"#;
        let mut state = State::parse(text.as_bytes()).unwrap();
        assert_eq!(state.depose("t.a").as_deref(), Some("00000002"));

        let written = String::from_utf8(state.to_bytes().unwrap()).unwrap();
        assert!(written.contains("123456789012345678901234567") && written.contains("\"later\": [1]"));
        let mut again = State::parse(written.as_bytes()).unwrap();
        assert!(again.get("t.a").is_none() && again.get("data.t.a").is_some());
        for (key, id) in [("00000001", "old"), ("00000002", "new")] {
            again.reinstate("t.a", key);
            assert_eq!(again.get("t.a").and_then(Object::id).as_deref(), Some(id));
        }
        assert!(State::parse(br#"{"version": 3, "modules": []}"#).is_err());
    }

    #[test]
    fn a_new_object_is_found_at_its_address_whatever_its_keys_hold() {
        let mut state = State::parse(&State::blank("l", "1.5.7")).unwrap();
        for key in [Value::Null, json!(7), json!("7"), json!("a\"].${b}\n\\ \u{200d}")] {
            let address = address::compose("module.m[\"x.y\"].module.n[0]", "t", "n", &key);
            state.put(Object::new(&address, "p").unwrap());
            assert!(State::parse(&state.to_bytes().unwrap()).unwrap().get(&address).is_some(), "{address}");
        }
    }
}
