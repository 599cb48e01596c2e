//! The second line of defence against two states that share a history.
//!
//! A state's lineage is its true identity, but an empty state has none. So for each lineage a remote
//! history notes the backend's fingerprint when it was last seen. If that is still the same, the
//! state that is empty now is the very one that had the lineage.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::History;
use crate::context::Context;
use crate::fs;
use crate::project::StateRef;
use crate::run::SnapshotId;

/// The lineages in one state's history.
pub struct Lineages<'a> {
    ctx: &'a Context,
    state: &'a StateRef,
}

impl<'a> Lineages<'a> {
    pub fn of(ctx: &'a Context, state: &'a StateRef) -> Self {
        Self { ctx, state }
    }

    pub fn note_seen(&self, lineage: &str) -> Result<()> {
        let Some(fingerprint) = self.fingerprint() else { return Ok(()) };
        let mut seen = self.seen();
        if seen.get(lineage) == Some(&fingerprint) {
            return Ok(());
        }
        seen.insert(lineage.to_owned(), fingerprint);
        fs::write_json(&self.path(), &seen)
    }

    /// Whether a lineage in the history is known to have been this very state's. A file has no other way to be reached.
    pub fn is_own(&self, lineage: &str) -> bool {
        self.fingerprint().is_none_or(|fingerprint| self.seen().get(lineage) == Some(&fingerprint))
    }

    /// Whether this state is known by some lineage, and this one is not among them.
    pub fn is_foreign(&self, lineage: &str) -> bool {
        self.is_any_known() && !self.is_own(lineage)
    }

    /// False under credentials with which no lineage has been seen yet.
    pub fn is_any_known(&self) -> bool {
        self.fingerprint().is_none_or(|fingerprint| self.seen().values().any(|seen| *seen == fingerprint))
    }

    pub fn is_of_another_state(&self, id: &SnapshotId) -> bool {
        self.of_snapshot(id).is_some_and(|lineage| self.is_foreign(&lineage))
    }

    /// `None` if the snapshot cannot be read, or is of a state too old to have one.
    pub fn of_snapshot(&self, id: &SnapshotId) -> Option<String> {
        self.history().describe(id, &self.ctx.config).lineage.filter(|lineage| !lineage.is_empty())
    }

    pub fn all(&self) -> BTreeSet<String> {
        self.history().ids().iter().filter_map(|id| self.of_snapshot(id)).collect()
    }

    /// Of the settings and credentials by which a remote state is reached.
    pub fn fingerprint(&self) -> Option<String> {
        Some(self.state.backend()?.resolved(self.ctx).fingerprint())
    }

    /// If the file is lost, a restore asks for `--force`, and that is all.
    fn seen(&self) -> BTreeMap<String, String> {
        fs::read_json(&self.path()).ok().flatten().unwrap_or_default()
    }

    fn path(&self) -> PathBuf {
        self.history().dir().join("lineages.json")
    }

    fn history(&self) -> History {
        History::of(&self.ctx.paths, &self.state.key)
    }
}

/// An empty lineage says nothing either way.
pub fn differ(one: &str, other: &str) -> bool {
    !one.is_empty() && !other.is_empty() && one != other
}
