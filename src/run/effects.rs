//! Works out what a run did to each resource, from what Terraform said and from the states around it.

use std::collections::{BTreeMap, BTreeSet};

use super::Transcript;
use crate::ledger::{Changes, Effect};
use crate::terraform::plan::Action;
use crate::terraform::state::{Instance, Summary};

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

/// `states` are those before and after, where both are known.
pub fn changes(transcript: &Transcript, states: Option<(&Summary, &Summary)>) -> Changes {
    let reported = by_address(transcript);
    let mut addresses: BTreeSet<&String> = reported.keys().copied().collect();
    if let Some((before, after)) = states {
        addresses.extend(before.instances.keys().chain(after.instances.keys()));
    }
    let mut changes = Changes::default();
    for address in addresses {
        let instances = states.map(|(before, after)| (before.instances.get(address), after.instances.get(address)));
        if let Some(effect) = reported.get(address).copied().unwrap_or_default().effect(instances) {
            changes.push(effect, address);
        }
    }
    changes
}

/// For a change that no Terraform spoke of.
pub fn between(before: &Summary, after: &Summary) -> Changes {
    changes(&Transcript::default(), Some((before, after)))
}

/// The state as Terraform found it, for an apply that printed its plan and may have waited for the lock.
/// `before` is from before the wait, so what Terraform never spoke of was done by whoever held the lock.
pub fn state_found(transcript: &Transcript, before: &Summary, after: &Summary) -> Summary {
    let reported = by_address(transcript);
    let mut found = Summary { instances: before.instances.clone(), ..after.clone() };
    for address in reported.keys().copied().chain(before.instances.keys()).chain(after.instances.keys()) {
        let left = after.instances.get(address);
        match (reported.get(address), left) {
            (Some(reported), _) if reported.is_readdressed => {}
            (Some(reported), _) if reported.was_in_state => {
                let unknown = Instance::default();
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

fn by_address(transcript: &Transcript) -> BTreeMap<&String, Reported> {
    let Transcript { refreshed, plan, arriving, done, .. } = transcript;
    let mut all: BTreeMap<&String, Reported> = BTreeMap::new();
    for address in refreshed.keys() {
        all.entry(address).or_default().was_in_state = true;
    }
    for change in &plan.changes {
        let reported = all.entry(&change.address).or_default();
        reported.is_creation |= change.action == Action::Create;
        reported.is_replacement |= change.action == Action::Replace;
    }
    plan.moved.iter().chain(arriving).for_each(|address| all.entry(address).or_default().is_readdressed = true);
    done.superseded.iter().for_each(|address| all.entry(address).or_default().is_replacement = true);
    done.created.iter().for_each(|address| all.entry(address).or_default().created = true);
    done.destroyed.iter().for_each(|address| all.entry(address).or_default().destroyed = true);
    done.updated.iter().for_each(|address| all.entry(address).or_default().updated = true);
    done.imported.iter().for_each(|address| all.entry(address).or_default().imported = true);
    all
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

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;
    use crate::terraform::output::{Event, Operation, Step};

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

    fn transcript(said: &str) -> Transcript {
        let mut transcript = Transcript::default();
        said.split_whitespace().for_each(|word| transcript.add(&event(word)));
        transcript
    }

    /// An empty ID stands for no instance.
    fn state(id: &str) -> Summary {
        let instance = ("t.a".to_owned(), Instance { id: Some(id.to_owned()), ..Instance::default() });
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
            let found = state_found(&transcript(said), &state(before), &state(after));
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
            let states = ids.map(|(before, after)| (state(before), state(after)));
            let changes = changes(&transcript(said), states.as_ref().map(|(before, after)| (before, after)));
            let effects: Vec<Effect> = changes.all().map(|(_, effect)| effect).collect();
            assert_eq!(effects, Vec::from_iter(expected), "{said:?} with {ids:?}");
        }
    }
}
