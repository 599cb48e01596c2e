//! Works out what a run did to each resource, from what Terraform said and from the states around it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::terraform::output::{Event, Operation};
use crate::terraform::plan::Action;
use crate::terraform::state::{Instance, Summary};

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
    /// In order. Release 0.1.0 kept only the first hundred.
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

#[derive(Debug, Default)]
pub struct Tally(BTreeMap<String, Reported>);

/// What Terraform said of one address.
#[derive(Clone, Copy, Debug, Default)]
struct Reported {
    was_in_state: bool,
    /// The plan has nothing at this address to start from.
    is_creation: bool,
    is_replacement: bool,
    /// The plan moves an object to or from this address, or imports one to it.
    is_readdressed: bool,
    created: bool,
    destroyed: bool,
    updated: bool,
    imported: bool,
}

impl Tally {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Refreshed { address, .. } => self.was_in_state(address),
            Event::Planned(change) => {
                let reported = self.at(&change.address);
                reported.is_creation |= change.action == Action::Create;
                reported.is_replacement |= change.action == Action::Replace;
            }
            Event::Moved { from, to } => {
                self.at(from).is_readdressed = true;
                self.at(to).is_readdressed = true;
            }
            Event::Imported { address } => self.at(address).is_readdressed = true,
            Event::Done(step) => match step.operation {
                Operation::Create => self.created(&step.address),
                Operation::Destroy if step.is_deposed => self.at(&step.address).is_replacement = true,
                Operation::Destroy => self.destroyed(&step.address),
                Operation::Update => self.at(&step.address).updated = true,
                Operation::Import => self.at(&step.address).imported = true,
            },
            _ => {}
        }
    }

    pub fn was_in_state(&mut self, address: &str) {
        self.at(address).was_in_state = true;
    }

    pub fn created(&mut self, address: &str) {
        self.at(address).created = true;
    }

    pub fn destroyed(&mut self, address: &str) {
        self.at(address).destroyed = true;
    }

    /// `states` are those before and after, where both are known.
    pub fn changes(&self, states: Option<(&Summary, &Summary)>) -> Changes {
        let mut addresses: BTreeSet<&String> = self.0.keys().collect();
        if let Some((before, after)) = states {
            addresses.extend(before.instances.keys().chain(after.instances.keys()));
        }
        let mut changes = Changes::default();
        for address in addresses {
            let instances = states.map(|(before, after)| (before.instances.get(address), after.instances.get(address)));
            if let Some(effect) = self.0.get(address).copied().unwrap_or_default().effect(instances) {
                changes.push(effect, address);
            }
        }
        changes
    }

    /// The state as Terraform found it, for an apply that printed its plan and may have waited for the lock.
    /// `before` is from before the wait, so what Terraform never spoke of was done by whoever held the lock.
    pub fn found(&self, before: &Summary, after: &Summary) -> Summary {
        let mut found = Summary { instances: before.instances.clone(), ..after.clone() };
        for address in self.0.keys().chain(before.instances.keys()).chain(after.instances.keys()) {
            let left = after.instances.get(address);
            match (self.0.get(address), left) {
                (Some(reported), _) if reported.is_readdressed => {}
                (Some(reported), _) if reported.was_in_state => {
                    let unknown = Instance { id: None, is_tainted: false };
                    let known = if reported.is_replacement { before.instances.get(address) } else { left };
                    found.instances.insert(address.clone(), known.cloned().unwrap_or(unknown));
                }
                (Some(reported), _) if !reported.is_creation => {}
                (None, Some(left)) => drop(found.instances.insert(address.clone(), left.clone())),
                _ => drop(found.instances.remove(address)),
            }
        }
        found
    }

    fn at(&mut self, address: &str) -> &mut Reported {
        self.0.entry(address.to_owned()).or_default()
    }
}

