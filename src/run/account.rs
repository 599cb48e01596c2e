//! Keeps a run in the ledger, from before it starts until its end.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{Authors, Background, End, Ending, Facts, Notice, Stage, Transcript, Wrote, effects, var_files};
use crate::context::Context;
use crate::fs;
use crate::git::{Checkout, StatusCheck};
use crate::ledger::{Elsewhere, Hold, Lease, LeftState, Milestone, Note, Run, RunEntry};
use crate::process::identity::{self, Machine, ProcessId};
use crate::process::{Exit, shell_code};
use crate::project::StateRef;
use crate::terraform::output::Event;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// How long a run that has ended still waits for `git status`.
const GIT_PATIENCE: Duration = Duration::from_millis(200);

pub struct Account<'a> {
    facts: &'a Facts<'a>,
    run: Run,
    /// `None` until the run has started, and where nothing can be written.
    lease: Option<Arc<Lease>>,
    /// Gives back the run as it has kept it, and git's answer if that is still to come.
    heartbeat: Option<Background<(Run, StatusCheck)>>,
    git: Option<StatusCheck>,
}

impl<'a> Account<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let Facts { ctx, call, binary, state, .. } = facts;
        let read_lineage = facts.before.summary().map(|before| before.lineage.clone());
        let run = Run {
            id: facts.id.clone(),
            command: call.name().to_owned(),
            lineage: read_lineage.or_else(|| facts.journal().last_own_lineage()).unwrap_or_default(),
            binary: binary.flavor.command().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
            // A saved plan has its values in it.
            var_files: if facts.saved_plan.is_some() { Vec::new() } else { var_files::read_by(ctx, call) },
            given_var_files: facts.given_var_files.clone(),
            given_variables: var_files::given_variables(facts),
            before: facts.before.id().cloned(),
            found_state: facts.before.summary().is_some(),
            writes_state: facts.writes_state(),
            takes_lock: call.takes_lock(),
            locks_at_once: call.takes_lock() && !call.waits_for_lock(),
            ..starting_now(ctx, state)
        };
        Self { facts, run, lease: None, heartbeat: None, git: None }
    }

    pub fn follow(&mut self, stage: Stage) {
        match stage {
            Stage::Starting => self.begin(),
            Stage::Running { pid } => {
                self.run.terraform = ProcessId::of(pid);
                self.start_heartbeat();
            }
            Stage::Exited(exit) => self.note_exit(exit),
            Stage::CouldNotStart => self.close(&RunEntry::new(self.refused())),
        }
    }

    pub fn observe(&self, event: &Event, transcript: &Transcript) {
        // The state is about to change, so the note on how it was left must go. `begin` removes it only if the state
        // could be read, and a run that this one has waited for writes it anew.
        if transcript.is_first_step(event) && self.facts.state_at_start().is_none() {
            self.facts.journal().note(Note::Left(None));
        }
    }

    /// What the ledger is to say of the run's end. The observers add to it, and `close` writes it.
    pub fn entry(&mut self, ending: &Ending) -> RunEntry {
        if let Some(git) = &self.git {
            learn_from_git(&mut self.run, git, GIT_PATIENCE);
        }
        // An `init` can end without Terraform, as when a module cannot be fetched.
        if self.run.finished.is_none() {
            self.note_exit(ending.exit);
        }
        // `begin` got no lease, as on a nearly full disk, or was never called.
        if self.lease.is_none() {
            self.open(RunEntry::new(self.run.clone()));
        }
        let (facts, outcome, mut run) = (self.facts, ending.outcome, self.run.clone());
        run.before = ending.before.id().or(facts.before.id()).cloned();
        run.after = ending.after.id().cloned();
        run.is_clean = !ending.is_unclean;
        if let Some(after) = ending.after.summary().filter(|after| !after.lineage.is_empty()) {
            run.lineage.clone_from(&after.lineage);
        }
        let states = ending.summaries().filter(|_| outcome.end != End::LockedOut);
        run.changes = match (outcome.authors, states) {
            (Authors::Several, _) => effects::changes(ending.transcript, None),
            (Authors::ThisRunAfterAWait, Some((before, after))) => {
                let found = effects::state_found(ending.transcript, before, after);
                run.changed_elsewhere = Elsewhere::with_wait(run.changed_elsewhere.take(), before, &found);
                effects::changes(ending.transcript, Some((&found, after)))
            }
            _ => effects::changes(ending.transcript, states),
        };

        let mut entry = RunEntry::new(run);
        let was_out_of_reach = facts.before.reading().is_none() && !outcome.may_have_changed_resources();
        if facts.writes_state() && outcome.had_the_last_word() && !was_out_of_reach {
            let left = if outcome.wrote == Wrote::Nothing { &facts.before } else { ending.after };
            entry.note(Note::Left(left.summary_or_nothing().map(LeftState::of)));
        }
        entry
    }

    /// For a saved plan that the guard has refused, so that Terraform never starts.
    pub fn note_refusal(&mut self) {
        self.open(RunEntry::new(Run { hold: Some(Hold::Stopped), writes_state: false, ..self.refused() }));
        self.close(&RunEntry::new(self.run.clone()));
    }

    fn refused(&self) -> Run {
        Run { finished: Some(Timestamp::now()), exit_code: Some(1), is_clean: true, ..self.run.clone() }
    }

    pub fn close(&self, entry: &RunEntry) {
        if let Some(lease) = &self.lease {
            self.facts.ctx.ledger.end(entry, lease);
        }
    }

    /// Notes what others have changed, and that this run may now change it too.
    fn begin(&mut self) {
        let (facts, journal) = (self.facts, self.facts.journal());
        journal.catch_up();
        // A lock from the time of the hooks is not this run's.
        self.run.started = Timestamp::now();
        let found = facts.state_at_start().and_then(|before| before.summary_or_nothing());
        self.run.changed_elsewhere = found.and_then(|found| journal.changed_elsewhere(found));
        let mut entry = RunEntry::new(self.run.clone());
        // Where the state could not be read, Terraform is likely to fail too, and then the record still holds.
        for (state, _) in facts.states().filter(|(_, before)| before.reading().is_some()) {
            entry.note_on(&state.id, Note::Left(None));
        }
        self.open(entry);
    }

    fn open(&mut self, mut entry: RunEntry) {
        entry.note(Note::Reached(Milestone::Ran));
        self.lease = self.facts.ctx.ledger.begin(&mut entry).map(Arc::new);
        self.run = entry.run;
    }

    fn start_heartbeat(&mut self) {
        let (ctx, Some(lease)) = (self.facts.ctx, self.lease.clone()) else { return };
        lease.keep_copy(&self.run);
        let (mut run, git) = (self.run.clone(), StatusCheck::start(&ctx.env, ctx.project_dir()));
        self.heartbeat = Background::start(move |pace| {
            while pace.goes_on_after(HEARTBEAT) {
                // Written now for the sake of a run that is killed.
                if learn_from_git(&mut run, &git, Duration::ZERO) {
                    lease.keep_copy(&run);
                }
                lease.heartbeat();
            }
            (run, git)
        });
    }

    /// Recorded at once, since an interrupt may keep the rest from being done.
    fn note_exit(&mut self, exit: &Exit) {
        if let Some((run, git)) = self.heartbeat.take().and_then(Background::finish) {
            (self.run, self.git) = (run, Some(git));
        }
        self.run.finished = Some(Timestamp::now());
        self.run.exit_code = Some(shell_code(exit.status));
        self.run.is_clean = self.facts.outcome(exit, &Transcript::default()).end != End::Killed;
        if let Some(lease) = &self.lease {
            lease.keep_copy(&self.run);
        }
    }
}

