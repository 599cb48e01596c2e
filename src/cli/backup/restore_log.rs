//! What the ledger and the recorder have to say about a restore, and what they keep of it.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::backup::Crashes;
use crate::backup::restore::Restore;
use crate::cli::recover::ADOPT_COMMAND;
use crate::context::Context;
use crate::git::StatusCheck;
use crate::ledger::{Journal, LeftState, Note, Run, RunEntry, SnapshotId, StateWrite};
use crate::project::StateRef;
use crate::recorder::{self, Records};
use crate::run::{self, Backup, Notice, Notices, effects};
use crate::terraform::state::Summary;

pub struct RestoreLog<'a> {
    ctx: &'a Context,
    state: &'a StateRef,
    journal: Journal,
    restore: &'a Restore<'a>,
    snapshot: &'a Summary,
    /// The state that is to be replaced; `None` if it is empty or torn.
    current: Option<Summary>,
}

impl<'a> RestoreLog<'a> {
    pub fn new(ctx: &'a Context, state: &'a StateRef, restore: &'a Restore) -> Self {
        let current = Backup::NotStored(restore.current.clone()).summary_or_nothing().cloned();
        Self { ctx, state, journal: state.journal(ctx), restore, snapshot: &restore.snapshot, current }
    }

    /// For before the question.
    pub fn warning(&self) -> Option<Notice> {
        let undone = self.journal.undone_by_restore(self.snapshot, self.current.as_ref()?)?;
        let warning =
            Notice::warning("the state was changed elsewhere after this snapshot, and the restore undoes that");
        Some(
            warning
                .with_evidence(run::first_few(undone.into_iter(), None))
                .with_remedy("Find out who made those changes before you go on."),
        )
    }

    /// Carries out the restore as a run on record. `undo` is the snapshot of the state that it replaces.
    pub fn carry_out(&self, undo: Option<&SnapshotId>, notices: &mut Notices) -> Result<Backup> {
        let Self { ctx, state, journal, .. } = self;
        let mut start = RunEntry::new(Run {
            command: self.restore.command().to_owned(),
            binary: "tfshim".to_owned(),
            lineage: self.snapshot.lineage.clone(),
            changed_elsewhere: self.current.as_ref().and_then(|current| journal.changed_elsewhere(current)),
            before: undo.cloned(),
            writes_state: true,
            ..run::starting_now(ctx, state)
        });
        run::learn_from_git(
            &mut start.run,
            &StatusCheck::start(&ctx.env, ctx.project_dir()),
            Duration::from_millis(200),
        );
        start.note(Note::Left(None));
        let lease = ctx.ledger.begin(&mut start);

        // A state that was empty or torn is nothing to go back to, so `previous` then keeps its meaning.
        let previous = undo.cloned().or_else(|| journal.last_write()?.previous);
        let restored = self.restore.carry_out(notices);
        let exit_code = Some(u8::from(restored.is_err()));
        let mut end = RunEntry::new(Run { finished: Some(Timestamp::now()), exit_code, is_clean: true, ..start.run });
        if let Ok((restored, blank)) = &restored {
            let previous = blank.clone().or(previous);
            end.run.before = blank.clone().or(end.run.before);
            end.run.lineage = restored.summary().unwrap_or(self.snapshot).lineage.clone();
            end.run.after = restored.id().cloned();
            end.note(Note::Left(restored.summary().map(LeftState::of)));
            end.note(Note::Wrote(StateWrite { previous, result: restored.id().cloned() }));
            if !self.snapshot.is_encrypted {
                end.run.changes = effects::between(self.current.as_ref().unwrap_or(&Summary::default()), self.snapshot);
            }
        }
        if let Some(lease) = lease {
            ctx.ledger.end(&end, &lease);
        }
        Ok(restored?.0)
    }

    /// `written` is snapshot `id` with its new serial.
    pub fn update_records(&self, id: &SnapshotId, written: &Summary, notices: &mut Notices) {
        let records = Records::of(self.ctx, self.state);
        let undoes_adoption =
            self.journal.runs().iter().any(|run| run.command == ADOPT_COMMAND && run.before.as_ref() == Some(id));
        let follows_failure = undoes_adoption || !records.is_empty() || Crashes::of(self.ctx, self.state).any();
        let is_later =
            |current: &&Summary| current.lineage == self.snapshot.lineage && current.serial > self.snapshot.serial;
        let updated = match self.current.as_ref().filter(is_later) {
            Some(current) if follows_failure => records.note_restore(current, written),
            _ => records.note_write(written),
        };
        notices.tolerate("the record for `tfshim recover` was not updated", updated);
        let unsaved = recorder::unsaved(self.ctx, self.state);
        if !unsaved.is_empty() {
            let warning = Notice::warning(format_args!(
                "the restored state lacks part of what was applied ({})",
                unsaved.counts()
            ));
            notices.push(warning.with_remedy(format_args!(
                "Before you apply again, run: {}",
                self.state.tfshim(self.ctx, ADOPT_COMMAND)
            )));
        }
    }
}
