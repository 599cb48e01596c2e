//! Adds up what applies reported, and strikes out what the state shows.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::run::{Gap, Unsaved};
use crate::terraform::address::Address;
use crate::terraform::state::Summary;

/// `None` where Terraform printed none.
pub type Id = Option<String>;

/// One line of a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "lowercase")]
pub enum Entry {
    Creating {
        address: String,
        /// What the state had at this address before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        over: Option<Object>,
    },
    Created {
        address: String,
        id: Id,
    },
    /// The provider answered the creation with an error.
    Failed {
        address: String,
    },
    Destroyed {
        address: String,
        id: Id,
    },
    /// Only a person can dismiss this one.
    Unknown(Gap),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub id: Id,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    accounts: BTreeMap<String, Account>,
    gaps: BTreeSet<Gap>,
}

/// What is not settled at one address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Account {
    /// Each creation that began and did not end, as the object that it was to follow.
    attempts: Vec<Option<Object>>,
    created: Vec<Id>,
    destroyed: Vec<Id>,
}

impl Ledger {
    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Creating { address, over } => self.at(address).attempts.push(over),
            // Only the last attempt: "already exists" is just what a retry of an earlier one would get.
            Entry::Failed { address } => drop(self.at(address).attempts.pop()),
            Entry::Created { address, id } => {
                let account = self.at(address);
                account.attempts.clear();
                account.destroyed.retain(|destroyed| !may_be_same(destroyed, &id));
                if !account.created.contains(&id) {
                    account.created.push(id);
                }
            }
            Entry::Destroyed { address, id } => {
                let account = self.at(address);
                account.created.retain(|created| *created != id);
                account.destroyed.push(id);
            }
            Entry::Unknown(gap) => drop(self.gaps.insert(gap)),
        }
    }

    /// Takes in what the state has at one address.
    pub fn confirm(&mut self, address: &str, in_state: Option<&Id>) {
        if let Some(account) = self.accounts.get_mut(address) {
            account.confirm(in_state);
        }
    }

    pub fn settle(&mut self, state: &Summary) {
        for (address, account) in &mut self.accounts {
            account.confirm(state.instances.get(address).map(|instance| &instance.id));
        }
    }

    /// Takes in objects that were imported or moved to other addresses than they were created at.
    /// Only those may be matched by ID alone, for some types give many objects the same ID.
    pub fn adopt<'a>(&mut self, arrivals: impl Iterator<Item = (&'a str, &'a str)>) {
        let kind = |address| Address::parse(address).map(|address| address.kind);
        let arrivals: BTreeSet<(&str, &str)> =
            arrivals.filter_map(|(address, id)| Some((kind(address)?, id))).collect();
        for (address, account) in &mut self.accounts {
            let Some(Address { kind, .. }) = Address::parse(address) else { continue };
            account.created.retain(|id| id.as_deref().is_none_or(|id| !arrivals.contains(&(kind, id))));
        }
    }

    /// The fewest entries that add up to this again.
    pub fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<Entry> = self.gaps.iter().cloned().map(Entry::Unknown).collect();
        for (address, account) in &self.accounts {
            let address = || address.clone();
            entries.extend(account.created.iter().map(|id| Entry::Created { address: address(), id: id.clone() }));
            entries.extend(account.destroyed.iter().map(|id| Entry::Destroyed { address: address(), id: id.clone() }));
            entries
                .extend(account.attempts.iter().map(|over| Entry::Creating { address: address(), over: over.clone() }));
        }
        entries
    }

    pub fn unsaved(&self) -> Unsaved {
        let mut unsaved = Unsaved { gaps: self.gaps.clone(), ..Unsaved::default() };
        for (address, account) in &self.accounts {
            if !account.created.is_empty() {
                unsaved.created.insert(address.clone(), account.created.clone());
            }
            if let Some(over) = account.attempts.last() {
                unsaved.in_flight.insert(address.clone(), over.as_ref().and_then(|old| old.id.clone()));
            }
            if let Some(id) = account.destroyed.last() {
                unsaved.destroyed.insert(address.clone(), id.clone());
            }
        }
        unsaved
    }

    fn at(&mut self, address: String) -> &mut Account {
        self.accounts.entry(address).or_default()
    }
}

