//! Which attributes providers call sensitive, from `providers schema -json`. Older states do not say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// By resource type.
#[derive(Debug, Default)]
pub struct Sensitivity(BTreeMap<String, BTreeSet<String>>);

impl Sensitivity {
    pub fn parse(json: &[u8]) -> Option<Self> {
        let json: Value = serde_json::from_slice(json).ok()?;
        let mut this = Self::default();
        for (_, provider) in fields(&json["provider_schemas"]) {
            for (kind, schema) in fields(&provider["resource_schemas"]).chain(fields(&provider["data_source_schemas"]))
            {
                let parts = fields(&schema["block"]["attributes"]).chain(fields(&schema["block"]["block_types"]));
                let sensitive = parts.filter(|(_, part)| has_sensitive_part(part)).map(|(name, _)| name.clone());
                this.0.entry(kind.clone()).or_default().extend(sensitive);
            }
        }
        Some(this)
    }

    /// `None` for a resource type that no installed provider describes.
    pub fn is_sensitive(&self, kind: &str, attribute: &str) -> Option<bool> {
        Some(self.0.get(kind)?.contains(attribute))
    }
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn has_sensitive_part(schema: &Value) -> bool {
    schema["sensitive"] == true || fields(schema).any(|(_, part)| has_sensitive_part(part))
}
