//! Keeps a run on record from before it starts until its end.

use std::time::Duration;

use jiff::Timestamp;

use super::journal::{self, Run};
use super::{Background, Ending, Facts, Notices, Observer, Stage};
use crate::process::identity::{self, ProcessId};
use crate::process::shell_code;

const HEARTBEAT: Duration = Duration::from_millis(100);
const NOT_RECORDED: &str = "this run is not in the journal";

pub struct Journaling<'a> {
    facts: &'a Facts<'a>,
    run: Run,
    heartbeat: Option<Background<()>>,
}

impl<'a> Journaling<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let Facts { ctx, call, binary, state, .. } = facts;
        let run = Run {
            id: facts.id.clone(),
            command: call.name().to_owned(),
            dir: ctx.dir.to_string_lossy().into_owned(),
            state: state.label.clone(),
            workspace: state.workspace.clone(),
            binary: binary.flavor.command().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
            git_commit: journal::git_commit(&ctx.dir),
            before: facts.before.id().cloned(),
            found_state: facts.before.summary().is_some(),
            writes_state: facts.writes_state(),
            takes_lock: call.takes_lock(),
            locks_at_once: call.takes_lock() && !call.waits_for_lock(),
            who: identity::who(&ctx.env),
            ..Run::starting_now()
        };
        Self { facts, run, heartbeat: None }
    }

    fn start_heartbeat(&mut self) {
        let (journal, run) = (self.facts.journal(), self.run.clone());
        self.heartbeat = Background::start(move |pace| {
            while pace.goes_on_after(HEARTBEAT) {
                journal.heartbeat(&run);
            }
        });
    }
}

impl Observer for Journaling<'_> {
    fn check(&mut self, notices: &mut Notices) -> anyhow::Result<()> {
        notices.tolerate("part of the journal is lost", self.facts.journal().tidy());
        Ok(())
    }

    fn follow(&mut self, stage: Stage, notices: &mut Notices) {
        let journal = self.facts.journal();
        let recorded = match stage {
            Stage::Starting => {
                // A lock from the time of the hooks is not this run's.
                self.run.started = Timestamp::now();
                journal.open(&self.run).and_then(|()| journal.note_binary(&self.run.binary))
            }
            Stage::Running { pid } => {
                self.run.terraform = ProcessId::of(pid);
                self.start_heartbeat();
                journal.open(&self.run)
            }
            Stage::Exited(outcome) => {
                self.heartbeat.take().and_then(Background::finish);
                self.run.finished = Some(Timestamp::now());
                self.run.exit_code = Some(shell_code(outcome.status));
                self.run.is_clean = self.facts.ended_by_itself(outcome);
                journal.open(&self.run)
            }
            Stage::CouldNotStart => journal.close(&self.run),
        };
        notices.tolerate(NOT_RECORDED, recorded);
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        let (facts, run) = (self.facts, &mut self.run);
        run.before = ending.before.id().or(facts.before.id()).cloned();
        run.after = ending.after.id().cloned();
        let are_changes_ours = !facts.is_shared || ending.succeeded(facts);
        if are_changes_ours && let Some((before, after)) = ending.summaries(facts) {
            (run.added, run.removed) = (after.missing_from(before).collect(), before.missing_from(after).collect());
        }
        run.is_clean = !ending.is_unclean(facts);
        let recorded = if run.is_clean { facts.journal().close(run) } else { facts.journal().open(run) };
        notices.tolerate(NOT_RECORDED, recorded);
    }
}
