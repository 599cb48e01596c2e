//! Keeps a run on record from before it starts until its end.

use std::time::Duration;

use jiff::Timestamp;

use super::journal::{DirtyCheck, Journal, Run, Tally};
use super::{Background, Ending, Facts, Notices, Observer, Stage};
use crate::fs;
use crate::process::identity::ProcessId;
use crate::process::shell_code;
use crate::terraform::Subcommand;
use crate::terraform::output::Event;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// How long a run waits, before it starts and after it ends, to learn whether the tree is dirty.
const DIRTY_PATIENCE: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(200)];
const NOT_RECORDED: &str = "this run is not in the journal";

pub struct Journaling<'a> {
    facts: &'a Facts<'a>,
    run: Run,
    heartbeat: Option<Background<()>>,
    tally: Tally,
    dirty: Option<DirtyCheck>,
    has_begun: bool,
}

impl<'a> Journaling<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let Facts { ctx, call, binary, state, .. } = facts;
        let run = Run {
            id: facts.id.clone(),
            command: call.name().to_owned(),
            binary: binary.flavor.command().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
            var_files: var_files(facts),
            before: facts.before.id().cloned(),
            found_state: facts.before.summary().is_some(),
            writes_state: facts.writes_state(),
            takes_lock: call.takes_lock(),
            locks_at_once: call.takes_lock() && !call.waits_for_lock(),
            ..Run::on(ctx, state)
        };
        Self { facts, run, heartbeat: None, tally: Tally::default(), dirty: None, has_begun: false }
    }

    /// Notes what others have changed, and then that this run may change it too.
    fn take_over_states(&mut self) -> anyhow::Result<()> {
        let facts = self.facts;
        if let Some(before) = facts.before.summary_or_nothing().filter(|_| !facts.is_shared) {
            self.run.changed_elsewhere = facts.journal().changed_elsewhere(before);
        }
        facts.states().try_for_each(|(state, _)| Journal::of(&facts.ctx.paths, &state.key).note_state(None))
    }

    fn learn_if_dirty(&mut self, patience: Duration) {
        self.run.git_dirty = self.run.git_dirty.or_else(|| self.dirty.as_ref()?.answer(patience));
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
                let dirty = self.dirty.insert(DirtyCheck::start(self.facts.ctx.project_dir()));
                self.run.git_dirty = dirty.answer(DIRTY_PATIENCE[0]);
                if self.facts.writes_state() {
                    notices.tolerate(NOT_RECORDED, self.take_over_states());
                }
                journal.open(&self.run).and_then(|()| journal.note_binary(&self.run.binary))
            }
            Stage::Running { pid } => {
                self.learn_if_dirty(Duration::ZERO);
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

    fn observe(&mut self, event: &Event, notices: &mut Notices) {
        self.tally.observe(event);
        // The run that this one waited for has noted the state again.
        if self.facts.is_shared && matches!(event, Event::Began(_)) && !std::mem::replace(&mut self.has_begun, true) {
            notices.tolerate(NOT_RECORDED, self.facts.journal().note_state(None));
        }
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        self.learn_if_dirty(DIRTY_PATIENCE[1]);
        let (facts, run, journal) = (self.facts, &mut self.run, self.facts.journal());
        run.before = ending.before.id().or(facts.before.id()).cloned();
        run.after = ending.after.id().cloned();
        run.is_clean = !ending.is_unclean(facts);
        // Beside another run, the two states differ by that one's work too.
        let has_events = facts.call.applies() && ending.outcome.is_watched;
        let are_changes_ours = !facts.is_shared || (ending.succeeded(facts) && !has_events);
        let was_locked_out = ending.progress.lock_error.is_some();
        run.changes = self.tally.changes(ending.summaries().filter(|_| are_changes_ours && !was_locked_out));
        notices.tolerate(NOT_RECORDED, if run.is_clean { journal.close(run) } else { journal.open(run) });

        let has_written_nothing = ending.progress.stopped_before_applying(ending.outcome.interrupts > 0);
        let left = if has_written_nothing { &facts.before } else { ending.after };
        if facts.writes_state() && (!facts.is_shared || ending.succeeded(facts)) {
            notices.tolerate(NOT_RECORDED, journal.note_state(left.summary_or_nothing()));
        }
    }
}

/// Those that Terraform finds by itself, and then those that are named.
fn var_files(facts: &Facts) -> Vec<String> {
    let Facts { ctx, call, saved_plan, .. } = facts;
    let evaluates =
        call.applies() || matches!(call.command, Subcommand::Plan | Subcommand::Refresh | Subcommand::Import);
    // A saved plan has its values in it.
    if !evaluates || saved_plan.is_some() {
        return Vec::new();
    }
    let files = fs::list(&ctx.dir);
    let names = || files.iter().map(|path| fs::file_name(path));
    let default = names().filter(|name| ["terraform.tfvars", "terraform.tfvars.json"].contains(name));
    let automatic = names().filter(|name| name.ends_with(".auto.tfvars") || name.ends_with(".auto.tfvars.json"));
    // What names no file may be a variable and its value, given to the wrong option.
    let named = call.values("var-file").filter(|name| ctx.dir.join(name).exists());
    default.chain(automatic).map(str::to_owned).chain(named.map(|name| name.to_string_lossy().into_owned())).collect()
}