impl Reported {
    /// Terraform's word comes first: a step may not have been saved, and a replacement may keep its ID.
    fn effect(self, instances: Option<(Option<&Instance>, Option<&Instance>)>) -> Option<Effect> {
        let was_in_state = instances.map_or(self.was_in_state, |(old, _)| old.is_some());
        let has_new_id = matches!(instances, Some((Some(old), Some(new))) if old.id.is_some() && new.id.is_some() && old.id != new.id);
        match instances {
            _ if self.created && (self.destroyed || self.is_replacement) => Some(Effect::Replaced),
            _ if self.created && was_in_state => Some(Effect::Recreated),
            _ if self.created || self.imported => Some(Effect::Added),
            _ if has_new_id && !self.updated => Some(Effect::Replaced),
            _ if self.destroyed => Some(Effect::Removed),
            Some((None, Some(_))) => Some(Effect::Added),
            Some((Some(_), None)) => Some(Effect::Removed),
            _ if self.updated => Some(Effect::Updated),
            _ => None,
        }
    }
}

impl Changes {
    pub fn between(before: &Summary, after: &Summary) -> Self {
        Tally::default().changes(Some((before, after)))
    }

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

    fn push(&mut self, effect: Effect, address: &str) {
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

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;
    use crate::terraform::output::Step;

    fn event(word: &str) -> Event {
        let address = "t.a".to_owned();
        let operation = match word {
            "refreshed" => return Event::Refreshed { address, id: None },
            "moved" => return Event::Moved { from: "t.old".to_owned(), to: address },
            "created" => Operation::Create,
            "updated" => Operation::Update,
            "imported" => Operation::Import,
            _ => Operation::Destroy,
        };
        Event::Done(Step { address, operation, id: None, is_deposed: word == "deposed" })
    }

    /// An empty ID stands for no instance.
    fn state(id: &str) -> Summary {
        let instance = ("t.a".to_owned(), Instance { id: Some(id.to_owned()), is_tainted: false });
        Summary { instances: (!id.is_empty()).then_some(instance).into_iter().collect(), ..Summary::default() }
    }

    #[test]
    fn what_terraform_never_spoke_of_was_there_when_it_got_the_lock() {
        for (said, before, after, is_found) in [
            ("", "", "1", true),
            ("", "1", "", false),
            ("refreshed", "", "1", true),
            ("refreshed destroyed", "", "", true),
            ("refreshed", "1", "", true),
            ("created", "", "1", false),
            ("destroyed", "1", "", true),
            ("refreshed moved", "", "1", false),
        ] {
            let mut tally = Tally::default();
            for word in said.split_whitespace() {
                tally.observe(&event(word));
            }
            let found = tally.found(&state(before), &state(after));
            assert_eq!(found.instances.contains_key("t.a"), is_found, "{said:?} from {before:?} to {after:?}");
        }
    }

    #[test]
    fn each_resource_gets_what_happened_to_it() {
        for (said, ids, expected) in [
            ("", Some(("", "1")), Some(Added)),
            ("", Some(("1", "")), Some(Removed)),
            ("", Some(("1", "2")), Some(Replaced)),
            ("refreshed", Some(("1", "1")), None),
            ("refreshed", Some(("1", "")), Some(Removed)),
            ("destroyed created", Some(("1", "1")), Some(Replaced)),
            ("created deposed", Some(("1", "2")), Some(Replaced)),
            ("deposed", Some(("1", "1")), None),
            ("created", Some(("1", "1")), Some(Recreated)),
            ("updated", Some(("1", "2")), Some(Updated)),
            // The new one failed, and was saved as tainted.
            ("destroyed", Some(("1", "2")), Some(Replaced)),
            // Nothing could be saved.
            ("destroyed", Some(("1", "1")), Some(Removed)),
            ("created", Some(("", "")), Some(Added)),
            // The state was not read.
            ("created", None, Some(Added)),
            ("refreshed created", None, Some(Recreated)),
            ("refreshed destroyed created", None, Some(Replaced)),
            ("refreshed imported updated", None, Some(Added)),
            ("refreshed", None, None),
        ] {
            let mut tally = Tally::default();
            for word in said.split_whitespace() {
                tally.observe(&event(word));
            }
            let states = ids.map(|(before, after)| (state(before), state(after)));
            let changes = tally.changes(states.as_ref().map(|(before, after)| (before, after)));
            let effects: Vec<Effect> = changes.all().map(|(_, effect)| effect).collect();
            assert_eq!(effects, Vec::from_iter(expected), "{said:?} with {ids:?}");
        }
    }
}