impl Extend<Entry> for Ledger {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        for entry in entries {
            self.add(entry);
        }
    }
}

impl Account {
    fn confirm(&mut self, in_state: Option<&Id>) {
        let Some(held) = in_state else { return self.destroyed.clear() };
        self.attempts.retain(|over| over.as_ref().is_some_and(|old| old.id == *held));
        self.created.retain(|id| !may_be_same(id, held));
        self.destroyed.retain(|id| may_be_same(id, held));
    }
}

fn may_be_same(one: &Id, other: &Id) -> bool {
    one.is_none() || other.is_none() || one == other
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        (text != "?").then(|| text.to_owned())
    }

    /// `>` begins a creation, over an ID if one follows; `+ID` ends it, `!` fails it, and `-ID` destroys.
    fn ledger(steps: &str) -> Ledger {
        let entry = |step: &str| match (step.split_at(1), "t.a".to_owned()) {
            ((">", ""), address) => Entry::Creating { address, over: None },
            ((">", old), address) => Entry::Creating { address, over: Some(Object { id: id(old) }) },
            (("+", new), address) => Entry::Created { address, id: id(new) },
            (("-", old), address) => Entry::Destroyed { address, id: id(old) },
            (_, address) => Entry::Failed { address },
        };
        let mut ledger = Ledger::default();
        ledger.extend(steps.split(' ').map(entry));
        ledger
    }

    #[test]
    fn what_the_state_does_not_show_is_left() {
        for (steps, in_state, left) in [
            ("> +1", None, "1 created"),
            ("> +1", Some("1"), ""),
            ("> +?", None, "1 created"),
            ("> +?", Some("1"), ""),
            ("> +name", Some("?"), ""),
            (">", None, "1 in flight"),
            (">", Some("1"), ""),
            ("> !", None, ""),
            ("> > !", None, "1 in flight"),
            ("> > +1", Some("1"), ""),
            ("-1", Some("1"), "1 destroyed"),
            ("-?", Some("?"), "1 destroyed"),
            ("-1", None, ""),
            ("-1", Some("2"), ""),
            // A replacement, at each point where it can stop.
            ("-1 >1", Some("1"), "1 in flight, 1 destroyed"),
            ("-1 >1", None, "1 in flight"),
            ("-1 >1 +2", Some("1"), "1 created, 1 destroyed"),
            ("-1 >1 +2", Some("2"), ""),
            ("-1 >1 +1", Some("1"), ""),
            ("-1 >1 +1", None, "1 created"),
            (">1", Some("1"), "1 in flight"),
            (">1 +2", Some("1"), "1 created"),
            (">1 +2 -1", Some("1"), "1 created, 1 destroyed"),
            // Later runs.
            ("> +1 > +2", None, "2 created"),
            ("> +1 > +2", Some("2"), "1 created"),
            ("> +1 > +1", None, "1 created"),
            ("> +1 -1", None, ""),
        ] {
            let mut ledger = ledger(steps);
            ledger.confirm("t.a", in_state.map(id).as_ref());
            assert_eq!(ledger.unsaved().counts(), left, "{steps} with {in_state:?}");
            let mut again = Ledger::default();
            again.extend(ledger.entries());
            assert_eq!(again.entries(), ledger.entries(), "{steps} with {in_state:?}");
        }
    }

    #[test]
    fn an_object_of_the_same_type_and_id_may_arrive_at_another_address() {
        for (address, id, left) in [("module.m.t.b", "1", ""), ("t.b", "2", "1 created"), ("u.b", "1", "1 created")] {
            let mut ledger = ledger("> +1");
            ledger.adopt([(address, id)].into_iter());
            assert_eq!(ledger.unsaved().counts(), left, "{address}");
        }
    }
}
