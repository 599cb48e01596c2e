//! The steps around a command that touches a state.

mod after;
mod before;

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::backup::errored::Errored;
use crate::backup::{Crashes, StateBackup, checkpoint};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::guard::versions::Versions;
use crate::lock::Lock;
use crate::process::identity::{self, ProcessId};
use crate::process::{self, Event, Outcome, Protection};
use crate::project::StateRef;
use crate::run::journal::{self, Journal, Run};
use crate::run::{Backup, Notices, SnapshotId};
use crate::terraform::Call;
use crate::terraform::args::Kind;
use crate::terraform::output::is_panic;
use crate::terraform::plan::Plan;
use crate::ui;

const HEARTBEAT: Duration = Duration::from_millis(100);

pub struct Watch<'a> {
    ctx: &'a Context,
    call: &'a Call,
    binary: &'a Binary,
    /// The one that Terraform locks comes first. Empty for a command that touches none.
    states: Vec<Watched>,
    versions: Versions,
    version_changes: Vec<String>,
    /// The saved plan that is being applied.
    plan: Option<Plan>,
    /// Another run was at work on the state, so what changes in it need not be this run's doing.
    is_shared: bool,
    /// What was there, and pointed out, before the run.
    errored: Option<Errored>,
    crash_log: Option<SystemTime>,
    run: Option<Run>,
    checkpoint: Option<SnapshotId>,
}

struct Watched {
    state: StateRef,
    before: Backup,
    modified: Option<SystemTime>,
}

impl Watched {
    fn was_whole(&self) -> bool {
        self.before.summary().is_some()
    }
}

impl<'a> Watch<'a> {
    /// The ID of the snapshot from before the run.
    pub fn backup_id(&self) -> Option<SnapshotId> {
        self.states.iter().find_map(|watched| watched.before.id().cloned())
    }

    pub fn has_steps_after(&self) -> bool {
        !self.states.is_empty() && self.call.kind() != Kind::Unknown
    }

    /// Runs the command, with the run on record and a local state checkpointed all the while.
    pub fn launch(&mut self, command: Command) -> Result<Outcome> {
        let Some(Watched { state, before, .. }) = self.states.first() else {
            return process::supervise(command, Protection::None, |_| ());
        };
        let journal = self.journal(state);
        let mut run = self.run.take().unwrap_or_else(|| self.new_run(state));
        ui::tolerate(
            "this run is not in the journal",
            journal.open(&run).and_then(|()| journal.note_binary(&run.binary)),
        );
        let protection = self.protection();
        let follows = self.call.applies() && self.ctx.config.backups.enabled;
        let followed = state.path().zip(before.reading().and(Some(before))).filter(|_| follows);
        let (keeper, beating) = (self.keeper(state), run.clone());

        let (outcome, checkpoint) = std::thread::scope(|scope| {
            let ((beat, beats), (following, stop)) = (mpsc::channel::<()>(), mpsc::channel::<()>());
            let journal = &journal;
            scope.spawn(move || {
                while beats.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    journal.heartbeat(&beating);
                }
            });
            let follower = followed.map(|(path, before)| {
                scope.spawn(move || Notices::printing(|n| checkpoint::follow(&keeper, path, before, &stop, n)))
            });
            let mut beat = Some(beat);
            let outcome = process::supervise(command, protection, |event| {
                match event {
                    Event::Started { pid } => run.terraform = ProcessId::of(pid),
                    Event::Ended(outcome) => {
                        drop(beat.take());
                        run.finished = Some(jiff::Timestamp::now());
                        run.exit_code = Some(process::shell_code(outcome.status));
                        run.is_clean = self.ended_by_itself(outcome);
                    }
                }
                ui::tolerate("this run is not in the journal", journal.open(&run));
            });
            drop(following);
            (outcome, follower.and_then(|follower| follower.join().ok().flatten()))
        });
        (self.run, self.checkpoint) = (Some(run), checkpoint);
        outcome
    }

    fn ended_by_itself(&self, Outcome { status, interrupts, .. }: &Outcome) -> bool {
        self.call.succeeded(*status) || (status.code().is_some() && *interrupts < 2 && !is_panic(*status))
    }

    fn protection(&self) -> Protection {
        if !self.writes() && !self.call.takes_lock() {
            return Protection::None;
        }
        // Before 1.1 the real work is in a child, and its parent passes on SIGTERM but swallows SIGINT.
        let has_child = self.binary.predates(self.ctx, 1, 1);
        Protection::CleanShutdown(if has_child { Signal::SIGTERM } else { Signal::SIGINT })
    }

    fn new_run(&self, state: &StateRef) -> Run {
        Run {
            command: self.call.name().to_owned(),
            dir: self.ctx.dir.to_string_lossy().into_owned(),
            state: state.label.clone(),
            workspace: state.workspace.clone(),
            binary: self.binary.flavor.command().to_owned(),
            version: self.versions.version.clone(),
            providers: self.versions.providers.clone(),
            git_commit: journal::git_commit(&self.ctx.dir),
            before: self.states.first().and_then(|watched| watched.before.id().cloned()),
            found_state: self.states.first().is_some_and(Watched::was_whole),
            writes_state: self.writes(),
            takes_lock: self.call.takes_lock(),
            locks_at_once: self.call.takes_lock() && !self.call.waits_for_lock(),
            who: identity::who(&self.ctx.env),
            ..Run::starting_now()
        }
    }

    fn writes(&self) -> bool {
        self.call.kind() != Kind::Plan
    }

    /// The workspace commands and `init` may succeed without locking or writing anything.
    fn surely_uses_state(&self) -> bool {
        self.call.kind() != Kind::Init && !self.call.command.is_about_a_workspace()
    }

    fn guards(&self) -> bool {
        self.ctx.config.guard.mode != GuardMode::Off
    }

    fn keeper<'b>(&self, state: &'b StateRef) -> StateBackup<'b>
    where
        'a: 'b,
    {
        StateBackup { ctx: self.ctx, binary: self.binary, state, command: self.call.name() }
    }

    fn lock<'b>(&'b self, state: &'b StateRef) -> Lock<'b> {
        Lock { ctx: self.ctx, binary: self.binary, state }
    }

    fn crashes<'b>(&'b self, state: &'b StateRef) -> Crashes<'b> {
        Crashes::of(self.ctx, state)
    }

    fn journal(&self, state: &StateRef) -> Journal {
        Journal::of(&self.ctx.paths, &state.key)
    }
}

fn modified(state: &StateRef) -> Option<SystemTime> {
    let file = state.path()?.metadata().ok().filter(|file| file.len() > 0)?;
    file.modified().ok()
}
