//! The second snapshot, and the upkeep of the history. Nothing here can change the exit status.

use crate::backup::changes::{self, Start};
use crate::backup::{Phase, StateBackup, retention};
use crate::ledger::{StateId, StateWrite};
use crate::project::StateRef;
use crate::run::{Backup, Facts, Notices, Outcome, Wrote};

pub struct AfterRun {
    /// The locked state as the run found it.
    pub start: Backup,
    /// The locked state as the run left it.
    pub end: Backup,
    /// Of each state that it changed.
    pub writes: Vec<(StateId, StateWrite)>,
}

/// Backs up every state that the run may have written.
pub fn after_run(facts: &Facts, outcome: Outcome, notices: &mut Notices) -> AfterRun {
    let is_worth_a_pull = outcome.wrote != Wrote::Nothing || !facts.others.is_empty();
    if !facts.writes_state() || (facts.state.path().is_none() && !is_worth_a_pull) {
        return AfterRun { start: facts.before.clone(), end: facts.before.clone(), writes: Vec::new() };
    }
    let write_of = |state: &StateRef, start: &Start, after: &Backup| {
        let write = changes::write_of(&StateBackup::of_run(facts, state), start, after, outcome.wrote == Wrote::Yes)?;
        (outcome.wrote != Wrote::Nothing).then(|| (state.id.clone(), write))
    };
    let end = back_up(facts, &facts.state, &facts.before, outcome, notices);
    let start = Start::of_run(facts, &end);
    let mut writes = Vec::from_iter(write_of(&facts.state, &start, &end));
    for (state, before) in &facts.others {
        writes.extend(write_of(state, &Start::at(before), &back_up(facts, state, before, outcome, notices)));
    }
    AfterRun { start: start.backup, end, writes }
}

fn back_up(facts: &Facts, state: &StateRef, before: &Backup, outcome: Outcome, notices: &mut Notices) -> Backup {
    // A backend that failed both the shim and Terraform is not waited for a third time.
    if before.reading().is_none() && state.path().is_none() && !outcome.succeeded() {
        return Backup::NotRead;
    }
    let backup = StateBackup::of_run(facts, state);
    let after = backup.automatic(Phase::After, before, notices).unwrap_or_default();
    match changes::report_missing(&backup, &facts.call.command, before, &after) {
        Some(notice) => {
            notices.push(notice);
            Backup::NotRead
        }
        None => after,
    }
}

/// Comes after the verdicts, so that a checkpoint that is about to go does not push out another snapshot.
pub fn prune(facts: &Facts, after: &Backup, notices: &mut Notices) {
    if after.id().is_some() || facts.others.iter().any(|(_, before)| before.id().is_some()) {
        let histories: Vec<_> = facts.states().map(|(state, _)| StateBackup::of_run(facts, state).history()).collect();
        notices.tolerate("the history was not tidied", retention::prune(facts.ctx, &histories));
    }
}
