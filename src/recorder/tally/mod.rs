//! Adds up what applies reported, and strikes out what the state shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::open_steps::{self, Attempt, Creation, Destruction, Held, OpenSteps, Progress};
use crate::adopt::{Adoption, Destroyed, InFlight, Losses, Lost, Reason};
use crate::run::{Gap, Unsaved};
use crate::terraform::address::Address;
use crate::terraform::state::Summary;

/// `None` where Terraform printed none.
pub type Id = Option<String>;

/// One line of a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub enum RecordEntry {
    Creating {
        address: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        over: Option<Object>,
        #[serde(default, skip_serializing_if = "Progress::is_begun")]
        progress: Progress,
    },
    Provisioning {
        address: String,
    },
    Created {
        address: String,
        id: Id,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        over: Option<Object>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_twin: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        serial: Option<u64>,
    },
    /// The provider answered the creation with an error.
    Failed {
        address: String,
    },
    Destroyed {
        address: String,
        id: Id,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        serial: Option<u64>,
    },
    /// The serial that the state has by now if nobody else writes it. `None` where that cannot be told.
    Serial {
        expected: Option<u64>,
    },
    /// Only a person can dismiss this one.
    Unknown(Gap),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub id: Id,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    by_address: BTreeMap<String, OpenSteps>,
    gaps: BTreeSet<Gap>,
    expected_serial: Option<u64>,
}

impl Tally {
    pub fn add(&mut self, entry: RecordEntry) {
        match entry {
            RecordEntry::Creating { address, over, progress } => {
                self.at(address).attempts.push(Attempt { over, progress })
            }
            RecordEntry::Provisioning { address } => self.at(address).note_provisioning(),
            // Only the last attempt: "already exists" is just what a retry of an earlier one would get.
            RecordEntry::Failed { address } => drop(self.at(address).attempts.pop()),
            RecordEntry::Created { address, id, over, has_twin, serial } => {
                self.at(address).note_created(Creation { id, over, has_twin, serial })
            }
            RecordEntry::Destroyed { address, id, serial } => {
                self.at(address).note_destroyed(Destruction { id, serial })
            }
            RecordEntry::Serial { expected } => self.expected_serial = expected,
            RecordEntry::Unknown(gap) => drop(self.gaps.insert(gap)),
        }
    }

    /// Takes in what Terraform said that the state has at one address.
    pub fn confirm(&mut self, address: &str, in_state: Option<&Id>) {
        if let Some(steps) = self.by_address.get_mut(address) {
            steps.confirm(in_state.map(|id| Held { id, is_tainted: false, is_from_elsewhere: false, serial: None }));
        }
    }

    pub fn settle(&mut self, state: &Summary) {
        let is_from_elsewhere = self.expected_serial.is_some_and(|expected| state.serial > expected);
        let serial = Some(state.serial);
        for (address, steps) in &mut self.by_address {
            let instance = state.instances.get(address);
            steps.confirm(instance.map(|it| Held { id: &it.id, is_tainted: it.is_tainted, is_from_elsewhere, serial }));
        }
        self.expected_serial = self.expected_serial.map(|expected| expected.max(state.serial));
    }

