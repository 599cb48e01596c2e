//! What the shim says about a lock before and after a run. It never holds a run back: that is
//! Terraform's decision, so `-lock-timeout` and `-lock=false` keep their meaning.

use anyhow::Result;

use super::{Lock, LockStatus, local};
use crate::ledger::{OpenRun, RunEntry};
use crate::run::{Ending, Facts, Notice, Notices, Observer};

pub struct LockWatch<'a> {
    facts: &'a Facts<'a>,
    lock: Lock<'a>,
}

impl<'a> LockWatch<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self { facts, lock: Lock { ctx: facts.ctx, binary: facts.binary, state: &facts.state } }
    }

    /// Who holds the lock, as far as that is known without asking a backend.
    fn known_holder(&self) -> Option<String> {
        let state = &self.facts.state;
        if let Some(path) = state.path() {
            return local::status(&self.lock, path).ok().filter(LockStatus::is_locked).map(|held| held.headline(state));
        }
        let is_locking = |open: &OpenRun| open.run.takes_lock && open.liveness.is_running();
        match self.facts.journal().open_runs().into_iter().find(is_locking) {
            Some(open) => Some(format!("{} is running on {}, on this machine", open.run.command, state.name)),
            None => self.lock.last_sighting(),
        }
    }
}

impl Observer for LockWatch<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        let Facts { ctx, call, state, .. } = self.facts;
        match (self.known_holder(), state.path()) {
            (Some(holder), _) if !call.takes_lock() => {
                let status = state.tfshim(ctx, "lock status");
                notices.push(
                    Notice::warning(format!("-lock=false ignores a lock: {holder}"))
                        .with_remedy(format!("two runs at once can lose each other's changes; check with: {status}")),
                );
            }
            (Some(holder), Some(_)) => notices.push(Notice::note(holder)),
            (None, Some(path)) if call.takes_lock() => notices.extend(local::leftover(path).map(Notice::note)),
            _ => {}
        }
        Ok(())
    }

    fn verdict(&mut self, ending: &Ending, entry: &mut RunEntry, notices: &mut Notices) {
        let Facts { call, state, .. } = self.facts;
        if !call.takes_lock() || state.is_hosted() {
            return;
        }
        let finding = match (&ending.transcript.lock_error, state.backend()) {
            _ if ending.outcome.succeeded() => None,
            (Some(error), Some(backend)) => Some(self.lock.explain(backend, error.clone())),
            (Some(_), None) => Some(self.lock.status()),
            (None, _) => return,
        };
        if let Some(note) = self.lock.news(finding.as_ref()) {
            entry.note(note);
        }
        notices.extend(finding.filter(LockStatus::is_locked).map(|held| Notice::note(held.describe(state))));
    }
}
