//! The one fold of a run's events, which the observers read. It stays empty if the output is not watched.
//! Only `recorder::steps` reads the events too, because the scribe has to do that in a process of its own.

use std::collections::{BTreeMap, BTreeSet};

use crate::terraform::Call;
use crate::terraform::lock_info::LockError;
use crate::terraform::output::{Crash, Cursor, Event, Operation, Step, Totals};
use crate::terraform::plan::{Action, Change, Plan, Vanished};

#[derive(Debug, Default)]
pub struct Transcript {
    pub lock_error: Option<LockError>,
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
    pub has_asked: bool,
    pub was_declined: bool,
    steps_begun: usize,
    /// Their destruction has begun.
    pub destroying: BTreeSet<String>,
    pub done: Done,
    pub has_error: bool,
    /// An error that is about no resource has named the state.
    pub may_have_failed_to_save: bool,
    crashes: Vec<Crash>,
}

/// The addresses of the steps that have finished.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Done {
    pub created: BTreeSet<String>,
    pub updated: BTreeSet<String>,
    pub imported: BTreeSet<String>,
    pub destroyed: BTreeSet<String>,
    /// The old object was destroyed after its successor had been created.
    pub superseded: BTreeSet<String>,
}

impl Transcript {
    pub fn of(call: &Call) -> Self {
        let is_destroy = call.destroys() || call.is_on("destroy");
        Self {
            plan: Plan { is_destroy, is_refresh_only: call.is_on("refresh-only"), ..Plan::default() },
            ..Self::default()
        }
    }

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
            Event::LockError(error) => self.lock_error = Some(error.clone()),
            Event::Prompt => self.has_asked = true,
            Event::Declined => self.was_declined = true,
            Event::Began(step) => self.begin(step),
            Event::Done(step) => self.finish(step),
            Event::Failed { summary, address } => {
                self.has_error = true;
                self.may_have_failed_to_save |= address.is_none() && summary.contains("state");
            }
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

    fn begin(&mut self, step: &Step) {
        self.steps_begun += 1;
        if step.operation == Operation::Destroy && !step.is_deposed {
            self.destroying.insert(step.address.clone());
        }
    }

    fn finish(&mut self, step: &Step) {
        let done = match step.operation {
            Operation::Create => &mut self.done.created,
            Operation::Update => &mut self.done.updated,
            Operation::Import => &mut self.done.imported,
            Operation::Destroy if step.is_deposed => &mut self.done.superseded,
            Operation::Destroy => &mut self.done.destroyed,
        };
        done.insert(step.address.clone());
    }

    /// Whether it has started to change a resource.
    pub fn has_begun(&self) -> bool {
        self.steps_begun > 0
    }

    /// Whether the event that was just added is the start of the first step, which shows that the run has the lock.
    pub fn is_first_step(&self, event: &Event) -> bool {
        self.steps_begun == 1 && matches!(event, Event::Began(_))
    }

    pub fn has_finished_a_step(&self) -> bool {
        self.done != Done::default()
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
    pub fn take_steps_for_a_missing_plan(&mut self) {
        if self.has_plan {
            return;
        }
        let Done { created, superseded, .. } = &self.done;
        let is_new = |address: &&String| !self.destroying.contains(*address) && !superseded.contains(*address);
        let changes = created.iter().filter(is_new).map(|address| Change::new(address.clone(), Action::Create));
        (self.plan.changes, self.has_plan) = (changes.collect(), true);
    }

    pub fn has_crashed(&self) -> bool {
        !self.crashes.is_empty()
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
