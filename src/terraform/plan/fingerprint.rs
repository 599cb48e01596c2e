//! Enough of a resource's attributes to tell whether a deleted one and a created one are alike. It holds
//! hashes only, and compares only with another from the same plan.

use std::hash::{BuildHasher, Hash};

/// The attributes beyond these are not compared.
const ATTRIBUTE_LIMIT: usize = 500;
/// The attributes that give an object the name by which its cloud knows it.
const NAMING: [&str; 5] = ["name", "bucket", "identifier", "cluster_identifier", "function_name"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint(Vec<Attribute>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Attribute {
    name: u64,
    /// The sum of the hashes of the values in it, so that their order does not matter, and 0 if all are blank.
    /// `None` if any is sensitive or known only after the apply.
    value: Option<u64>,
    is_block: bool,
}

impl Fingerprint {
    /// Providers fill in such a value where the configuration has none, so it must not be added.
    pub fn is_blank(literal: &str) -> bool {
        matches!(literal, "null" | "\"\"" | "0" | "false" | "[]" | "{}")
    }

    /// Starts the attribute or block that the next values lie in.
    pub fn begin(&mut self, name: &str, is_block: bool) {
        let name = hash(name);
        let is_repeated_block = self.0.last().is_some_and(|last| last.name == name);
        if !is_repeated_block && self.0.len() < ATTRIBUTE_LIMIT {
            self.0.push(Attribute { name, value: Some(0), is_block });
        }
    }

    pub fn add(&mut self, value: impl Hash) {
        if let Some(Attribute { value: Some(sum), .. }) = self.0.last_mut() {
            *sum = sum.wrapping_add(hash(value));
        }
    }

    pub fn add_unknown(&mut self) {
        if let Some(last) = self.0.last_mut() {
            last.value = None;
        }
    }

    /// A hash for each attribute whose value is known and not blank.
    pub fn marks(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|it| it.value.filter(|value| *value != 0).map(|value| value ^ it.name))
    }

    /// Whether this resource, which is to be created, would be the same as `old`, as far as both are known.
    pub fn could_be(&self, old: &Self) -> bool {
        let agrees = |new: &Attribute| match (new.value, old.find(new.name).map_or(Some(0), |old| old.value)) {
            (Some(new), Some(old)) => new == old,
            _ => true,
        };
        // Some versions leave out the blocks that a provider will fill in.
        let is_kept = |old: &Attribute| old.is_block || old.value == Some(0) || self.find(old.name).is_some();
        // Providers also fill in defaults that no plan shows, such as a table's class. The name settles it then.
        self.0.iter().all(agrees) && (old.0.iter().all(is_kept) || self.is_named_like(old))
    }

    /// The output gave no attributes at all, as with `-json`.
    pub fn is_unseen(&self) -> bool {
        self.0.is_empty()
    }

    fn is_named_like(&self, other: &Self) -> bool {
        NAMING.into_iter().map(hash).any(|name| {
            let value = |of: &Self| of.find(name)?.value.filter(|value| *value != 0);
            value(self).is_some() && value(self) == value(other)
        })
    }

    fn find(&self, name: u64) -> Option<&Attribute> {
        self.0.iter().find(|attribute| attribute.name == name)
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
