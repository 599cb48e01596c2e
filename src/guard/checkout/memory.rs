//! What the last whole plan in one checkout showed, so that the next can tell its own resources from a teammate's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::judge::Origin;
use crate::fs;
use crate::ledger::{Inventory, Journal, Ledger, Sequence};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The run that made that plan. `None` before the first.
    pub run: Option<Sequence>,
    /// What git had checked out then.
    pub commit: Option<String>,
    /// It had edits that were not committed yet.
    pub was_dirty: bool,
    /// It would have created these. Whoever applies them, they are this checkout's.
    pub awaited: BTreeSet<String>,
    /// It would have destroyed these only because the checkout was behind.
    pub foreign: BTreeSet<String>,
    /// The local files that an apply wrote here, each with a `tag` of its ID.
    pub files: BTreeMap<String, String>,
}

impl Memory {
    /// For a resource that is in the state. `project` is this checkout's directory, as runs record it.
    pub(super) fn origin(
        &self,
        address: &str,
        inventory: &Inventory,
        ledger: &Ledger,
        journal: &Journal,
        project: &str,
    ) -> Origin {
        let Some(last_plan) = self.run.filter(|_| !inventory.resources.is_empty()) else { return Origin::Unknown };
        let has_come_from_elsewhere = || {
            let movement = journal.last_movement(address).filter(|it| it.has_come && it.run > last_plan);
            movement.is_some_and(|it| !it.is_here || ledger.run(it.run).is_some_and(|run| run.project != project))
        };
        let is_foreign = || {
            self.foreign.contains(address) || !inventory.resources.contains_key(address) || has_come_from_elsewhere()
        };
        if !self.awaited.contains(address) && is_foreign() { Origin::Elsewhere } else { Origin::Here }
    }

    pub fn note_file(&mut self, address: &str, id: Option<&str>) {
        self.files.insert(address.to_owned(), id.map(tag).unwrap_or_default());
    }

    /// A file's ID follows its content, so another ID means that a teammate has written it anew since.
    pub fn has_written(&self, address: &str, id: Option<&str>) -> bool {
        self.files.get(address).is_some_and(|kept| kept.is_empty() || id.is_none_or(|id| *kept == tag(id)))
    }
}

/// Too short to give away the ID, or the content that it is a hash of.
fn tag(id: &str) -> String {
    fs::sha256_hex(id.as_bytes()).chars().take(3).collect()
}
