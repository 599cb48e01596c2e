//! Snapshots, the journal and explanations after a run. Nothing here can change its exit status.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Watch, Watched, modified};
use crate::backup::errored::Errored;
use crate::backup::{Phase, checkpoint, retention};
use crate::guard::failure;
use crate::guard::vanished::Transition;
use crate::process::Outcome;
use crate::project::StateRef;
use crate::run::journal::Run;
use crate::run::{Backup, Notices};
use crate::terraform::args::Kind;
use crate::terraform::state::diff::{Diff, Document};
use crate::terraform::state::{Content, Summary};
use crate::ui;

/// Past this, a failed apply's states are not loaded to count the updates.
const COMPARE_LIMIT: u64 = 4 * crate::fs::MIB;

impl Watch<'_> {
    /// `outcome` is `None` if Terraform could not be started.
    pub fn after(mut self, outcome: Option<&Outcome>) {
        let Some(mut run) = self.run.take() else { return };
        let Some(watched) = self.states.first() else { return };
        let Some(outcome) = outcome else {
            ui::tolerate("the journal was not updated", self.journal(&watched.state).close(&run));
            return;
        };
        let mut seen =
            self.states.iter().map(|watched| self.snapshot(watched, outcome)).collect::<Vec<_>>().into_iter();
        let after = seen.next().flatten();
        let is_ours = !self.is_shared || self.call.succeeded(outcome.status);

        run.after = after.as_ref().and_then(|after| after.id().cloned());
        if let Some((before, after)) = summaries(watched, after.as_ref()).filter(|_| is_ours) {
            (run.added, run.removed) = (after.missing_from(before).collect(), before.missing_from(after).collect());
        }
        ui::tolerate("the journal was not updated", self.record(&watched.state, &run, outcome, after.as_ref()));

        let was_locked_out = self.lock(&watched.state).after_run(self.call, outcome, &run);
        self.report_errored(&watched.state, outcome);
        if self.guards() && !was_locked_out {
            self.guard(watched, after.as_ref(), outcome);
        }
    }

    fn snapshot(&self, Watched { state, before, .. }: &Watched, outcome: &Outcome) -> Option<Backup> {
        // A backend that failed both the shim and Terraform is not waited for a third time.
        let is_hopeless = before.reading().is_none() && state.path().is_none() && !outcome.status.success();
        if !self.writes() || is_hopeless {
            return None;
        }
        let keeper = self.keeper(state);
        let after = Notices::printing(|n| keeper.automatic(Phase::After, before, n)).ok()?;
        let now = after.reading()?;
        let before_id = before.id();
        let tidy = || -> Result<()> {
            if before.reading().is_none_or(|before| now.differs_from(before)) && before_id.or(after.id()).is_some() {
                keeper.history().set_previous(before_id)?;
            }
            let overtaken = self.checkpoint.as_ref().filter(|id| after.id().is_some_and(|after| after != *id));
            overtaken.map(|id| checkpoint::discard(&keeper, id)).transpose()?;
            after.id().map(|_| retention::prune(self.ctx, &[keeper.history()])).transpose()?;
            Ok(())
        };
        ui::tolerate("the history was not tidied", tidy());
        Some(after)
    }

    fn record(&self, state: &StateRef, run: &Run, outcome: &Outcome, after: Option<&Backup>) -> Result<()> {
        let journal = self.journal(state);
        let is_damaged = || match after {
            Some(after) => after.content().is_some_and(Content::is_damaged),
            None => state.path().is_some_and(|path| Content::of_file(path).is_ok_and(|content| content.is_damaged())),
        };
        let succeeded = self.call.succeeded(outcome.status);
        let has_broken_it =
            !succeeded && !self.is_shared && (run.found_state || self.checkpoint.is_some()) && is_damaged();
        if !run.is_clean || has_broken_it {
            journal.open(&Run { is_clean: false, ..run.clone() })?;
            let damage = after
                .filter(|_| state.path().is_some())
                .and_then(|after| self.crashes(state).damage_report(after.content()?));
            damage.inspect(|damage| ui::note(format_args!("warning: {damage}")));
            return Ok(());
        }
        journal.close(run)?;
        if succeeded && self.call.kind() == Kind::Init {
            self.settle_migrated()?;
        }
        if !succeeded || !self.surely_uses_state() {
            return Ok(());
        }
        let crashes = self.crashes(state);
        if crashes.any() && (self.call.takes_lock() || state.path().is_some()) && !is_damaged() {
            crashes.settle(after.and_then(Backup::reading))?;
        }
        // What a partial apply left out has yet to meet the new versions. 0.13 may exit 0 when interrupted.
        let is_targeted = self.call.is_targeted() || self.plan.as_ref().is_some_and(|plan| plan.is_targeted);
        if self.call.applies() && !self.call.only_refreshes() && !is_targeted && outcome.interrupts == 0 {
            self.versions.record_apply(&journal)?;
        }
        if self.writes() {
            self.versions.record_write(&journal)?;
        }
        Ok(())
    }

    /// A migration empties its local sources, and no later run will use them and so settle their crashes.
    fn settle_migrated(&self) -> Result<()> {
        for watched in self.states.iter().filter(|watched| watched.state.path().is_some() && watched.was_whole()) {
            let crashes = self.crashes(&watched.state);
            if crashes.any() {
                crashes.settle(watched.before.reading())?;
            }
        }
        Ok(())
    }

    fn report_errored(&self, state: &StateRef, outcome: &Outcome) {
        let keeper = self.keeper(state);
        let Some(errored) = Errored::find(self.ctx) else { return };
        if self.pushes(&errored) && outcome.status.success() {
            ui::tolerate("the history was not updated", errored.settle(&keeper.history()));
        } else if self.errored.as_ref() != Some(&errored) {
            Notices::printing(|n| errored.report_new(&keeper, n));
        }
    }

    fn guard(&self, watched: &Watched, after: Option<&Backup>, outcome: &Outcome) {
        let succeeded = self.call.succeeded(outcome.status);
        if !succeeded {
            failure::report_panic(&self.ctx.dir, self.binary.flavor, outcome, self.crash_log);
        }
        // A plan that went to a pipe or a device cannot be read back.
        let out = self.call.value("out").map(|out| self.ctx.dir.join(out)).filter(|out| out.is_file());
        if let Some(out) = out.filter(|_| succeeded && !watched.state.is_hosted()) {
            ui::tolerate("the plan was not checked", self.read_plan(&out));
        }
        let Some((before_summary, after_summary)) = summaries(watched, after).filter(|_| !self.is_shared) else {
            return;
        };
        let transition = Transition {
            ctx: self.ctx,
            state: &watched.state,
            flavor: self.binary.flavor,
            call: self.call,
            outcome,
            plan: self.plan.as_ref(),
            before: before_summary,
            after: after_summary,
            snapshot: watched.before.id(),
        };
        let has_changed = watched
            .before
            .reading()
            .zip(after.and_then(Backup::reading))
            .is_some_and(|(before, after)| after.differs_from(before));
        let rewrote = watched.state.path().map(|_| modified(&watched.state) != watched.modified);
        if !succeeded && self.call.applies() {
            let updated = || if has_changed { self.updated(watched, after) } else { Some(BTreeSet::new()) };
            transition.report_failure(if has_changed { Some(true) } else { rewrote }, updated);
        }
        transition.report_vanished();
    }

    /// The addresses whose attributes differ between the two snapshots.
    fn updated(&self, watched: &Watched, after: Option<&Backup>) -> Option<BTreeSet<String>> {
        let (history, config) = (self.keeper(&watched.state).history(), &self.ctx.config);
        let load = |seen: Option<&Backup>| {
            let id = seen?.id().filter(|id| history.describe(id, config).size <= COMPARE_LIMIT)?;
            Document::parse(&history.read(id, config).ok()?).ok()
        };
        let diff = Diff::between(&load(Some(&watched.before))?, &load(after)?, None);
        Some(diff.changed.into_iter().map(|changed| changed.address).collect())
    }
}

/// The resources before and after, where both are known. No state counts as none.
fn summaries<'a>(watched: &'a Watched, after: Option<&'a Backup>) -> Option<(&'a Summary, &'a Summary)> {
    static NOTHING: std::sync::LazyLock<Summary> = std::sync::LazyLock::new(Summary::default);
    let before = match watched.before.content()? {
        Content::Whole(summary) => summary,
        _ => &NOTHING,
    };
    let after = match after?.content()? {
        Content::Whole(summary) => summary,
        Content::Absent => &NOTHING,
        Content::Empty | Content::Torn(_) => return None,
    };
    (!before.is_encrypted && !after.is_encrypted).then_some((before, after))
}
