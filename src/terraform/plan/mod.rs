//! Saved plans: read straight from the zip in milliseconds, or through `show -json`.

mod archive;
mod fingerprint;
mod json;
pub mod objects;
mod wire;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use archive::{backend, prior_state};
pub use fingerprint::Fingerprint;

pub use super::state::DATA_ATTRIBUTES;
use super::state::Summary;
use super::{Call, Subcommand, address};

/// For the plan inside the zip once unpacked, and for the output of `show -json`.
pub const SIZE_LIMIT: u64 = 512 * crate::fs::MIB;

const REWRITE_LIMIT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Of managed resources, by address, without the no-ops.
    pub changes: Vec<Change>,
    /// Previous addresses of the instances that move.
    pub moved: BTreeSet<String>,
    /// Addresses with an old object that a failed replacement left over, which the plan destroys.
    pub deposed: BTreeSet<String>,
    /// Whether the plan tells what was in the state before the refresh, as it does from 0.15.4 on.
    pub knows_drift: bool,
    /// Made with `-destroy`. Only the plan file itself tells.
    pub is_destroy: bool,
    /// Made with `-target` or `-exclude`. Only the plan file itself tells.
    pub is_targeted: bool,
    /// The addresses given to `-target`. Only the plan file itself tells.
    pub targets: Vec<String>,
    /// Made with `-refresh-only`. Only the plan file itself tells.
    pub is_refresh_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub address: String,
    pub action: Action,
    /// The attributes that force a replacement.
    pub forced_by: BTreeSet<String>,
    /// The replacement was asked for, by `taint` or `-replace`.
    pub is_requested: bool,
    /// It was asked for by `taint`, or by a creation that failed.
    pub is_tainted: bool,
    /// The replacement follows from `replace_triggered_by`.
    pub is_triggered: bool,
    /// The replacement creates the new object first. `-json` does not tell.
    pub creates_first: bool,
    /// The replacement forgets the old object and does not destroy it, because of `destroy = false`.
    pub keeps_old: bool,
    /// What is deleted or replaced has one of `DATA_ATTRIBUTES`, with any value. Text hides those that stay the same.
    pub has_data_attribute: bool,
    /// The single values that a replacement or an update changes, if the address has a numeric index.
    pub rewrites: Vec<Rewrite>,
    /// It was in the state until the refresh, and will be created again.
    pub vanished: Option<Vanished>,
    /// The attributes that an update changes. Only `show -json` tells.
    pub updated: BTreeSet<String>,
    /// Of what is created or deleted. Empty in `-json` output, which has no attributes.
    pub fingerprint: Fingerprint,
    /// The row of the output at which it was printed, if it was.
    pub row: Option<usize>,
}

/// One attribute before and after, each as the hash that `Fingerprint::marks` gives for it in the same plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rewrite {
    pub old: u64,
    pub new: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vanished {
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Forget,
}

impl Action {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Forget => "forget",
        }
    }
}

impl Plan {
    /// The saved plan that a call applies.
    pub fn applied_by(dir: &Path, call: &Call) -> Option<PathBuf> {
        let path = dir.join(call.positionals.first()?);
        (call.command == Subcommand::Apply && path.is_file()).then_some(path)
    }

    /// Marks each create of something that this state had.
    pub fn find_vanished(&mut self, previous: &Summary) {
        for change in self.changes.iter_mut().filter(|change| change.action == Action::Create) {
            change.vanished = previous.instances.get(&change.address).map(|old| Vanished { id: old.id.clone() });
        }
    }

    /// Every address at which applying the plan creates, changes or destroys something.
    pub fn steps(&self) -> impl Iterator<Item = (String, Action)> {
        let changes = self.changes.iter().map(|change| (change.address.clone(), change.action));
        changes.chain(self.deposed.iter().map(|address| (address.clone(), Action::Delete)))
    }

    pub fn change(&self, address: &str) -> Option<&Change> {
        let at = self.changes.binary_search_by(|change| change.address.as_str().cmp(address)).ok()?;
        self.changes.get(at)
    }

    #[must_use]
    pub fn sorted(mut self) -> Self {
        self.changes.sort_by(|a, b| a.address.cmp(&b.address));
        self
    }
}

impl Change {
    pub fn new(address: String, action: Action) -> Self {
        Self {
            address,
            action,
            forced_by: BTreeSet::new(),
            is_requested: false,
            is_tainted: false,
            is_triggered: false,
            creates_first: false,
            keeps_old: false,
            has_data_attribute: false,
            rewrites: Vec::new(),
            vanished: None,
            updated: BTreeSet::new(),
            fingerprint: Fingerprint::default(),
            row: None,
        }
    }

    pub fn is_forced_replacement(&self) -> bool {
        self.action == Action::Replace && !self.is_requested && !self.is_triggered && !self.keeps_old
    }

    /// Takes note of the name of one of the resource's own attributes.
    pub(super) fn note_attribute(&mut self, name: &str) {
        self.has_data_attribute |=
            matches!(self.action, Action::Delete | Action::Replace) && DATA_ATTRIBUTES.contains(&name);
    }

    /// Whether `rewrites` are kept for this change.
    pub(super) fn takes_rewrites(&self) -> bool {
        matches!(self.action, Action::Replace | Action::Update) && address::has_index(&self.address)
    }

    /// `add` puts a value into a fingerprint, in the way that the caller does for what is created or deleted.
    pub(super) fn note_rewrite<T>(&mut self, name: &str, values: [T; 2], add: impl Fn(&mut Fingerprint, T)) {
        let marks = values.map(|value| {
            let mut fingerprint = Fingerprint::default();
            fingerprint.begin(name, false);
            add(&mut fingerprint, value);
            fingerprint.marks().next()
        });
        if let [Some(old), Some(new)] = marks
            && old != new
            && self.rewrites.len() < REWRITE_LIMIT
        {
            self.rewrites.push(Rewrite { old, new });
        }
    }
}
