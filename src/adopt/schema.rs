//! What `providers schema -json` says about the types that are to be adopted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

/// By provider and resource type: two providers can offer one type.
#[derive(Debug, Default)]
pub struct Schemas(BTreeMap<(String, String), Schema>);

#[derive(Debug)]
pub struct Schema {
    pub version: u64,
    pub attributes: Attributes,
    /// Its provider takes no settings, as `random`, `null` and `local` do. So there is no service to read an object
    /// from, and none that could hold it twice.
    pub is_local: bool,
}

/// Nested blocks are among them.
pub type Attributes = BTreeMap<String, Attribute>;

#[derive(Debug, Default)]
pub struct Attribute {
    pub is_computed: bool,
    pub is_sensitive: bool,
    /// Those of its objects, if it is a block or has nested attributes.
    pub nested: Attributes,
    /// Its objects are in a map, whose keys are not the names of attributes.
    pub is_map: bool,
}

impl Schemas {
    /// Keeps only these types, for one provider can have thousands.
    pub fn parse(json: &[u8], kinds: &BTreeSet<&str>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Document<'a> {
            #[serde(default, borrow)]
            provider_schemas: BTreeMap<String, Provider<'a>>,
        }
        #[derive(Deserialize)]
        struct Provider<'a> {
            #[serde(default)]
            provider: Value,
            #[serde(default, borrow)]
            resource_schemas: BTreeMap<String, &'a RawValue>,
        }
        let document: Document = serde_json::from_slice(json).context("`providers schema` printed no schema")?;
        let mut schemas = Self::default();
        for (source, provider) in document.provider_schemas {
            let is_local = attributes(&provider.provider["block"]).is_empty();
            for (kind, raw) in provider.resource_schemas.into_iter().filter(|(kind, _)| kinds.contains(kind.as_str())) {
                let schema: Value = serde_json::from_str(raw.get())?;
                let (version, attributes) = (schema["version"].as_u64().unwrap_or(0), attributes(&schema["block"]));
                schemas.0.insert((source.clone(), kind), Schema { version, attributes, is_local });
            }
        }
        Ok(schemas)
    }

    pub fn get(&self, provider: &str, kind: &str) -> Option<&Schema> {
        self.0.get(&(provider.to_owned(), kind.to_owned()))
    }

    /// Of every provider that offers this type.
    pub fn is_local(&self, kind: &str) -> bool {
        let mut offers = self.0.iter().filter(|((_, offered), _)| offered == kind).peekable();
        offers.peek().is_some() && offers.all(|(_, schema)| schema.is_local)
    }
}

fn attributes(block: &Value) -> Attributes {
    let plain = members(&block["attributes"]).map(|(name, schema)| {
        let attribute = Attribute {
            is_computed: schema["computed"] == true,
            is_sensitive: schema["sensitive"] == true,
            nested: attributes(&schema["nested_type"]),
            is_map: schema["nested_type"]["nesting_mode"] == "map",
        };
        (name.clone(), attribute)
    });
    let blocks = members(&block["block_types"]).map(|(name, schema)| {
        let (nested, is_map) = (attributes(&schema["block"]), schema["nesting_mode"] == "map");
        (name.clone(), Attribute { nested, is_map, ..Attribute::default() })
    });
    plain.chain(blocks).collect()
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