/// A run that starts now on this state, with who makes it and from where.
pub fn starting_now(ctx: &Context, state: &StateRef) -> Run {
    let checkout = Checkout::containing(ctx.project_dir());
    Run {
        id: Run::new_id(),
        state_id: state.id.clone(),
        started: Timestamp::now(),
        dir: ctx.dir.to_string_lossy().into_owned(),
        project: fs::resolve(ctx.project_dir()).to_string_lossy().into_owned(),
        state: state.label.clone(),
        state_file: state.path().map(|path| var_files::name_in_project(ctx, path)),
        workspace: state.workspace.clone(),
        who: identity::who(&ctx.env),
        git_commit: checkout.as_ref().and_then(Checkout::commit),
        git_branch: checkout.as_ref().and_then(Checkout::branch),
        machine: Some(Machine::this()),
        shim: ProcessId::of(std::process::id()),
        ..Run::default()
    }
}

/// Takes in what git has said, if it says it within `patience`.
pub fn learn_from_git(run: &mut Run, git: &StatusCheck, patience: Duration) -> bool {
    let Some(status) = git.answer(patience) else { return false };
    // In a repository that has no commit yet, there is nothing for the files to differ from.
    run.git_dirty = status.commit.is_some().then_some(status.is_dirty);
    (run.git_commit, run.git_branch) = (status.commit, status.branch);
    true
}

impl Notice {
    /// The one line about a ledger that could not be used, if there is one to give.
    pub fn of_ledger(ctx: &Context) -> Option<Self> {
        Some(Self::failed("the ledger of runs is incomplete", &ctx.ledger.take_problem()?))
    }
}
