//! Changes to a state that no run on this machine made.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Addresses, Effect, Journal};
use crate::terraform::state::Summary;

/// How the last run here left the state. It is dropped while a run may write, so that what a killed
/// run saved is never put down to someone else.
#[derive(Debug, Serialize, Deserialize)]
pub struct LeftState {
    pub(super) lineage: String,
    pub(super) serial: u64,
    /// `None` in a state that OpenTofu encrypted.
    pub addresses: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Elsewhere {
    pub from_serial: u64,
    pub to_serial: u64,
    /// As it was found.
    pub lineage: String,
    pub added: Addresses,
    pub removed: Addresses,
}

impl Journal {
    /// What has happened to the state since a run here last left it.
    pub fn changed_elsewhere(&self, now: &Summary) -> Option<Elsewhere> {
        self.left_state()?.compare(now)
    }

    /// If putting `snapshot` in place of `now` would undo changes that were made elsewhere: a line for each resource.
    pub fn undone_by_restore(&self, snapshot: &Summary, now: &Summary) -> Option<Vec<String>> {
        let logged = self.runs().into_iter().filter_map(|run| run.changed_elsewhere);
        let changes: Vec<Elsewhere> = logged.chain(self.changed_elsewhere(now)).collect();
        undone(&changes, snapshot, now)
    }
}

impl LeftState {
    pub fn of(state: &Summary) -> Self {
        let addresses = (!state.is_encrypted).then(|| state.instances.keys().cloned().collect());
        Self { lineage: state.lineage.clone(), serial: state.serial, addresses }
    }

    fn compare(&self, now: &Summary) -> Option<Elsewhere> {
        let mut change = Elsewhere {
            from_serial: self.serial,
            to_serial: now.serial,
            lineage: now.lineage.clone(),
            ..Default::default()
        };
        if !now.is_encrypted
            && let Some(then) = &self.addresses
        {
            change.added = now.instances.keys().filter(|address| !then.contains(*address)).collect();
            change.removed = then.iter().filter(|address| !now.instances.contains_key(*address)).collect();
        }
        // Some backends write an empty state of their own accord.
        let is_still_empty = self.lineage.is_empty() && now.instances.is_empty() && !now.has_outputs;
        let has_moved = (self.serial, &self.lineage) != (now.serial, &now.lineage) && !is_still_empty;
        (has_moved || change.names_any()).then_some(change)
    }
}

impl Elsewhere {
    /// Adds what happened while a run waited for the lock to what it had found before the wait.
    pub fn with_wait(earlier: Option<Self>, before: &Summary, found: &Summary) -> Option<Self> {
        // The run's own write moves the serial too, so only the resources tell.
        let Some(mut change) = LeftState::of(before).compare(found).filter(Self::names_any) else { return earlier };
        if let Some(earlier) = earlier {
            change.from_serial = earlier.from_serial;
            change.added = earlier.added.addresses.iter().chain(&change.added.addresses).collect();
            change.removed = earlier.removed.addresses.iter().chain(&change.removed.addresses).collect();
        }
        Some(change)
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, Effect)> {
        let removed = self.removed.addresses.iter().map(|address| (address, Effect::Removed));
        removed.chain(self.added.addresses.iter().map(|address| (address, Effect::Added)))
    }

    fn names_any(&self) -> bool {
        self.added.count + self.removed.count > 0
    }
}

/// A line for each resource whose change the restore reverses; `None` if it reverses no change at all.
fn undone(changes: &[Elsewhere], snapshot: &Summary, now: &Summary) -> Option<Vec<String>> {
    // Putting back a state that is gone undoes nobody's work. Some backends put a new, empty one in its place.
    if now.instances.is_empty() && (now.lineage.is_empty() || now.lineage != snapshot.lineage) {
        return None;
    }
    let is_later = |change: &&Elsewhere| {
        change.lineage == now.lineage && (snapshot.lineage != change.lineage || snapshot.serial < change.to_serial)
    };
    let only_in = |one: &Summary, other: &Summary, address: &String| {
        one.instances.contains_key(address) && !other.instances.contains_key(address)
    };
    let (mut lines, mut has_unnamed) = (BTreeSet::new(), false);
    for change in changes.iter().filter(is_later) {
        let added = change.added.addresses.iter().filter(|address| only_in(now, snapshot, address));
        lines.extend(added.map(|address| format!("{address}  (added elsewhere)")));
        let removed = change.removed.addresses.iter().filter(|address| only_in(snapshot, now, address));
        lines.extend(removed.map(|address| format!("{address}  (removed elsewhere)")));
        has_unnamed |= !change.names_any();
    }
    (has_unnamed || !lines.is_empty()).then(|| lines.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terraform::state::Instance;

    /// The lineage, the serial, and then the addresses.
    fn state(text: &str) -> Summary {
        let mut words = text.split_whitespace();
        Summary {
            lineage: words.next().unwrap_or_default().to_owned(),
            serial: words.next().map_or(0, |serial| serial.parse().unwrap()),
            instances: words.map(|name| (name.to_owned(), Instance::default())).collect(),
            ..Summary::default()
        }
    }

    fn change(then: &str, now: &str) -> Option<Elsewhere> {
        LeftState::of(&state(then)).compare(&state(now))
    }

    #[test]
    fn a_moved_serial_or_lineage_is_a_change() {
        for (then, now, expected) in [
            ("L 1 a", "L 1 a", None),
            ("", "", None),
            ("", "L 1", None),
            ("L 1 a", "L 2 a", Some((0, 0))),
            ("L 1 a", "L 3 b c", Some((2, 1))),
            ("L 1 a", "M 1 a", Some((0, 0))),
            ("L 1 a", "", Some((0, 1))),
            ("", "L 1 a", Some((1, 0))),
        ] {
            let counts = change(then, now).map(|change| (change.added.count, change.removed.count));
            assert_eq!(counts, expected, "{then} to {now}");
        }
    }

    #[test]
    fn a_restore_undoes_only_what_came_after_its_snapshot_and_still_stands() {
        for (found, snapshot, now, expected) in [
            ("L 3 b", "L 1 a", "L 3 b", Some(2)),
            ("L 3 b", "L 3 b", "L 4 b c", None),
            ("L 3 b", "L 1 a", "L 5 a c", None),
            ("L 3 a", "L 1 a", "L 4 a c", Some(0)),
            ("M 1 a b", "L 1 a", "M 1 a b", Some(1)),
            ("", "L 1 a", "", None),
            ("M 1", "L 1 a", "M 1", None),
        ] {
            let changes = [change("L 1 a", found).unwrap()];
            let lines = undone(&changes, &state(snapshot), &state(now));
            assert_eq!(lines.map(|lines| lines.len()), expected, "{snapshot} over {now}");
        }
    }
}
