//! Turns an apply's events into the entries of its record.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::open_steps::Progress;
use super::saves::{Saves, Start};
use super::tally::{Id, Object, RecordEntry};
use crate::terraform::output::{Event, Operation, Step, Totals};
use crate::terraform::plan::Action;

#[derive(Default)]
pub struct Steps {
    /// What the snapshot from before the run has.
    held: BTreeMap<String, Id>,
    /// What Terraform found in the state, by what it said. `None` where it found nothing.
    pub found: BTreeMap<String, Option<Id>>,
    /// What it has at each address after the steps that are done.
    pub done: BTreeMap<String, Option<Id>>,
    pub creating: BTreeSet<String>,
    pub imported: BTreeSet<String>,
    /// Only the line that begins a destruction has the ID.
    destroying: BTreeMap<String, Id>,
    unfinished_destructions: BTreeSet<String>,
    /// Of the steps that are done.
    seen: Totals,
    deposed: usize,
    /// Terraform's own closing totals.
    reported: Option<Totals>,
    saves: Saves,
    has_begun: bool,
}

impl Steps {
    pub fn new(held: BTreeMap<String, Id>, start: Start) -> Self {
        Self { held, saves: Saves::new(start), ..Self::default() }
    }

    pub fn observe(&mut self, event: &Event) -> Vec<RecordEntry> {
        let is_serial_news = match event {
            Event::Began(_) => !std::mem::replace(&mut self.has_begun, true),
            Event::Done(_) => self.saves.note_step_ended(Instant::now()),
            _ => false,
        };
        let serial = is_serial_news.then(|| RecordEntry::Serial { expected: self.saves.expected_serial() });
        serial.into_iter().chain(self.entry(event)).collect()
    }

    fn entry(&mut self, event: &Event) -> Option<RecordEntry> {
        match event {
            Event::Refreshed { address, id } => drop(self.found.insert(address.clone(), Some(id.clone()))),
            Event::Planned(change) if change.action == Action::Create => {
                self.found.entry(change.address.clone()).or_insert(None);
            }
            Event::Began(step) => return self.began(step),
            Event::Provisioning { address } if self.creating.contains(address) => {
                return Some(RecordEntry::Provisioning { address: address.clone() });
            }
            Event::Done(step) => return self.finished(step),
            Event::Completed(totals) => self.reported = Some(*totals),
            _ => {}
        }
        None
    }

    /// What Terraform reported and what its steps come to, if they differ.
    pub fn disagreement(&self) -> Option<(Totals, Totals)> {
        let (reported, seen) = (self.reported?, self.seen);
        // Terraform counts by address, so it can miss a deposed object that goes while another step is at work there.
        let is_near = |reported: usize, seen: usize| reported.abs_diff(seen) <= self.deposed;
        let agrees = is_near(reported.add, seen.add)
            && is_near(reported.change, seen.change)
            && is_near(reported.destroy, seen.destroy);
        (!agrees).then_some((reported, seen))
    }

    fn began(&mut self, Step { address, operation, id, is_deposed }: &Step) -> Option<RecordEntry> {
        // One that this run deposes goes after its successor is made, and so meets no other step.
        self.deposed += usize::from(*is_deposed && !matches!(self.done.get(address), Some(Some(_))));
        match operation {
            Operation::Create => {
                let old = self.held.get(address).cloned().or_else(|| self.found.get(address)?.clone());
                let over = old.or_else(|| self.destroying.get(address).cloned()).map(|id| Object { id });
                self.creating.insert(address.clone());
                return Some(RecordEntry::Creating { address: address.clone(), over, progress: Progress::Begun });
            }
            Operation::Destroy => {
                // Of two at once at one address, one is of a deposed object.
                self.deposed += usize::from(!self.unfinished_destructions.insert(address.clone()));
                self.destroying.insert(address.clone(), id.clone());
            }
            Operation::Update | Operation::Import => {}
        }
        None
    }

    fn finished(&mut self, Step { address, operation, id, is_deposed }: &Step) -> Option<RecordEntry> {
        match operation {
            Operation::Create => {
                self.seen.add += 1;
                self.creating.remove(address);
                self.done.insert(address.clone(), Some(id.clone()));
                let serial = self.saves.start.serial;
                Some(RecordEntry::Created {
                    address: address.clone(),
                    id: id.clone(),
                    over: None,
                    has_twin: false,
                    serial,
                })
            }
            Operation::Destroy => {
                self.seen.destroy += 1;
                self.unfinished_destructions.remove(address);
                let id = self.destroying.get(address).cloned().flatten();
                // Old versions do not say "deposed" of an object whose successor was created first.
                let successor = self.done.get(address).and_then(Option::as_ref);
                let is_mistakable = successor.map_or(*is_deposed && id.is_none(), |new| id.is_none() || *new == id);
                if successor.is_none() && !is_deposed {
                    self.done.insert(address.clone(), None);
                }
                (!is_mistakable).then(|| RecordEntry::Destroyed {
                    address: address.clone(),
                    id,
                    serial: self.saves.start.serial,
                })
            }
            Operation::Import => {
                self.imported.insert(address.clone());
                self.done.insert(address.clone(), Some(id.clone()));
                None
            }
            Operation::Update => {
                self.seen.change += 1;
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::fs;
    use crate::terraform::output::{Format, Parser};

    fn steps(events: impl IntoIterator<Item = Event>) -> Steps {
        let mut steps = Steps::default();
        events.into_iter().for_each(|event| drop(steps.observe(&event)));
        steps
    }

    #[test]
    fn every_recorded_apply_adds_up_and_none_does_without_its_creations() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/output");
        let mut completed = 0;
        for path in fs::list(&root).iter().flat_map(|tool| fs::list(tool)) {
            let name = fs::file_name(&path);
            let mut parser = Parser::new(if name.ends_with(".json") { Format::Json } else { Format::Text });
            let read = parser.feed(&std::fs::read(&path).unwrap());
            let mut events: Vec<Event> = read.into_iter().map(|(_, event)| event).chain(parser.finish()).collect();
            if name.contains("concise") || steps(events.clone()).reported.is_none() {
                continue;
            }
            completed += 1;
            assert_eq!(steps(events.clone()).disagreement(), None, "{}", path.display());
            let is_creation = |event: &Event| matches!(event, Event::Done(step) if step.operation == Operation::Create);
            if events.iter().any(is_creation) {
                events.retain(|event| !is_creation(event));
                assert!(steps(events).disagreement().is_some(), "{}", path.display());
            }
        }
        assert!(completed >= 14, "only {completed} recordings are of whole applies");
    }

    #[test]
    fn terraform_may_count_two_destructions_at_once_at_one_address_as_one() {
        let step = |operation| Step { address: "t.a".to_owned(), operation, id: None, is_deposed: false };
        let (began, done) = (Event::Began(step(Operation::Destroy)), Event::Done(step(Operation::Destroy)));
        for (order, agrees) in [([&began, &began, &done, &done], true), ([&began, &done, &began, &done], false)] {
            let totals = Event::Completed(Totals { add: 1, destroy: 1, ..Totals::default() });
            let events =
                [Event::Done(step(Operation::Create))].into_iter().chain(order.map(Event::clone)).chain([totals]);
            assert_eq!(steps(events).disagreement().is_none(), agrees);
        }
    }
}