    /// Takes in objects that were imported or moved to other addresses than they were created at.
    /// Only those may be matched by ID alone, for some types give many objects the same ID.
    pub fn note_arrivals<'a>(&mut self, arrivals: impl Iterator<Item = (&'a str, &'a str)>) {
        let kind = |address| Address::parse(address).map(|address| address.kind);
        let arrivals: BTreeSet<(&str, &str)> =
            arrivals.filter_map(|(address, id)| Some((kind(address)?, id))).collect();
        for (address, steps) in &mut self.by_address {
            let Some(Address { kind, .. }) = Address::parse(address) else { continue };
            let has_arrived = |id: &Id| id.as_deref().is_some_and(|id| arrivals.contains(&(kind, id)));
            steps.created.retain(|creation| creation.has_twin || !has_arrived(&creation.id));
        }
    }

    /// Puts on the list what a restore has taken out of the state.
    pub fn note_dropped(&mut self, replaced: &Summary, restored: &Summary) {
        for (address, instance) in &replaced.instances {
            let over = restored.instances.get(address).map(|old| Object { id: old.id.clone() });
            if open_steps::is(&over, &instance.id) {
                continue;
            }
            let created = &mut self.at(address.clone()).created;
            if !created.iter().any(|creation| creation.id == instance.id && !creation.has_twin) {
                created.push(Creation { id: instance.id.clone(), over, has_twin: false, serial: None });
            }
        }
    }

    /// Strikes out what an adoption found to need no more care.
    pub fn note_adoption(&mut self, adoption: &Adoption) {
        for left in adoption.left.iter().filter(|left| left.is_safe_to_repeat) {
            let steps = self.at(left.address.clone());
            match left.reason {
                Reason::InFlight | Reason::Provisioning => {
                    steps.attempts.retain(|attempt| attempt.progress == Progress::Superseded);
                }
                _ => drop(steps.created.pop()),
            }
        }
        for address in &adoption.kept {
            self.at(address.clone()).destroyed.clear();
        }
    }

    /// The fewest entries that add up to this again.
    pub fn entries(&self) -> Vec<RecordEntry> {
        let mut entries: Vec<RecordEntry> =
            self.by_address.iter().flat_map(|(address, it)| it.entries(address)).collect();
        if !entries.is_empty() && self.expected_serial.is_some() {
            entries.push(RecordEntry::Serial { expected: self.expected_serial });
        }
        entries.extend(self.gaps.iter().cloned().map(RecordEntry::Unknown));
        entries
    }

    pub fn unsaved(&self) -> Unsaved {
        let mut unsaved = Unsaved { gaps: self.gaps.clone(), ..Unsaved::default() };
        for (address, OpenSteps { attempts, created, destroyed }) in &self.by_address {
            if !created.is_empty() {
                unsaved.created.insert(address.clone(), created.iter().map(|creation| creation.id.clone()).collect());
            }
            if let Some(Attempt { over, progress }) = attempts.last() {
                unsaved.in_flight.insert(address.clone(), over.as_ref().and_then(|old| old.id.clone()));
                match progress {
                    Progress::Superseded => drop(unsaved.created_again.insert(address.clone())),
                    Progress::SavedUnfinished(_) => drop(unsaved.half_provisioned.insert(address.clone())),
                    Progress::Begun | Progress::Provisioning => {}
                }
            }
            if let Some(old) = destroyed.last() {
                unsaved.destroyed.insert(address.clone(), old.id.clone());
            }
        }
        unsaved
    }

    /// `state` is the one that this was last settled with.
    pub fn losses(&self, state: &Summary) -> Losses {
        let mut losses = Losses::default();
        for (address, OpenSteps { attempts, created, destroyed }) in &self.by_address {
            let (held, address) = (state.instances.get(address), || address.clone());
            for Creation { id, over, has_twin, .. } in created {
                let is_successor = !has_twin && held.is_some_and(|held| open_steps::is(over, &held.id));
                losses.created.push(Lost { address: address(), id: id.clone(), is_successor });
            }
            for attempt in attempts {
                let reason = match attempt.progress {
                    Progress::Begun => Reason::InFlight,
                    Progress::Provisioning => Reason::Provisioning,
                    Progress::Superseded => Reason::CreatedAgain,
                    Progress::SavedUnfinished(_) => {
                        losses.half_provisioned.push(address());
                        continue;
                    }
                };
                losses.in_flight.push(InFlight { address: address(), reason });
            }
            let is_certain = |old: &Destruction| old.serial == Some(state.serial);
            losses
                .destroyed
                .extend(destroyed.last().map(|old| Destroyed { address: address(), is_certain: is_certain(old) }));
        }
        losses.in_flight.dedup();
        losses
    }

    fn at(&mut self, address: String) -> &mut OpenSteps {
        self.by_address.entry(address).or_default()
    }
}

impl Extend<RecordEntry> for Tally {
    fn extend<I: IntoIterator<Item = RecordEntry>>(&mut self, entries: I) {
        for entry in entries {
            self.add(entry);
        }
    }
}

#[cfg(test)]
mod tests;
