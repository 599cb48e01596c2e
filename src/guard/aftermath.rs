//! Compares the state before a run with the state after it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::failure;
use super::reviewer::Reviewer;
use super::vanished::Transition;
use crate::backup::History;
use crate::run::{Backup, Ending, Facts, Notices};
use crate::terraform::state::diff::{Diff, Document};

/// Past this, a failed apply's states are not loaded to count the updates.
const COMPARE_LIMIT: u64 = 4 * crate::fs::MIB;

pub struct Aftermath<'a> {
    facts: &'a Facts<'a>,
    crash_log: Option<SystemTime>,
    state_written: Option<SystemTime>,
}

impl<'a> Aftermath<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self { facts, crash_log: failure::crash_log_stamp(&facts.ctx.dir), state_written: state_written(facts) }
    }

    /// Returns the addresses that left the state without being asked to, in order.
    pub fn report(&self, ending: &Ending, reviewer: &Reviewer, notices: &mut Notices) -> Vec<String> {
        let (facts, transcript) = (self.facts, ending.transcript);
        let has_failed = !ending.outcome.succeeded();
        if has_failed {
            failure::report_panic(&facts.ctx.dir, facts.binary.flavor, ending.exit, self.crash_log, notices);
        }
        if !ending.outcome.was_alone() {
            return Vec::new();
        }
        let Some((before, after)) = ending.summaries() else { return Vec::new() };
        let transition = Transition {
            ctx: facts.ctx,
            state: &facts.state,
            flavor: facts.binary.flavor,
            call: facts.call,
            exit: ending.exit,
            shows_steps: ending.outcome.shows_steps,
            transcript,
            plan: facts.plan().or(transcript.has_plan.then_some(&transcript.plan)),
            before,
            after,
            snapshot: facts.before.id(),
        };
        if has_failed && facts.call.applies() {
            let readings = facts.before.reading().zip(ending.after.reading());
            let has_changed = readings.is_some_and(|(before, after)| after.differs_from(before));
            let rewrote = facts.state.path().map(|_| state_written(facts) != self.state_written);
            let updated = || if has_changed { self.updated(ending) } else { Some(BTreeSet::new()) };
            transition.report_failure(if has_changed { Some(true) } else { rewrote }, updated, notices);
        }
        notices.extend(transition.report_forgotten(&reviewer.worth_naming(transition.forgotten(), before)));
        let vanished = transition.vanished();
        notices.extend(transition.report_vanished(&reviewer.worth_naming(vanished.clone(), before)));
        vanished
    }

    /// The addresses whose attributes differ between the two snapshots.
    fn updated(&self, ending: &Ending) -> Option<BTreeSet<String>> {
        let Facts { ctx, state, before, .. } = self.facts;
        let history = History::of(&ctx.paths, &state.id);
        let load = |backup: &Backup| {
            let id = backup.id().filter(|id| history.describe(id, &ctx.config).size <= COMPARE_LIMIT)?;
            Document::parse(&history.read(id, &ctx.config).ok()?).ok()
        };
        let diff = Diff::between(&load(before)?, &load(ending.after)?, None);
        Some(diff.changed.into_iter().map(|changed| changed.address).collect())
    }
}

fn state_written(facts: &Facts) -> Option<SystemTime> {
    let file = facts.state.path()?.metadata().ok().filter(|file| file.len() > 0)?;
    file.modified().ok()
}
