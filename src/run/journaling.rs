//! Keeps a run on record from before it starts until its end.

use std::time::Duration;

use jiff::Timestamp;

use super::journal::{Elsewhere, Journal, Run, StatusCheck, Tally};
use super::{Background, Ending, Facts, Notices, Observer, Stage};
use crate::fs;
use crate::process::identity::ProcessId;
use crate::process::shell_code;
use crate::terraform::Subcommand;
use crate::terraform::output::Event;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// How long a run that has ended still waits for `git status`.
const GIT_PATIENCE: Duration = Duration::from_millis(200);
const NOT_RECORDED: &str = "this run is not in the journal";

pub struct Journaling<'a> {
    facts: &'a Facts<'a>,
    run: Run,
    /// Gives back the run as it has kept it, and git's answer if that is still to come.
    heartbeat: Option<Background<(Run, StatusCheck)>>,
    tally: Tally,
    git: Option<StatusCheck>,
    has_planned: bool,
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
        Self { facts, run, heartbeat: None, tally: Tally::default(), git: None, has_planned: false, has_begun: false }
    }

    /// Notes what others have changed, and then that this run may change it too.
    fn take_over_states(&mut self) -> anyhow::Result<()> {
        let facts = self.facts;
        if !facts.is_shared
            && let Some(before) = facts.before.summary_or_nothing()
        {
            self.run.changed_elsewhere = facts.journal().changed_elsewhere(before);
        }
        // Where the state could not be read, Terraform is likely to fail too, and then the record still holds.
        let mut reached = facts.states().filter(|(_, before)| before.reading().is_some());
        reached.try_for_each(|(state, _)| Journal::of(&facts.ctx.paths, &state.key).note_state(None))
    }

    fn start_heartbeat(&mut self) {
        let (journal, mut run, git) = (self.facts.journal(), self.run.clone(), StatusCheck::start(self.facts.ctx));
        self.heartbeat = Background::start(move |pace| {
            while pace.goes_on_after(HEARTBEAT) {
                if run.learn_from(&git, Duration::ZERO) {
                    // Written now for the sake of a run that is killed. The write at the end reports a failure.
                    let _ = journal.open(&run);
                }
                journal.heartbeat(&run);
            }
            (run, git)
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
                if self.facts.writes_state() {
                    notices.tolerate(NOT_RECORDED, self.take_over_states());
                }
                journal.open(&self.run).and_then(|()| journal.note_binary(&self.run.binary))
            }
            Stage::Running { pid } => {
                self.run.terraform = ProcessId::of(pid);
                let opened = journal.open(&self.run);
                self.start_heartbeat();
                opened
            }
            Stage::Exited(outcome) => {
                if let Some((run, git)) = self.heartbeat.take().and_then(Background::finish) {
                    (self.run, self.git) = (run, Some(git));
                }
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
        self.has_planned |= matches!(event, Event::PlanEnded(_));
        // The record has not been dropped yet, or the run that this one waited for has made it again.
        let is_on_record = self.facts.is_shared || self.facts.before.reading().is_none();
        if is_on_record && matches!(event, Event::Began(_)) && !std::mem::replace(&mut self.has_begun, true) {
            notices.tolerate(NOT_RECORDED, self.facts.journal().note_state(None));
        }
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        if let Some(git) = &self.git {
            self.run.learn_from(git, GIT_PATIENCE);
        }
        let (facts, run, journal) = (self.facts, &mut self.run, self.facts.journal());
        run.before = ending.before.id().or(facts.before.id()).cloned();
        run.after = ending.after.id().cloned();
        run.is_clean = !ending.is_unclean(facts);
        // Beside another run, the two states differ by that one's work too.
        let has_events = facts.call.applies() && ending.outcome.is_watched;
        let are_changes_ours = !facts.is_shared || (ending.succeeded(facts) && !has_events);
        let was_locked_out = ending.progress.lock_error.is_some();
        let states = if are_changes_ours && !was_locked_out { ending.summaries() } else { None };
        run.changes = match states {
            // The lock may have been held on another machine.
            Some((before, after)) if has_events && self.has_planned && facts.call.waits_for_lock() => {
                let found = self.tally.found(before, after);
                run.changed_elsewhere = Elsewhere::with_wait(run.changed_elsewhere.take(), before, &found);
                self.tally.changes(Some((&found, after)))
            }
            _ => self.tally.changes(states),
        };
        notices.tolerate(NOT_RECORDED, if run.is_clean { journal.close(run) } else { journal.open(run) });

        let has_written_nothing = ending.progress.stopped_before_applying(facts.call, ending.outcome);
        let left = if has_written_nothing { &facts.before } else { ending.after };
        let was_unreachable =
            facts.before.reading().is_none() && !ending.progress.has_begun && ending.outcome.is_watched;
        if facts.writes_state() && (ending.succeeded(facts) || !(facts.is_shared || was_unreachable)) {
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
