//! What is known of a lock without asking its backend.

use jiff::Timestamp;

use super::{Lock, LockState, LockStatus};
use crate::ledger::{Journal, LockSighting, Note, OpenRun};
use crate::terraform::local_lock;
use crate::ui;

impl Lock<'_> {
    /// Whether another run is known to be at work on the state.
    pub fn is_in_use(&self) -> bool {
        let is_held = self.state.path().is_some_and(|path| local_lock::holder(path).is_ok_and(|it| it.is_some()));
        let is_writing = |open: &OpenRun| open.run.writes_state && open.liveness.is_running();
        is_held || self.journal().open_runs().iter().any(is_writing)
    }

    pub fn remember(&self, finding: &LockStatus) {
        if let Some(note) = self.news(Some(finding)) {
            self.journal().note(note);
        }
    }

    /// What the ledger should now say of a remote lock, if that has changed. No finding means that it is free.
    pub(super) fn news(&self, finding: Option<&LockStatus>) -> Option<Note> {
        match finding {
            _ if self.state.path().is_some() => None,
            Some(finding) if finding.is_locked() => {
                Some(Note::Lock(Some(LockSighting { at: Timestamp::now(), holder: finding.headline(self.state) })))
            }
            Some(finding) if finding.state == LockState::Unknown => None,
            _ => self.journal().lock_sighting().map(|_| Note::Lock(None)),
        }
    }

    pub(super) fn last_sighting(&self) -> Option<String> {
        let LockSighting { at, holder } = self.journal().lock_sighting()?;
        Some(format!("as of {}, {holder}", ui::ago(at)))
    }

    pub(super) fn journal(&self) -> Journal {
        self.state.journal(self.ctx)
    }
}
