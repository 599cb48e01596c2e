//! What the journal and the recorder have to say about a restore, and what they keep of it.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::backup::Crashes;
use crate::backup::restore::Restore;
use crate::context::Context;
use crate::project::StateRef;
use crate::recorder::{self, Records};
use crate::run::journal::{Changes, Journal, Run, StatusCheck};
use crate::run::{Backup, Notice, Notices, SnapshotId};
use crate::terraform::state::Summary;

const NOT_RECORDED: &str = "the restore is not in the journal";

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
        Self { ctx, state, journal: Journal::of(&ctx.paths, &state.key), restore, snapshot: &restore.snapshot, current }
    }

    /// For before the question.
    pub fn warning(&self) -> Option<Notice> {
        self.journal.undone_by_restore(self.snapshot, self.current.as_ref()?)
    }

    /// Carries out the restore as a run on record. `undo` is the snapshot of the state that it replaces.
    pub fn carry_out(&self, undo: Option<&SnapshotId>, notices: &mut Notices) -> Result<Backup> {
        let journal = &self.journal;
        let mut run = Run {
            command: "backup restore".to_owned(),
            binary: "tfshim".to_owned(),
            changed_elsewhere: self.current.as_ref().and_then(|current| journal.changed_elsewhere(current)),
            before: undo.cloned(),
            writes_state: true,
            ..Run::on(self.ctx, self.state)
        };
        run.learn_from(&StatusCheck::start(self.ctx), Duration::from_millis(200));
        notices.tolerate(NOT_RECORDED, journal.open(&run).and_then(|()| journal.note_state(None)));
        let restored = self.restore.carry_out(notices);
        (run.finished, run.exit_code) = (Some(Timestamp::now()), Some(u8::from(restored.is_err())));
        if let Ok(restored) = &restored {
            run.after = restored.id().cloned();
            notices.tolerate(NOT_RECORDED, journal.note_state(restored.summary()));
            if !self.snapshot.is_encrypted {
                run.changes = Changes::between(self.current.as_ref().unwrap_or(&Summary::default()), self.snapshot);
                self.update_records(notices);
            }
        }
        notices.tolerate(NOT_RECORDED, journal.close(&run));
        restored
    }

    fn update_records(&self, notices: &mut Notices) {
        let records = Records::of(self.ctx, self.state);
        let follows_failure = !records.is_empty() || Crashes::of(self.ctx, self.state).any();
        let is_later =
            |current: &&Summary| current.lineage == self.snapshot.lineage && current.serial > self.snapshot.serial;
        let updated = match self.current.as_ref().filter(is_later) {
            Some(current) if follows_failure => records.note_restore(current, self.snapshot),
            _ => records.settle(Some(self.snapshot)),
        };
        notices.tolerate("the record for `tfshim recover` was not updated", updated);
        let unsaved = recorder::unsaved(self.ctx, self.state);
        if !unsaved.is_empty() {
            let warning = Notice::warning(format_args!(
                "the restored state lacks part of what was applied ({})",
                unsaved.counts()
            ));
            notices.push(
                warning.with_remedy(format_args!(
                    "Before you apply again, run: {}",
                    self.state.tfshim(self.ctx, "recover")
                )),
            );
        }
    }
}
