//! What is known about a run before it starts, and after it has ended.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::journal::Journal;
use super::{Backup, Progress};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::process::Outcome;
use crate::project::StateRef;
use crate::terraform::args::Kind;
use crate::terraform::output::is_panic;
use crate::terraform::plan::Plan;
use crate::terraform::state::{Content, Summary};
use crate::terraform::{Call, Subcommand};

pub struct Facts<'a> {
    pub ctx: &'a Context,
    pub call: &'a Call,
    pub binary: &'a Binary,
    /// The run's name in the journal.
    pub id: String,
    /// The state that Terraform locks.
    pub state: StateRef,
    pub before: Backup,
    /// The further states that a migration or `state mv -state-out` may write.
    pub others: Vec<(StateRef, Backup)>,
    /// The plan file that this run applies.
    pub saved_plan: Option<SavedPlan>,
    /// From the lock file, by provider.
    pub provider_versions: BTreeMap<String, String>,
    /// Another run was at work on the state, so what changes in it need not be this run's doing.
    pub is_shared: bool,
}

pub struct SavedPlan {
    pub path: PathBuf,
    pub sha256: Option<String>,
    /// `None` if it cannot be read, or if the guard is off.
    pub plan: Option<Plan>,
}

pub struct Ending<'a> {
    pub outcome: &'a Outcome,
    pub progress: &'a Progress,
    /// The locked state as Terraform found it: `Facts::before`, unless the run waited for another.
    pub before: &'a Backup,
    /// Of the state that Terraform locked.
    pub after: &'a Backup,
}

impl Facts<'_> {
    pub fn journal(&self) -> Journal {
        Journal::of(&self.ctx.paths, &self.state.key)
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.saved_plan.as_ref()?.plan.as_ref()
    }

    /// Every state that the run may write, the locked one first.
    pub fn states(&self) -> impl Iterator<Item = (&StateRef, &Backup)> {
        std::iter::once((&self.state, &self.before)).chain(self.others.iter().map(|(state, before)| (state, before)))
    }

    pub fn writes_state(&self) -> bool {
        self.call.kind() != Kind::Plan
    }

    /// The workspace commands and `init` may succeed without locking or writing anything.
    pub fn surely_uses_state(&self) -> bool {
        self.call.command != Subcommand::Init && !self.call.command.is_about_a_workspace()
    }

    pub fn is_guarded(&self) -> bool {
        self.ctx.config.guard.mode != GuardMode::Off
    }

    /// Whether Terraform had the chance to save and unlock.
    pub fn ended_by_itself(&self, Outcome { status, interrupts, .. }: &Outcome) -> bool {
        self.call.succeeded(*status) || (status.code().is_some() && *interrupts < 2 && !is_panic(*status))
    }
}

impl Ending<'_> {
    pub fn succeeded(&self, facts: &Facts) -> bool {
        facts.call.succeeded(self.outcome.status)
    }

    /// Whether the state is empty or torn now.
    pub fn is_state_damaged(&self, facts: &Facts) -> bool {
        match (self.after.content(), facts.state.path()) {
            (Some(content), _) => content.is_damaged(),
            (None, Some(path)) => Content::of_file(path).is_ok_and(|content| content.is_damaged()),
            (None, None) => false,
        }
    }

    /// Whether the run may have left a lock behind, or a state that lacks something.
    pub fn is_unclean(&self, facts: &Facts) -> bool {
        let had_a_state = facts.before.summary().is_some() || self.progress.has_finished_a_step;
        let has_broken_it = !self.succeeded(facts) && !facts.is_shared && had_a_state && self.is_state_damaged(facts);
        !facts.ended_by_itself(self.outcome) || has_broken_it
    }

    /// The resources before and after, where both are known. No state counts as none.
    pub fn summaries(&self) -> Option<(&Summary, &Summary)> {
        static NOTHING: std::sync::LazyLock<Summary> = std::sync::LazyLock::new(Summary::default);
        let before = self.before.content()?.summary().unwrap_or(&NOTHING);
        let after = match self.after.content()? {
            Content::Absent => &NOTHING,
            content => content.summary()?,
        };
        (!before.is_encrypted && !after.is_encrypted).then_some((before, after))
    }
}
