//! Clears a lock, on the user's word only.

use anyhow::{Context, Result, bail, ensure};

use super::{Lock, LockState, LockStatus, azure};
use crate::driver::{BackendAccess, helper_limit};
use crate::process::helper;
use crate::project::advice;
use crate::terraform::lock_info::LockInfo;

/// What the user must type or pass to break a lock that is not shown to be stale.
pub fn token(info: &LockInfo) -> &str {
    info.id.as_deref().unwrap_or("unknown")
}

impl Lock<'_> {
    /// Fails, saying why, for a lock that no answer of the user's can break.
    pub fn ensure_breakable(&self, finding: &LockStatus) -> Result<()> {
        ensure!(finding.state != LockState::Unknown, "nothing was unlocked, because the lock could not be checked");
        if self.state.backend().is_none_or(|backend| backend.has_session_lock()) {
            bail!("force-unlock does nothing on this backend: the lock ends when its holder does");
        }
        if finding.is_held_here {
            let pid = finding.holder.as_ref().and_then(|holder| holder.pid);
            let place = pid.map_or_else(|| "in another container".to_owned(), |pid| format!("pid {pid}"));
            bail!("the lock of a live run on this machine ({place}) is never broken");
        }
        Ok(())
    }

    /// Breaks the lock that `agreed` describes, and no other, and checks that it is gone.
    pub fn break_as_agreed(&self, agreed: &LockStatus) -> Result<()> {
        // The question may have stood for minutes, and an http backend unlocks whatever ID it is given.
        let now = self.status();
        if now.state == LockState::Free {
            return Ok(());
        }
        if (now.state, &now.holder, now.is_bare_lease) != (agreed.state, &agreed.holder, agreed.is_bare_lease) {
            bail!("nothing was unlocked, because the lock has changed: {}", now.describe(self.state));
        }
        let backend = self.state.backend().context("a local lock cannot be broken")?;
        if agreed.is_bare_lease {
            azure::break_lease(self, backend)?;
        } else {
            let id = agreed.holder.as_ref().map_or("unknown", |holder| token(&holder.info));
            let unlocked = BackendAccess::attempt(self.ctx, self.binary, backend, |access| {
                let mut command = access.command(&self.state.workspace, &["force-unlock", "-force", "--", id]);
                Ok(helper::run_uninterruptible(&mut command, helper_limit(self.ctx))?.status.success().then_some(()))
            })?;
            let by_hand =
                advice::terraform(self.ctx, self.binary.flavor, &format!("force-unlock -- {}", crate::ui::quote(id)));
            unlocked.with_context(|| format!("force-unlock failed; to see why, run: {by_hand}"))?;
        }
        let after = self.status();
        self.remember(&after);
        ensure!(after.state == LockState::Free, "after the unlock, {}", after.describe(self.state));
        Ok(())
    }
}
