//! What a run's events add up to.

use std::collections::{BTreeMap, BTreeSet};

use crate::terraform::output::{Crash, Cursor, Event, Operation, Step, Totals};
use crate::terraform::plan::{Action, Change, Plan, Vanished};

#[derive(Debug, Default)]
pub struct Transcript {
    /// With their IDs.
    pub refreshed: BTreeMap<String, Option<String>>,
    gone: BTreeSet<String>,
    /// In order once the plan has ended.
    pub plan: Plan,
    pub has_plan: bool,
    totals: Option<Totals>,
    /// The new addresses of what the plan moves or imports.
    pub arriving: BTreeSet<String>,
    pub cursor: Option<Cursor>,
    pub created: BTreeSet<String>,
    pub has_begun: bool,
    /// Their destruction has begun.
    pub destroying: BTreeSet<String>,
    /// They were replaced by creating the new object first.
    superseded: BTreeSet<String>,
    pub has_error: bool,
    crashes: Vec<Crash>,
}

impl Transcript {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Refreshed { address, id } => {
                self.refreshed.insert(address.clone(), id.clone());
            }
            Event::Gone { address } => {
                self.gone.insert(address.clone());
            }
            Event::Moved { from, to } => {
                self.plan.moved.insert(from.clone());
                self.arriving.insert(to.clone());
            }
            Event::Imported { address } => {
                self.arriving.insert(address.clone());
            }
            Event::Planned(change) => self.add_change(change.clone()),
            Event::PlanEnded(totals) => {
                (self.has_plan, self.totals) = (true, totals.or(self.totals));
                self.plan = std::mem::take(&mut self.plan).sorted();
            }
            Event::Cursor(cursor) => self.cursor = Some(*cursor),
            Event::Began(step) => self.add_step(step),
            Event::Done(step) if step.operation == Operation::Create => {
                self.created.insert(step.address.clone());
            }
            Event::Failed { .. } => self.has_error = true,
            Event::Crash(crash) if !self.crashes.contains(crash) => self.crashes.push(*crash),
            _ => {}
        }
    }

    fn add_change(&mut self, mut change: Change) {
        if change.action == Action::Create && self.gone.contains(&change.address) {
            change.vanished = Some(Vanished { id: None });
        }
        self.plan.changes.push(change);
    }

    fn add_step(&mut self, step: &Step) {
        self.has_begun = true;
        if step.operation == Operation::Destroy {
            let set = if step.is_deposed { &mut self.superseded } else { &mut self.destroying };
            set.insert(step.address.clone());
        }
    }

    /// Whether the changes that were read are all that Terraform's own "Plan:" line counts.
    pub fn adds_up(&self) -> bool {
        let count = |actions: &[Action]| self.plan.changes.iter().filter(|it| actions.contains(&it.action)).count();
        // A replacement that forgets the old object is not counted as destroying it.
        self.totals.is_none_or(|totals| {
            count(&[Action::Create, Action::Replace]) == totals.add
                && count(&[Action::Update]) == totals.change
                && count(&[Action::Delete, Action::Replace]) >= totals.destroy
        })
    }

    /// Takes what a finished apply has created for its plan. Before 0.15, `-auto-approve` prints none.
    pub fn take_steps_for_plan(&mut self) {
        let is_new = |address: &&String| !self.destroying.contains(*address) && !self.superseded.contains(*address);
        let changes = self.created.iter().filter(is_new).map(|address| Change::new(address.clone(), Action::Create));
        (self.plan.changes, self.has_plan) = (changes.collect(), true);
    }

    pub fn has_provider_crashed(&self, was_interrupted: bool) -> bool {
        // Terraform may see the provider's exit before the broken connection, and then cancels the call itself.
        self.crashes.contains(&Crash::Provider) || (self.crashes.contains(&Crash::Cancelled) && !was_interrupted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript(events: &[Event]) -> Transcript {
        let mut transcript = Transcript::default();
        events.iter().for_each(|event| transcript.add(event));
        transcript
    }

    #[test]
    fn a_cancelled_request_is_a_crash_unless_the_run_was_interrupted() {
        let cancelled = transcript(&[Event::Crash(Crash::Cancelled)]);
        assert!(cancelled.has_provider_crashed(false) && !cancelled.has_provider_crashed(true));
        assert!(transcript(&[Event::Crash(Crash::Provider)]).has_provider_crashed(true));
        assert!(!transcript(&[Event::Crash(Crash::Panic)]).has_provider_crashed(false));
    }

    #[test]
    fn the_changes_are_checked_against_the_totals() {
        let replaced = Event::Planned(Change::new("t.a".to_owned(), Action::Replace));
        for (add, change, destroy, adds_up) in [(1, 0, 1, true), (2, 0, 1, false), (1, 1, 1, false), (1, 0, 2, false)] {
            let ended = Event::PlanEnded(Some(Totals { add, change, destroy, ..Totals::default() }));
            assert_eq!(transcript(&[replaced.clone(), ended]).adds_up(), adds_up);
        }
    }
}
