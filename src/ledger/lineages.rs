//! Tells apart two states that share an address, as when a token chooses the tenant.
//!
//! A state's lineage is its true identity, but a plan never shows it, and an empty state has none. So the ledger notes
//! through which credentials each lineage was last read. If those are in use now, it is this very state's.

use std::collections::BTreeSet;

/// The lineages at one address, as the present credentials see them.
#[derive(Clone, Debug, Default)]
pub struct Lineages {
    /// `None` for a local file, which cannot be reached in two ways.
    pub(super) own: Option<BTreeSet<String>>,
}

impl Lineages {
    /// Whether it is known to have been this very state's.
    pub fn is_own(&self, lineage: &str) -> bool {
        self.own.as_ref().is_none_or(|own| own.contains(lineage))
    }

    /// Whether this state is known by some lineage, and this is another. An empty one says nothing.
    pub fn is_foreign(&self, lineage: &str) -> bool {
        !lineage.is_empty() && self.is_any_known() && !self.is_own(lineage)
    }

    /// False under credentials with which no lineage has been read yet.
    pub fn is_any_known(&self) -> bool {
        self.own.as_ref().is_none_or(|own| !own.is_empty())
    }

    /// Of what is on record for each lineage, oldest first: the newest that may be this state's. If there is none,
    /// the newest of all, since a state that was replaced must not pass for a new one.
    pub(super) fn choose<T>(&self, mut records: Vec<(String, T)>) -> Option<T> {
        let at = records.iter().rposition(|(lineage, _)| !self.is_foreign(lineage));
        Some(records.swap_remove(at.or(records.len().checked_sub(1))?).1)
    }
}
