//! Enough of a resource's attributes to tell whether a deleted one and a created one are alike. It holds
//! hashes only, and compares only with another from the same plan.

use std::hash::{BuildHasher, Hash};

/// The attributes beyond these are not compared.
const ATTRIBUTE_LIMIT: usize = 500;
const LABEL_LIMIT: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    attributes: Vec<Attribute>,
    /// A hash of each tag, so that gaining one can be told from changing one.
    labels: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Attribute {
    name: u64,
    /// The sum of the hashes of the values in it, so that their order does not matter, and 0 if all are blank.
    /// `None` if any is sensitive or known only after the apply.
    value: Option<u64>,
    is_block: bool,
    role: Role,
}

/// What an attribute says of which object this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// The name by which its cloud knows it.
    Name,
    /// Tells two networks apart, but a rule can have the same.
    Range,
    /// Where it is, or what it belongs to. Two objects of one name differ in these.
    Place,
    Labels,
    /// The labels again, with those that the provider adds.
    AllLabels,
    Setting,
}

impl Role {
    fn of(attribute: &str) -> Self {
        match attribute {
            "name"
            | "bucket"
            | "identifier"
            | "cluster_identifier"
            | "function_name"
            | "family"
            | "table_id"
            | "replication_group_id"
            | "secret_id"
            | "dataset_id" => Self::Name,
            "cidr_block" => Self::Range,
            "region" | "location" | "zone" | "project" | "namespace" | "type" | "key" | "path" | "role" | "user"
            | "group" | "member" | "cluster" | "instance" | "database" | "schema" | "repository" | "network"
            | "managed_zone" | "key_ring" | "domain" => Self::Place,
            "tags" | "labels" => Self::Labels,
            "tags_all" | "effective_labels" | "terraform_labels" => Self::AllLabels,
            _ if ["_id", "_name", "_arn", "_identifier"].iter().any(|end| attribute.ends_with(end)) => Self::Place,
            _ => Self::Setting,
        }
    }
}

impl Attribute {
    /// Unless it is unknown or blank.
    fn given(&self) -> Option<u64> {
        self.value.filter(|value| *value != 0)
    }

    fn is_label(&self) -> bool {
        matches!(self.role, Role::Labels | Role::AllLabels)
    }
}

impl Fingerprint {
    /// Providers fill in such a value where the configuration has none, so it must not be added.
    pub fn is_blank(literal: &str) -> bool {
        matches!(literal, "null" | "\"\"" | "0" | "false" | "[]" | "{}")
    }

    /// Whether this attribute gives an object the name by which its cloud knows it.
    pub fn is_a_name(attribute: &str) -> bool {
        Role::of(attribute) == Role::Name
    }

    /// Starts the attribute or block that the next values lie in.
    pub fn begin(&mut self, name: &str, is_block: bool) {
        let hashed = hash(name);
        let is_repeated_block = self.attributes.last().is_some_and(|last| last.name == hashed);
        if !is_repeated_block && self.attributes.len() < ATTRIBUTE_LIMIT {
            self.attributes.push(Attribute { name: hashed, value: Some(0), is_block, role: Role::of(name) });
        }
    }

    pub fn add(&mut self, value: impl Hash) {
        if let Some(Attribute { value: Some(sum), role, .. }) = self.attributes.last_mut() {
            let value = hash(value);
            *sum = sum.wrapping_add(value);
            if *role == Role::Labels && self.labels.len() < LABEL_LIMIT {
                self.labels.push(value);
            }
        }
    }

    pub fn add_unknown(&mut self) {
        if let Some(last) = self.attributes.last_mut() {
            last.value = None;
        }
    }

    /// A hash for each attribute whose value is known and not blank.
    pub fn marks(&self) -> impl Iterator<Item = u64> {
        self.attributes.iter().filter_map(|it| Some(it.given()? ^ it.name))
    }

    /// The marks that the same object would have under any address: its name, or else all but its labels.
    pub fn identifying_marks(&self) -> impl Iterator<Item = u64> {
        let has_name = self.with_role(Role::Name).next().is_some();
        let identifies = move |it: &&Attribute| if has_name { it.role == Role::Name } else { !it.is_label() };
        self.attributes.iter().filter(identifies).filter_map(|it| Some(it.given()? ^ it.name))
    }

    /// Whether this resource, which is to be created, would be the same object as `old`, as far as both are known.
    pub fn could_be(&self, old: &Self) -> bool {
        if self.is_named_like(old) {
            let differs = |new: &Attribute| {
                old.find(new.name).and_then(Attribute::given).is_some_and(|old| Some(old) != new.value)
            };
            return !self.with_role(Role::Name).chain(self.with_role(Role::Place)).any(differs);
        }
        let agrees = |new: &Attribute| match (new.value, old.find(new.name).map_or(Some(0), |old| old.value)) {
            (Some(value), Some(old)) => new.is_label() || value == old,
            _ => true,
        };
        // Some versions leave out the blocks that a provider will fill in.
        let is_kept = |old: &Attribute| {
            old.is_block || old.value == Some(0) || old.role == Role::AllLabels || self.find(old.name).is_some()
        };
        // Without a name, a tag is often all that tells two servers apart. So it may gain one, and not lose one.
        let has_unknown_labels = self.attributes.iter().any(|it| it.role == Role::Labels && it.value.is_none());
        self.attributes.iter().all(agrees)
            && old.attributes.iter().all(is_kept)
            && (has_unknown_labels || old.labels.iter().all(|label| self.labels.contains(label)))
    }

    /// The output gave no attributes at all, as with `-json`.
    pub fn is_unseen(&self) -> bool {
        self.attributes.is_empty()
    }

    /// Whether it has an attribute that is enough to tell it from another of its type.
    pub fn is_named(&self) -> bool {
        self.with_role(Role::Name).chain(self.with_role(Role::Range)).next().is_some()
    }

    pub fn is_named_like(&self, other: &Self) -> bool {
        self.with_role(Role::Name).any(|name| other.find(name.name).is_some_and(|other| other.value == name.value))
    }

    /// Only those whose values are known and not blank.
    fn with_role(&self, role: Role) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(move |it| it.role == role && it.given().is_some())
    }

    fn find(&self, name: u64) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }
}

fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}
