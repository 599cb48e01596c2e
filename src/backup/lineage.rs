//! The lineages of snapshots. `ledger::Lineages` says which are this very state's.

use super::History;
use crate::config::Config;
use crate::ledger::SnapshotId;

impl History {
    /// `None` if the snapshot cannot be read, or is of a state too old to have one.
    pub fn lineage_of(&self, id: &SnapshotId, config: &Config) -> Option<String> {
        self.describe(id, config).lineage.filter(|lineage| !lineage.is_empty())
    }
}

/// An empty lineage says nothing either way.
pub fn differ(one: &str, other: &str) -> bool {
    !one.is_empty() && !other.is_empty() && one != other
}
