//! One run. It holds no ID, no value of a variable or attribute, and of the arguments only the names of variable files.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::git::{Checkout, StatusCheck};
use super::{Changes, Elsewhere};
use crate::context::Context;
use crate::process::identity::{self, Machine, ProcessId};
use crate::project::StateRef;
use crate::run::SnapshotId;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: String,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub command: String,
    pub dir: String,
    pub state: String,
    pub workspace: String,
    /// `terraform` or `tofu`.
    pub binary: String,
    pub version: Option<String>,
    pub providers: BTreeMap<String, String>,
    pub git_commit: Option<String>,
    pub git_branch: Option<String>,
    pub git_dirty: Option<bool>,
    /// In the order in which Terraform reads them.
    pub var_files: Vec<String>,
    /// As a shell reports it.
    pub exit_code: Option<u8>,
    #[serde(flatten)]
    pub changes: Changes,
    /// What it found changed since the last run here.
    pub changed_elsewhere: Option<Elsewhere>,
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
    /// There was a whole state at its start, with a snapshot or without.
    pub found_state: bool,
    pub writes_state: bool,
    pub takes_lock: bool,
    /// Terraform ended by itself, and so saved and unlocked.
    pub is_clean: bool,
    /// It would have failed at once on someone else's lock, so a lock from its lifetime is its own.
    pub locks_at_once: bool,
    /// `user@host`
    pub who: String,
    pub machine: Option<Machine>,
    pub shim: Option<ProcessId>,
    pub terraform: Option<ProcessId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// The shim's pid if it is alive, because it keeps count of the interrupts.
    Running {
        pid: u32,
    },
    Gone,
    Rebooted,
    /// It ran on another machine or in another container that shares this journal.
    OutOfSight,
}

impl Run {
    pub fn new_id() -> String {
        format!("{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%6f"), std::process::id())
    }

    pub fn starting_now() -> Self {
        Self {
            id: Self::new_id(),
            started: Timestamp::now(),
            machine: Some(Machine::this()),
            shim: ProcessId::of(std::process::id()),
            ..Self::default()
        }
    }

    /// A run that starts now on this state, with who makes it and from where.
    pub fn on(ctx: &Context, state: &StateRef) -> Self {
        let checkout = Checkout::containing(ctx.project_dir());
        Self {
            dir: ctx.dir.to_string_lossy().into_owned(),
            state: state.label.clone(),
            workspace: state.workspace.clone(),
            who: identity::who(&ctx.env),
            git_commit: checkout.as_ref().and_then(Checkout::commit),
            git_branch: checkout.as_ref().and_then(Checkout::branch),
            ..Self::starting_now()
        }
    }

    /// Takes in what git has said, if it says it within `patience`.
    pub fn learn_from(&mut self, git: &StatusCheck, patience: Duration) -> bool {
        let Some(status) = git.answer(patience) else { return false };
        (self.git_commit, self.git_branch, self.git_dirty) = (status.commit, status.branch, Some(status.is_dirty));
        true
    }

    pub fn liveness(&self) -> Liveness {
        let here = Machine::this();
        match &self.machine {
            Some(machine) if machine.shares_pids_with(&here) && self.shim.is_some() => {
                // After its end a run holds nothing, although its shim is still reporting.
                let shim = if self.finished.is_none() { self.shim } else { None };
                let running = [shim, self.terraform].into_iter().flatten().find(|process| process.is_running());
                running.map_or(Liveness::Gone, |process| Liveness::Running { pid: process.pid })
            }
            Some(machine) if machine.is_same_computer(&here) && machine.boot != here.boot => Liveness::Rebooted,
            _ => Liveness::OutOfSight,
        }
    }
}

impl Liveness {
    pub fn is_dead(self) -> bool {
        matches!(self, Self::Gone | Self::Rebooted)
    }
}
