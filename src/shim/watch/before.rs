//! Warnings, refusals and snapshots before a run.

use std::path::Path;

use anyhow::{Context as _, Result, bail};

use super::{Watch, Watched, modified};
use crate::backup::errored::Errored;
use crate::backup::{Phase, migration};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::{self, Binary};
use crate::guard::risks::Risks;
use crate::guard::versions::Versions;
use crate::guard::{failure, strict};
use crate::project::StateRef;
use crate::run::{Backup, Notices};
use crate::terraform::args::Kind;
use crate::terraform::plan::Plan;
use crate::terraform::state::Content;
use crate::terraform::{Call, Subcommand};
use crate::ui;

impl<'a> Watch<'a> {
    /// An error is a refusal to run.
    pub fn before(ctx: &'a Context, call: &'a Call, binary: &'a Binary) -> Result<Self> {
        let saved_plan = Plan::applied_by(&ctx.dir, call);
        let is_strict = ctx.config.guard.mode == GuardMode::Strict && call.applies();
        if is_strict && saved_plan.is_none() {
            return Err(strict::refuse_unsaved(ctx, binary, call));
        }
        let mut watch = Self {
            ctx,
            call,
            binary,
            states: Vec::new(),
            versions: Versions::default(),
            version_changes: Vec::new(),
            plan: None,
            is_shared: false,
            errored: None,
            crash_log: None,
            run: None,
            checkpoint: None,
        };
        for state in watch.find_states()? {
            let before = if watch.writes() {
                Notices::printing(|n| watch.keeper(&state).automatic(Phase::Before, &Backup::NotRead, n))?
            } else {
                Backup::NotRead
            };
            watch.states.push(Watched { modified: modified(&state), state, before });
        }
        if watch.has_steps_after() {
            watch.check_state()?;
        }
        if let Some(path) = saved_plan.filter(|_| watch.guards()) {
            let (plan, risks) =
                watch.read_plan(&path).inspect_err(|error| ui::debug(|| format!("{error:#}"))).ok().unzip();
            if is_strict {
                strict::ensure_accepted(ctx, &path, risks.as_ref())?;
            }
            watch.plan = plan;
        }
        Ok(watch)
    }

    fn find_states(&self) -> Result<Vec<StateRef>> {
        let backups = &self.ctx.config.backups;
        let states = match self.call.kind() {
            Kind::PassThrough | Kind::ProvidersLock => return Ok(Vec::new()),
            Kind::Init if backups.are_off() && !self.guards() => return Ok(Vec::new()),
            Kind::Init => Notices::printing(|n| migration::states_at_risk(self.ctx, self.binary, self.call, n)),
            Kind::Plan | Kind::WritesState | Kind::Unknown => StateRef::of_call(self.ctx, self.call),
        };
        if backups.required && self.writes() {
            return states.context("backups.required is set, so nothing was run");
        }
        Ok(ui::tolerate("the state is not backed up or checked", states).unwrap_or_default())
    }

    fn check_state(&mut self) -> Result<()> {
        let Some(Watched { state, before, .. }) = self.states.first() else { return Ok(()) };
        ui::tolerate("part of the journal is lost", self.journal(state).tidy());
        let content = before.content();
        let is_shared = self.lock(state).before_run(self.call);
        for Watched { state, before, .. } in self.states.iter().skip(usize::from(is_shared)) {
            self.check_crashes(state, before.content())?;
        }
        let errored = Errored::find(self.ctx);
        if let Some(errored) = errored.as_ref().filter(|errored| self.surely_uses_state() && !self.pushes(errored)) {
            Notices::printing(|n| errored.report_found(&self.keeper(state), n));
        }

        let (versions, journal) = (Versions::in_use(self.ctx, self.binary), self.journal(state));
        let mut changes = Vec::new();
        if self.guards() && (self.call.command == Subcommand::Plan || self.call.applies()) {
            changes = versions.changes_since_last_apply(&journal);
        }
        if !changes.is_empty() {
            ui::note(format_args!(
                "changed since the last apply: {}; look for replacements in the plan",
                changes.join(", ")
            ));
        }
        if self.guards() && self.writes() && self.surely_uses_state() {
            versions.warn_of_first_write(
                self.binary.flavor,
                &journal,
                state.path().and(content).and_then(Content::summary),
            );
        }
        (self.versions, self.version_changes, self.is_shared) = (versions, changes, is_shared);
        self.errored = errored;
        self.crash_log = failure::crash_log_stamp(&self.ctx.dir);
        Ok(())
    }

    fn check_crashes(&self, state: &StateRef, seen: Option<&Content>) -> Result<()> {
        let crashes = self.crashes(state);
        if !crashes.any() {
            return Ok(());
        }
        let read = state.path().filter(|_| seen.is_none()).and_then(|path| Content::of_file(path).ok());
        match state.path().and(seen.or(read.as_ref())).and_then(|content| crashes.damage_report(content)) {
            // A push is itself a repair.
            Some(damage) if self.guards() && self.writes() && self.call.command != Subcommand::StatePush => {
                bail!("{damage}\n(to run all the same, set TFSHIM_GUARD_MODE=off)")
            }
            Some(damage) => ui::note(format_args!("warning: {damage}")),
            None => {
                if let Some((notice, command)) = crashes.notice() {
                    ui::note(format_args!("warning: {notice}; see: {command}"));
                }
            }
        }
        Ok(())
    }

    /// Reads a saved plan and reports its risks.
    pub(super) fn read_plan(&self, path: &Path) -> Result<(Plan, Risks)> {
        let mut plan = driver::plan::read(self.ctx, self.binary, path)?;
        if let Some(Watched { state, before, .. }) = self.states.first().filter(|_| !plan.knows_drift) {
            let read = state.path().and_then(|path| Content::of_file(path).ok());
            let content = before.content().or(read.as_ref());
            content.and_then(Content::summary).inspect(|previous| plan.find_vanished(previous));
        }
        let risks = Risks::of(&plan, !self.version_changes.is_empty());
        risks.report();
        Ok((plan, risks))
    }

    pub(super) fn pushes(&self, errored: &Errored) -> bool {
        self.call.command == Subcommand::StatePush
            && self.call.positionals.iter().any(|path| errored.is_at(&self.ctx.dir.join(path)))
    }
}
