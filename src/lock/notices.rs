//! What the shim says about a lock before and after a run. It never holds a run back: that is
//! Terraform's decision, so `-lock-timeout` and `-lock=false` keep their meaning.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Finding, Holder, Lock, judge};
use crate::process::Outcome;
use crate::run::journal::{Journal, Liveness, Run};
use crate::terraform::Call;
use crate::terraform::lock_info::LockError;
use crate::ui;

const SIGHTING: &str = "lock";

/// A run that does not wait for the lock and lasts longer than this has had it.
const LONGEST_LOCK_FAILURE: SignedDuration = SignedDuration::from_secs(30);

/// A remote lock that was found held, so that a later `-lock=false` is warned without a probe.
#[derive(Serialize, Deserialize)]
struct Sighting {
    at: Timestamp,
    holder: String,
}

impl Lock<'_> {
    /// Returns whether another run is known to be at work on the state.
    pub fn before_run(&self, call: &Call) -> bool {
        let (held, is_live) = match self.state.path() {
            Some(path) => {
                let finding = judge::local(self, path).ok().filter(Finding::is_locked);
                if finding.is_none() {
                    judge::leftover(path).filter(|_| call.takes_lock()).inspect(|leftover| ui::note(leftover));
                }
                (finding.as_ref().map(|finding| finding.headline(self.state)), finding.is_some())
            }
            None => self.known_remote_holder(),
        };
        match held {
            Some(held) if !call.takes_lock() => ui::note(format_args!(
                "warning: -lock=false ignores a lock: {held}\ntwo runs at once can lose each other's changes; check with: {}",
                self.state.tfshim(self.ctx, "lock status")
            )),
            Some(held) if self.state.path().is_some() => ui::note(held),
            _ => {}
        }
        is_live
    }

    /// Explains the failure if a lock caused it, and returns whether one may have.
    pub fn after_run(&self, call: &Call, outcome: &Outcome, run: &Run) -> bool {
        if !call.takes_lock() || self.state.is_hosted() {
            return false;
        }
        if call.succeeded(outcome.status) {
            self.remember(None);
            return false;
        }
        let error = outcome.output.as_deref().and_then(LockError::parse);
        // On a terminal the output is Terraform's alone, and with `-json` the error goes to stdout.
        let is_unread = outcome.output.is_none() || call.is_on("json");
        let ended = run.finished.unwrap_or(run.started);
        let could_be_the_lock = outcome.status.code() == Some(1)
            && outcome.interrupts == 0
            && (ended.duration_since(run.started) < LONGEST_LOCK_FAILURE || call.waits_for_lock());
        let (finding, lead) = match (error, self.state.backend()) {
            (Some(error), Some(backend)) => (judge::remote(self, backend, error), ""),
            (Some(_), None) => (self.status(), ""),
            (None, _) if is_unread && could_be_the_lock => (self.status(), "if the error above is about the lock: "),
            (None, _) => return false,
        };
        self.remember(Some(&finding));
        // Someone who came during this run, as while its prompt stood, was waiting for it and did not stop it.
        let came_later = |Holder { info, .. }: &Holder| {
            info.who.as_ref().is_some_and(|who| *who != run.who)
                && info.created.is_some_and(|created| (run.started..=Timestamp::now()).contains(&created))
        };
        let may_have_declined = !lead.is_empty() && run.locks_at_once && call.asks_for_approval();
        if finding.is_locked() && !(may_have_declined && finding.holder.as_ref().is_some_and(came_later)) {
            ui::note(format_args!("{lead}{}", finding.describe(self.state)));
        }
        finding.is_locked()
    }

    /// Notes what is now known of a remote lock; `None` means that it is free.
    pub fn remember(&self, finding: Option<&Finding>) {
        let journal = self.journal();
        let result = match finding {
            _ if self.state.path().is_some() => Ok(()),
            Some(finding) if finding.is_locked() => {
                journal.keep_fact(SIGHTING, &Sighting { at: Timestamp::now(), holder: finding.headline(self.state) })
            }
            Some(finding) if finding.state == super::Verdict::Unknown => Ok(()),
            _ => journal.drop_fact(SIGHTING),
        };
        ui::tolerate("the journal was not updated", result);
    }

    fn known_remote_holder(&self) -> (Option<String>, bool) {
        let journal = self.journal();
        let mut runs = journal.open_runs();
        runs.retain(|open| matches!(open.liveness, Liveness::Running { .. }));
        let is_live = runs.iter().any(|open| open.run.writes_state);
        let locker = runs.iter().find(|open| open.run.takes_lock);
        let live =
            locker.map(|open| format!("{} is running on {}, on this machine", open.run.command, self.state.label));
        let seen = || journal.fact(SIGHTING).map(|Sighting { at, holder }| format!("as of {}, {holder}", ui::ago(at)));
        (live.or_else(seen), is_live)
    }

    fn journal(&self) -> Journal {
        Journal::of(&self.ctx.paths, &self.state.key)
    }
}
