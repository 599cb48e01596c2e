//! What is known about a run before it starts, and after it has ended.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Backup, End, Outcome, Transcript};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::Journal;
use crate::process::{Destination, Exit};
use crate::project::StateRef;
use crate::terraform::args::Kind;
use crate::terraform::plan::Plan;
use crate::terraform::state::{Content, Summary};
use crate::terraform::{Call, Subcommand};

pub struct Facts<'a> {
    pub ctx: &'a Context,
    pub call: &'a Call,
    pub binary: &'a Binary,
    /// The run's name in the ledger.
    pub id: String,
    /// The state that Terraform locks.
    pub state: StateRef,
    pub before: Backup,
    /// The further states that a migration or `state mv -state-out` may write.
    pub others: Vec<(StateRef, Backup)>,
    /// The plan file that this run applies.
    pub saved_plan: Option<SavedPlan>,
    /// By their names in the project. For a saved plan, those that its `plan` was given.
    pub given_var_files: Vec<String>,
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
    pub exit: &'a Exit,
    pub transcript: &'a Transcript,
    pub outcome: Outcome,
    /// The run may have left a lock behind, or a state that lacks something.
    pub is_unclean: bool,
    /// The locked state as Terraform found it: `Facts::before`, unless the run waited for another.
    pub before: &'a Backup,
    /// Of the state that Terraform locked.
    pub after: &'a Backup,
}

impl Facts<'_> {
    pub fn journal(&self) -> Journal {
        self.state.journal(self.ctx)
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.saved_plan.as_ref()?.plan.as_ref()
    }

    /// Every state that the run may write, the locked one first.
    pub fn states(&self) -> impl Iterator<Item = (&StateRef, &Backup)> {
        std::iter::once((&self.state, &self.before)).chain(self.others.iter().map(|(state, before)| (state, before)))
    }

    /// `before`, if it was read and no other run was at work on it.
    pub fn state_at_start(&self) -> Option<&Backup> {
        (!self.is_shared && self.before.reading().is_some()).then_some(&self.before)
    }

    /// Whether other runs may have the lock before this one gets it.
    pub fn may_wait(&self) -> bool {
        self.is_shared || self.call.waits_for_lock()
    }

    pub fn writes_state(&self) -> bool {
        self.call.kind() != Kind::Plan
    }

    pub fn makes_or_applies_a_plan(&self) -> bool {
        self.call.command == Subcommand::Plan || self.call.applies()
    }

    /// The workspace commands and `init` may succeed without locking or writing anything.
    pub fn surely_uses_state(&self) -> bool {
        self.call.command != Subcommand::Init && !self.call.command.is_about_a_workspace()
    }

    /// Whether the output names every resource in the state, as refreshed.
    pub fn refreshes_all(&self) -> bool {
        !self.call.is_targeted() && self.call.switch("refresh") != Some(false) && !self.call.is_on("concise")
    }

    /// Where a `plan` that succeeded has saved itself, unless that is a pipe, a device or its output, which
    /// cannot be read back.
    pub fn plan_saved_to(&self) -> Option<PathBuf> {
        let out = self.ctx.dir.join(self.call.value("out")?);
        (!self.state.is_hosted() && out.is_file() && !Destination::is_ours(&out)).then_some(out)
    }

    pub fn is_guarded(&self) -> bool {
        self.ctx.config.guard.mode != GuardMode::Off
    }

    pub fn outcome(&self, exit: &Exit, transcript: &Transcript) -> Outcome {
        Outcome::decide(self.call, exit, transcript, self.is_shared)
    }
}

impl<'a> Ending<'a> {
    pub fn new(
        facts: &Facts,
        exit: &'a Exit,
        transcript: &'a Transcript,
        outcome: Outcome,
        before: &'a Backup,
        after: &'a Backup,
    ) -> Self {
        let ending = Self { exit, transcript, outcome, is_unclean: false, before, after };
        let had_a_state = facts.before.summary().is_some() || transcript.has_finished_a_step();
        let has_broken_it =
            !outcome.succeeded() && outcome.was_alone() && had_a_state && ending.is_state_damaged(facts);
        Self { is_unclean: outcome.end == End::Killed || has_broken_it, ..ending }
    }

    /// Whether the state is empty or torn now.
    pub fn is_state_damaged(&self, facts: &Facts) -> bool {
        match (self.after.content(), facts.state.path()) {
            (Some(content), _) => content.is_damaged(),
            (None, Some(path)) => Content::of_file(path).is_ok_and(|content| content.is_damaged()),
            (None, None) => false,
        }
    }

    /// The resources before and after, where both are known. No state counts as none.
    pub fn summaries(&self) -> Option<(&Summary, &Summary)> {
        static NOTHING: std::sync::LazyLock<Summary> = std::sync::LazyLock::new(Summary::default);
        let (before, after) = (self.before.content()?.summary().unwrap_or(&NOTHING), self.after.summary_or_nothing()?);
        (!before.is_encrypted && !after.is_encrypted).then_some((before, after))
    }
}
