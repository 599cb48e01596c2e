//! The second snapshot, and the upkeep of the history. Nothing here can change the exit status.

use anyhow::Result;

use crate::backup::{Phase, StateBackup, retention};
use crate::process::Outcome;
use crate::project::StateRef;
use crate::run::{Backup, Facts, Notices, Progress};

/// Backs up every state that the run may have written, and returns the locked one's backup.
pub fn after_run(facts: &Facts, outcome: &Outcome, progress: &Progress, notices: &mut Notices) -> Backup {
    if !facts.writes_state() {
        return Backup::NotRead;
    }
    let wrote_nothing = facts.call.applies() && progress.stopped_before_applying(outcome.interrupts > 0);
    if wrote_nothing && facts.state.path().is_none() {
        return facts.before.clone();
    }
    let mut backups = facts.states().map(|(state, before)| back_up(facts, state, before, outcome, notices));
    let locked = backups.next().unwrap_or_default();
    backups.for_each(drop);
    locked
}

fn back_up(facts: &Facts, state: &StateRef, before: &Backup, outcome: &Outcome, notices: &mut Notices) -> Backup {
    // A backend that failed both the shim and Terraform is not waited for a third time.
    if before.reading().is_none() && state.path().is_none() && !outcome.status.success() {
        return Backup::NotRead;
    }
    let backup = StateBackup::of_run(facts, state);
    let after = backup.automatic(Phase::After, before, notices).unwrap_or_default();
    notices.tolerate("the history was not tidied", note_previous(&backup, before, &after));
    after
}

fn note_previous(backup: &StateBackup, before: &Backup, after: &Backup) -> Result<()> {
    let has_changed = after.reading().is_some_and(|now| before.reading().is_none_or(|then| now.differs_from(then)));
    if has_changed && before.id().or(after.id()).is_some() {
        backup.history().set_previous(before.id())?;
    }
    Ok(())
}

/// Comes after the verdicts, so that a checkpoint that is about to go does not push out another snapshot.
pub fn prune(facts: &Facts, after: &Backup, notices: &mut Notices) {
    if after.id().is_some() || facts.others.iter().any(|(_, before)| before.id().is_some()) {
        let histories: Vec<_> = facts.states().map(|(state, _)| StateBackup::of_run(facts, state).history()).collect();
        notices.tolerate("the history was not tidied", retention::prune(facts.ctx, &histories));
    }
}
