//! Checkpoints a local state while an apply rewrites it.

use crate::backup::{StateBackup, checkpoint};
use crate::ledger::{RunEntry, SnapshotId};
use crate::run::{Background, Ending, Facts, Notices, Observer, Stage, Transcript};
use crate::terraform::output::Event;

pub struct Checkpoints<'a> {
    facts: &'a Facts<'a>,
    follower: Option<Background<(Option<SnapshotId>, Notices)>>,
    /// The last checkpoint, which has replaced all the others.
    kept: Option<SnapshotId>,
    /// Set while Terraform may be waiting for the lock. Until its first step, any change to the file is another run's.
    waits: bool,
}

impl<'a> Checkpoints<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self { facts, follower: None, kept: None, waits: false }
    }

    /// False if the output is not read, because then no event would show that the wait is over.
    fn may_wait_for_lock(&self) -> bool {
        let Facts { ctx, call, .. } = self.facts;
        self.facts.may_wait() && ctx.config.output.watch && !call.is_on("concise")
    }

    fn start(&self) -> Option<Background<(Option<SnapshotId>, Notices)>> {
        let Facts { ctx, call, binary, state, before, .. } = self.facts;
        if !call.applies() || !ctx.config.backups.enabled || state.path().is_none() {
            return None;
        }
        if StateBackup::of_run(self.facts, state).why_no_copy().is_some() {
            return None;
        }
        let before = before.reading()?.sha256.clone();
        let (path, command) = (state.path()?.to_owned(), call.name().to_owned());
        let (ctx, binary, state) = ((*ctx).clone(), (*binary).clone(), state.clone());
        Background::start(move |pace| {
            let backup = StateBackup { ctx: &ctx, binary: &binary, state: &state, command: &command };
            let mut notices = Notices::default();
            (checkpoint::follow(&backup, &path, &before, pace, &mut notices), notices)
        })
    }
}

impl Observer for Checkpoints<'_> {
    fn follow(&mut self, stage: Stage, notices: &mut Notices) {
        match stage {
            Stage::Running { .. } => {
                self.waits = self.may_wait_for_lock();
                if !self.waits {
                    self.follower = self.start();
                }
            }
            Stage::Exited(_) => {
                self.waits = false;
                if let Some((kept, said)) = self.follower.take().and_then(Background::finish) {
                    self.kept = kept;
                    notices.extend(said);
                }
            }
            Stage::Starting | Stage::CouldNotStart => {}
        }
    }

    fn observe(&mut self, event: &Event, transcript: &Transcript, _: &mut Notices) {
        if transcript.is_first_step(event) && std::mem::take(&mut self.waits) {
            self.follower = self.start();
        }
    }

    fn verdict(&mut self, ending: &Ending, _: &mut RunEntry, notices: &mut Notices) {
        if let (Some(kept), Some(after)) = (&self.kept, ending.after.id())
            && kept != after
        {
            let backup = StateBackup::of_run(self.facts, &self.facts.state);
            notices.tolerate("the history was not tidied", checkpoint::discard(&backup, kept));
        }
    }
}
