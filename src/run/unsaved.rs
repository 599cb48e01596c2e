//! What applies did and the state does not show. The recorder works it out, and the guard checks plans against it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::Notice;
use crate::ui;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unsaved {
    /// The IDs by address, oldest first: two killed applies can each create the same resource.
    pub created: BTreeMap<String, Vec<Option<String>>>,
    /// Their creation began, and nobody knows how it ended. Each has the ID of what it was to replace.
    pub in_flight: BTreeMap<String, Option<String>>,
    /// Those of `in_flight` that a later run has created, so that each may have a duplicate.
    pub created_again: BTreeSet<String>,
    /// Those of `in_flight` that the state has as if they were finished, although a provisioner was cut short.
    pub half_provisioned: BTreeSet<String>,
    /// They are gone, and still in the state.
    pub destroyed: BTreeMap<String, Option<String>>,
    /// While there is one, the lists above may lack anything.
    pub gaps: BTreeSet<Gap>,
}

/// An apply of which it cannot be known what it did.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    /// Its name in the journal. `None` if the damage is to the list that earlier applies left.
    pub run: Option<String>,
    pub cause: GapCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// It did not end cleanly, and its steps were not recorded.
    NotRecorded,
    /// Its record is cut short or changed.
    Damaged,
    /// Its steps do not add up to Terraform's own totals.
    Miscounted,
    /// tfshim was killed, and Terraform has not ended yet.
    StillStopping,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A run's name starts with its time in UTC.
        let time = self.run.as_deref().and_then(|run| DateTime::strptime("%Y%m%dT%H%M%S", run.get(..15)?).ok());
        match time.and_then(|time| Offset::UTC.to_timestamp(time).ok()) {
            Some(time) => write!(f, "the apply of {}", ui::local_time(time))?,
            None => f.write_str("an earlier apply")?,
        }
        f.write_str(match self.cause {
            GapCause::NotRecorded => " did not end cleanly, and its steps were not recorded",
            GapCause::Damaged => " has a record that is damaged or cut short",
            GapCause::Miscounted => " showed steps that do not add up to Terraform's own totals",
            GapCause::StillStopping => " is still shutting down; wait for it, and run this again",
        })
    }
}

impl Unsaved {
    pub fn is_empty(&self) -> bool {
        self.created.is_empty() && self.in_flight.is_empty() && self.destroyed.is_empty() && self.gaps.is_empty()
    }

    pub fn lists(&self, address: &str) -> bool {
        self.created.contains_key(address)
            || self.in_flight.contains_key(address)
            || self.destroyed.contains_key(address)
    }

    /// Whether this is why a plan creates or replaces the resource. The state may have more than it had
    /// when this list was made, so its ID for the address counts too.
    pub fn explains(&self, address: &str, id_in_state: Option<&str>) -> bool {
        let is_lost =
            |id: &Option<String>| id_in_state.is_none() || id.as_deref().is_some_and(|id| Some(id) != id_in_state);
        self.created.get(address).is_some_and(|ids| ids.iter().any(is_lost))
            || self.in_flight.get(address).is_some_and(|old| id_in_state.is_none() || old.as_deref() == id_in_state)
            || self.destroyed.get(address).is_some_and(|id| id_in_state.is_some() && id.as_deref() == id_in_state)
    }

    /// Those in flight for which the state has nothing.
    pub fn still_in_flight(&self) -> impl Iterator<Item = &String> {
        let is_held =
            |address: &String| self.created_again.contains(address) || self.half_provisioned.contains(address);
        self.in_flight.keys().filter(move |address| !is_held(address))
    }

    /// The address and ID of each object that was created.
    pub fn objects(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.created.iter().flat_map(|(address, ids)| ids.iter().map(move |id| (address.as_str(), id.as_deref())))
    }

    /// For a plan that creates these addresses, each of which `explains` accepts.
    pub fn warning(&self, addresses: &[impl AsRef<str>], recover: &str) -> Notice {
        let problem = format!(
            "this plan creates {} that an earlier apply worked on and did not save:",
            ui::count(addresses.len(), "resource")
        );
        Notice::warning(problem)
            .with_evidence(self.describe(addresses))
            .with_remedy(format_args!("To avoid duplicates, stop here and run: {recover}"))
    }

    /// Those that were in flight come first, because only a person can find them.
    pub fn addresses(&self) -> Vec<&String> {
        let mut listed = BTreeSet::new();
        let all = self.in_flight.keys().chain(self.created.keys()).chain(self.destroyed.keys());
        all.filter(|address| listed.insert(*address)).collect()
    }

    /// A line for each of the first few.
    pub fn describe(&self, addresses: &[impl AsRef<str>]) -> Vec<String> {
        let describe = |address: &str| match self.created.get(address).and_then(|ids| ids.last()) {
            Some(Some(id)) => format!("{address}  (created as {id})"),
            Some(None) => format!("{address}  (created)"),
            None if self.half_provisioned.contains(address) => format!("{address}  (its provisioner did not finish)"),
            None if self.in_flight.contains_key(address) => format!("{address}  (was in flight, and may exist)"),
            None if self.destroyed.contains_key(address) => format!("{address}  (destroyed)"),
            None => format!("{address}  (settled since)"),
        };
        super::first_few(addresses.iter().map(|address| describe(address.as_ref())), None)
    }

    /// Such as "2 created, 1 in flight".
    pub fn counts(&self) -> String {
        let created = self.objects().count();
        let unknown = if self.gaps.len() == 1 { "apply not known in full" } else { "applies not known in full" };
        let counts = [
            (created, "created"),
            (self.still_in_flight().count(), "in flight"),
            (
                self.created_again.len(),
                if self.created_again.len() == 1 { "possible duplicate" } else { "possible duplicates" },
            ),
            (self.half_provisioned.len(), "half provisioned"),
            (self.destroyed.len(), "destroyed"),
            (self.gaps.len(), unknown),
        ];
        let parts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        parts.collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_creation_is_explained_unless_the_state_has_that_very_object() {
        let unsaved = Unsaved {
            created: [("t.a".to_owned(), vec![Some("1".to_owned())]), ("t.b".to_owned(), vec![None])].into(),
            in_flight: [("t.c".to_owned(), None), ("t.f".to_owned(), Some("0".to_owned()))].into(),
            destroyed: [("t.d".to_owned(), Some("0".to_owned()))].into(),
            ..Unsaved::default()
        };
        assert!(unsaved.lists("t.d") && !unsaved.lists("t.e"));
        assert_eq!(unsaved.describe(&["t.d", "t.e"]), ["t.d  (destroyed)", "t.e  (settled since)"]);
        for (address, id_in_state, is_explained) in [
            ("t.a", None, true),
            ("t.a", Some("0"), true),
            ("t.a", Some("1"), false),
            ("t.b", None, true),
            ("t.b", Some("0"), false),
            ("t.c", None, true),
            ("t.d", Some("0"), true),
            ("t.d", None, false),
            ("t.d", Some("1"), false),
            ("t.c", Some("1"), false),
            ("t.e", None, false),
            ("t.f", Some("0"), true),
            ("t.f", Some("1"), false),
        ] {
            assert_eq!(unsaved.explains(address, id_in_state), is_explained, "{address} {id_in_state:?}");
        }
    }
}
