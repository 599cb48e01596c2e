//! What is known of a lock without asking its backend.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Finding, Lock, Verdict};
use crate::run::journal::{Journal, Liveness, OpenRun};
use crate::terraform::local_lock;
use crate::ui;

const FACT: &str = "lock";

/// A remote lock that was found held, so that a later `-lock=false` is warned without a probe.
#[derive(Serialize, Deserialize)]
struct Sighting {
    at: Timestamp,
    holder: String,
}

impl Lock<'_> {
    /// Whether another run is known to be at work on the state.
    pub fn is_in_use(&self) -> bool {
        let is_held = self.state.path().is_some_and(|path| local_lock::holder(path).is_ok_and(|it| it.is_some()));
        let is_writing = |open: &OpenRun| open.run.writes_state && matches!(open.liveness, Liveness::Running { .. });
        is_held || self.journal().open_runs().iter().any(is_writing)
    }

    /// Notes what is now known of a remote lock; `None` means that it is free.
    pub fn remember(&self, finding: Option<&Finding>) -> Result<()> {
        match finding {
            _ if self.state.path().is_some() => Ok(()),
            Some(finding) if finding.is_locked() => {
                self.journal().keep_fact(FACT, &Sighting { at: Timestamp::now(), holder: finding.headline(self.state) })
            }
            Some(finding) if finding.state == Verdict::Unknown => Ok(()),
            _ => self.journal().drop_fact(FACT),
        }
    }

    pub(super) fn last_sighting(&self) -> Option<String> {
        let Sighting { at, holder } = self.journal().fact(FACT)?;
        Some(format!("as of {}, {holder}", ui::ago(at)))
    }

    pub(super) fn journal(&self) -> Journal {
        Journal::of(&self.ctx.paths, &self.state.key)
    }
}
