//! The second snapshot, and the upkeep of the history. Nothing here can change the exit status.

use crate::backup::changes::{self, Start};
use crate::backup::{Phase, StateBackup, retention};
use crate::process::Outcome;
use crate::project::StateRef;
use crate::run::{Backup, Facts, Notices, Progress};

/// Backs up every state that the run may have written. Returns the locked one as the run found it and left it.
pub fn after_run(facts: &Facts, outcome: &Outcome, progress: &Progress, notices: &mut Notices) -> (Start, Backup) {
    if !facts.writes_state() {
        return (Start::at(&facts.before), Backup::NotRead);
    }
    let wrote_nothing = facts.call.applies() && progress.stopped_before_applying(facts.call, outcome);
    if wrote_nothing && facts.state.path().is_none() {
        return (Start::at(&facts.before), facts.before.clone());
    }
    let note_previous = |state, start: &Start, after: &Backup, notices: &mut Notices| {
        let may_have_written = progress.has_begun || outcome.status.success();
        let noted = changes::note_previous(&StateBackup::of_run(facts, state), start, after, may_have_written);
        notices.tolerate("the history was not tidied", noted);
    };
    let after = back_up(facts, &facts.state, &facts.before, outcome, notices);
    let start = Start::of_run(facts, &after);
    if !wrote_nothing {
        note_previous(&facts.state, &start, &after, notices);
    }
    for (state, before) in &facts.others {
        let after = back_up(facts, state, before, outcome, notices);
        note_previous(state, &Start::at(before), &after, notices);
    }
    (start, after)
}

fn back_up(facts: &Facts, state: &StateRef, before: &Backup, outcome: &Outcome, notices: &mut Notices) -> Backup {
    // A backend that failed both the shim and Terraform is not waited for a third time.
    if before.reading().is_none() && state.path().is_none() && !outcome.status.success() {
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
