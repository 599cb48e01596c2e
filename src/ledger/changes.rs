//! What happened to each resource.

use serde::{Deserialize, Serialize};

use super::Sequence;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Changes {
    pub added: Addresses,
    pub removed: Addresses,
    pub replaced: Addresses,
    /// Created again after they had vanished.
    pub recreated: Addresses,
    pub updated: Addresses,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addresses {
    pub count: usize,
    /// In order. An imported run may have only the first hundred.
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Added,
    Removed,
    Replaced,
    Recreated,
    Updated,
}

/// An address that came into a state, or went from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Movement {
    pub has_come: bool,
    /// Whether `run` did it. Otherwise it was done elsewhere, and `run` was the first here to see that.
    pub is_here: bool,
    pub run: Sequence,
}

impl Changes {
    pub fn all(&self) -> impl Iterator<Item = (&String, Effect)> {
        let lists = [
            (&self.removed, Effect::Removed),
            (&self.replaced, Effect::Replaced),
            (&self.recreated, Effect::Recreated),
            (&self.added, Effect::Added),
            (&self.updated, Effect::Updated),
        ];
        lists.into_iter().flat_map(|(list, effect)| list.addresses.iter().map(move |address| (address, effect)))
    }

    /// Whether some addresses were only counted.
    pub fn is_cut(&self) -> bool {
        [&self.added, &self.removed].iter().any(|list| list.count > list.addresses.len())
    }

    pub fn push(&mut self, effect: Effect, address: &str) {
        let list = match effect {
            Effect::Added => &mut self.added,
            Effect::Removed => &mut self.removed,
            Effect::Replaced => &mut self.replaced,
            Effect::Recreated => &mut self.recreated,
            Effect::Updated => &mut self.updated,
        };
        list.count += 1;
        list.addresses.push(address.to_owned());
    }
}

impl Effect {
    /// It is stored too, so it must not change.
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Replaced => "replaced",
            Self::Recreated => "re-created",
            Self::Updated => "updated",
        }
    }
}

impl<'a> FromIterator<&'a String> for Addresses {
    fn from_iter<I: IntoIterator<Item = &'a String>>(all: I) -> Self {
        let addresses: Vec<String> = all.into_iter().cloned().collect();
        Self { count: addresses.len(), addresses }
    }
}
