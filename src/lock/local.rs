//! The lock of a local state. The kernel keeps it, so it is either free or held by a live process.

use std::path::Path;

use anyhow::Result;

use super::{Holder, Lock, LockState, LockStatus};
use crate::ledger::OpenRun;
use crate::terraform::local_lock;
use crate::terraform::lock_info::LockInfo;
use crate::ui;

pub fn status(lock: &Lock, path: &Path) -> Result<LockStatus> {
    let info = LockInfo::beside(path);
    let Some(holder) = local_lock::holder(path)? else {
        let mut finding = LockStatus::without_holder(LockState::Free, "no process holds the file's lock".to_owned());
        finding.evidence.extend(leftover(path));
        return Ok(finding);
    };
    // Its shim is the one to signal, if it has one: that keeps count of the interrupts.
    let runs = lock.journal().open_runs();
    let is_holder = |open: &&OpenRun| holder.pid.is_some() && open.run.visible_pid(open.run.terraform) == holder.pid;
    let shim = runs.iter().find(is_holder).and_then(|open| open.run.visible_pid(open.run.shim));
    let stop =
        shim.or(holder.pid).map(|pid| format!(", or stop it cleanly with: kill -TERM {pid}")).unwrap_or_default();
    Ok(LockStatus {
        state: LockState::Held,
        holder: Some(Holder { info: info.unwrap_or_default(), pid: holder.pid }),
        evidence: vec![
            "it is a live run: a local lock ends with its process, and force-unlock does nothing to it".to_owned(),
        ],
        fix: Some(format!("wait for it to finish (-lock-timeout=10m waits for you){stop}")),
        is_bare_lease: false,
        is_held_here: true,
    })
}

/// Says what the information file is, when no lock goes with it.
pub fn leftover(state: &Path) -> Option<String> {
    let path = LockInfo::path_for(state);
    path.exists().then(|| format!("{} is a leftover of a run that died; it locks nothing", ui::path(&path)))
}
