//! The guard's view of a run.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::Result;

use super::risks::Risks;
use super::vanished::Transition;
use super::versions::Versions;
use super::{failure, strict};
use crate::backup::History;
use crate::config::GuardMode;
use crate::driver;
use crate::run::{Backup, Ending, Facts, Notice, Notices, Observer};
use crate::terraform::Subcommand;
use crate::terraform::output::{Crash, Event, Operation};
use crate::terraform::plan::Plan;
use crate::terraform::state::Content;
use crate::terraform::state::diff::{Diff, Document};

/// Past this, a failed apply's states are not loaded to count the updates.
const COMPARE_LIMIT: u64 = 4 * crate::fs::MIB;

pub struct Guard<'a> {
    facts: &'a Facts<'a>,
    versions: Versions,
    version_changes: Vec<String>,
    crash_log: Option<SystemTime>,
    state_written: Option<SystemTime>,
    heard: Heard,
}

/// What the events have said.
#[derive(Default)]
pub struct Heard {
    pub has_begun: bool,
    pub destroyed: BTreeSet<String>,
    pub has_provider_crashed: bool,
    pub was_cancelled: bool,
}

impl<'a> Guard<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let versions = Versions {
            product: facts.binary.flavor.product().to_owned(),
            version: facts.binary.version(facts.ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
        };
        let plans = facts.call.command == Subcommand::Plan || facts.call.applies();
        Self {
            facts,
            version_changes: if plans { versions.changes_since_last_apply(&facts.journal()) } else { Vec::new() },
            versions,
            crash_log: failure::crash_log_stamp(&facts.ctx.dir),
            state_written: state_written(facts),
            heard: Heard::default(),
        }
    }

    fn review(&self, mut plan: Plan, notices: &mut Notices) -> Risks {
        if !plan.knows_drift {
            let read = self.facts.state.path().and_then(|path| Content::of_file(path).ok());
            if let Some(previous) = self.facts.before.content().or(read.as_ref()).and_then(Content::summary) {
                plan.find_vanished(previous);
            }
        }
        let risks = Risks::of(&plan, !self.version_changes.is_empty());
        risks.report(notices);
        risks
    }

    fn record_versions(&self, ending: &Ending) -> Result<()> {
        let (facts, journal) = (self.facts, self.facts.journal());
        // What a partial apply left out has yet to meet the new versions. 0.13 may exit 0 when interrupted.
        let is_partial = facts.call.is_targeted()
            || facts.call.only_refreshes()
            || facts.plan().is_some_and(|plan| plan.is_targeted || plan.is_refresh_only)
            || ending.outcome.interrupts > 0;
        if facts.call.applies() && !is_partial {
            self.versions.record_apply(&journal)?;
        }
        if facts.writes_state() { self.versions.record_write(&journal) } else { Ok(()) }
    }

    fn compare_states(&self, ending: &Ending, notices: &mut Notices) {
        let facts = self.facts;
        let Some((before, after)) = ending.summaries(facts) else { return };
        let transition = Transition {
            ctx: facts.ctx,
            state: &facts.state,
            flavor: facts.binary.flavor,
            call: facts.call,
            outcome: ending.outcome,
            heard: &self.heard,
            plan: facts.plan(),
            before,
            after,
            snapshot: facts.before.id(),
        };
        let readings = facts.before.reading().zip(ending.after.reading());
        let has_changed = readings.is_some_and(|(before, after)| after.differs_from(before));
        let rewrote = facts.state.path().map(|_| state_written(facts) != self.state_written);
        if !ending.succeeded(facts) && facts.call.applies() {
            let updated = || if has_changed { self.updated(ending) } else { Some(BTreeSet::new()) };
            transition.report_failure(if has_changed { Some(true) } else { rewrote }, updated, notices);
        }
        transition.report_vanished(notices);
    }

    /// The addresses whose attributes differ between the two snapshots.
    fn updated(&self, ending: &Ending) -> Option<BTreeSet<String>> {
        let Facts { ctx, state, before, .. } = self.facts;
        let history = History::of(&ctx.paths, &state.key);
        let load = |backup: &Backup| {
            let id = backup.id().filter(|id| history.describe(id, &ctx.config).size <= COMPARE_LIMIT)?;
            Document::parse(&history.read(id, &ctx.config).ok()?).ok()
        };
        let diff = Diff::between(&load(before)?, &load(ending.after)?, None);
        Some(diff.changed.into_iter().map(|changed| changed.address).collect())
    }
}

impl Observer for Guard<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        let facts = self.facts;
        if !facts.is_guarded() {
            return Ok(());
        }
        if !self.version_changes.is_empty() {
            let changes = self.version_changes.join(", ");
            notices.push(Notice::note(format!(
                "changed since the last apply: {changes}; look for replacements in the plan"
            )));
        }
        if facts.writes_state() && facts.surely_uses_state() {
            let file = facts.state.path().and(facts.before.summary());
            self.versions.warn_of_first_write(facts.binary.flavor, &facts.journal(), file, notices);
        }
        let Some(saved) = &facts.saved_plan else { return Ok(()) };
        let risks = saved.plan.clone().map(|plan| self.review(plan, notices));
        if facts.ctx.config.guard.mode == GuardMode::Strict {
            strict::ensure_accepted(facts.ctx, &saved.path, risks.as_ref())?;
        }
        Ok(())
    }

    fn observe(&mut self, event: &Event, _: &mut Notices) {
        match event {
            Event::Began(step) => {
                self.heard.has_begun = true;
                if step.operation == Operation::Destroy && !step.is_deposed {
                    self.heard.destroyed.insert(step.address.clone());
                }
            }
            Event::Crash(Crash::Provider) => self.heard.has_provider_crashed = true,
            Event::Crash(Crash::Cancelled) => self.heard.was_cancelled = true,
            _ => {}
        }
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        let Facts { ctx, call, binary, state, .. } = self.facts;
        let succeeded = ending.succeeded(self.facts);
        if succeeded && self.facts.surely_uses_state() {
            notices.tolerate("the journal was not updated", self.record_versions(ending));
        }
        if !self.facts.is_guarded() || ending.progress.lock_error.is_some() {
            return;
        }
        if !succeeded {
            failure::report_panic(&ctx.dir, binary.flavor, ending.outcome, self.crash_log, notices);
        }
        // A plan that went to a pipe or a device cannot be read back.
        if let Some(out) = call.value("out").map(|out| ctx.dir.join(out)).filter(|out| out.is_file())
            && succeeded
            && !state.is_hosted()
            && let Some(plan) = notices.tolerate("the plan was not checked", driver::plan::read(ctx, binary, &out))
        {
            self.review(plan, notices);
        }
        if !self.facts.is_shared {
            self.compare_states(ending, notices);
        }
    }
}

fn state_written(facts: &Facts) -> Option<SystemTime> {
    let file = facts.state.path()?.metadata().ok().filter(|file| file.len() > 0)?;
    file.modified().ok()
}
