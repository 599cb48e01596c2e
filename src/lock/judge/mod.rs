//! Weighs the evidence about a held remote lock. Such a lock names no process, so it is called stale
//! only when a dead run of this user accounts for it and nothing alive could.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{Holder, LockState, LockStatus};
use crate::ledger::{Liveness, OpenRun, Run};
use crate::process::identity::ProcessId;
use crate::terraform::lock_info::{LockError, LockInfo};
use crate::ui;

/// A killed run may have lived this much longer than its last heartbeat shows.
const HEARTBEAT_SLACK: SignedDuration = SignedDuration::from_millis(300);

const PG_FIX: &str = "wait for it to finish; to see the session, run in psql:\n  \
    SELECT a.* FROM pg_locks l JOIN pg_stat_activity a USING (pid) WHERE locktype = 'advisory'";

pub struct Evidence {
    pub error: LockError,
    /// Each `user@host` that this user has had on this machine.
    pub own_names: BTreeSet<String>,
    /// The other runs on this state that are under way or died, oldest first.
    pub open_runs: Vec<OpenRun>,
    /// Every run on record, oldest first.
    pub runs: Vec<Run>,
    /// A live Terraform that uses this state, whether or not the ledger knows it.
    pub unrecorded_pid: Option<u32>,
    /// As on pg, where the lock belongs to a database connection.
    pub ends_with_its_session: bool,
    /// The commands that break the lock, as they must be typed where the user stands.
    pub break_stale: String,
    pub break_by_id: String,
}

pub fn judge(evidence: &Evidence) -> LockStatus {
    let LockError { holder: info, is_bare_lease } = &evidence.error;
    let held = |pid, evidence: Vec<String>, fix| LockStatus {
        state: LockState::Held,
        holder: Some(Holder { info: info.clone(), pid }),
        evidence,
        fix: Some(fix),
        is_bare_lease: *is_bare_lease,
        is_held_here: false,
    };
    if evidence.is_ours() != Some(false)
        && let Some((pid, reason)) = evidence.live_candidate()
    {
        let stop = pid.map(|pid| format!(", or stop it cleanly with: kill -TERM {pid}")).unwrap_or_default();
        return LockStatus { is_held_here: true, ..held(pid, vec![reason], format!("wait for it to finish{stop}")) };
    }
    if evidence.ends_with_its_session {
        let reasons = [
            "the holder is unknown: pg prints your own identity as Lock Info",
            "it is a live database session: the lock ends with its connection, and force-unlock does nothing to it",
        ];
        return held(None, reasons.map(str::to_owned).into(), PG_FIX.to_owned());
    }
    let reasons = match evidence.dead_holder() {
        Some(open) if open.run.locks_at_once => {
            let reasons =
                vec![death(open), "its user, host, version, operation and time all match the lock".to_owned()];
            let fix = format!("clear it with: {}", evidence.break_stale);
            return LockStatus { state: LockState::Stale, ..held(None, reasons, fix) };
        }
        Some(open) => vec![
            death(open),
            "it matches the lock, but was waiting for one or not locking, so the lock may be someone else's".to_owned(),
        ],
        None => evidence.why_not_stale(),
    };
    held(
        None,
        reasons,
        format!("wait, or ask the holder; only if their run is surely over, run: {}", evidence.break_by_id),
    )
}

/// The processes of the live runs that started after the lock was taken, and so cannot hold it.
pub fn latecomers(open_runs: &[OpenRun], info: &LockInfo) -> Vec<ProcessId> {
    let live = open_runs.iter().filter(|open| open.liveness.is_running());
    live.filter(|open| is_late(&open.run, info)).filter_map(|open| open.run.terraform).collect()
}

impl Evidence {
    /// `None` if the holder is unknown.
    fn is_ours(&self) -> Option<bool> {
        Some(self.own_names.contains(self.error.holder.who.as_ref()?))
    }

    /// A live process on this machine that could have taken the lock.
    fn live_candidate(&self) -> Option<(Option<u32>, String)> {
        for OpenRun { run, liveness, .. } in &self.open_runs {
            if let Liveness::Running { pid } = liveness
                && !is_late(run, &self.error.holder)
            {
                return Some((*pid, format!("it is a live run on this machine: {} in {}", run.command, run.dir)));
            }
        }
        Some((
            Some(self.unrecorded_pid?),
            "it may be a live run on this machine: that process is using this state".to_owned(),
        ))
    }

    fn dead_holder(&self) -> Option<&OpenRun> {
        let mut matching = self.open_runs.iter().filter(|open| accounts_for(open, &self.error.holder));
        // Another computer that shares this ledger may have the same user and host name, and be running still.
        let has_unseen_rival = matching.clone().any(|open| open.liveness == Liveness::GoneElsewhere);
        if has_unseen_rival { None } else { matching.rfind(|open| is_surely_dead(open)) }
    }

    fn why_not_stale(&self) -> Vec<String> {
        let with_last_death = |cause: &str| {
            let last_death = self.open_runs.iter().rfind(|open| is_surely_dead(open)).map(death);
            std::iter::once(cause.to_owned()).chain(last_death).collect()
        };
        match self.is_ours() {
            _ if self.error.is_bare_lease => with_last_death(
                "Azure has a lease on the blob but no lock metadata, so the holder is unknown and force-unlock cannot help",
            ),
            None => {
                with_last_death("the holder is unknown: with this backend and version, any Lock Info shown is your own")
            }
            Some(true) => vec![self.own_but_ended().unwrap_or_else(|| {
                "it has your user and host name, but no run on record here accounts for it: it may be another machine's"
                    .to_owned()
            })],
            Some(false) => vec!["it is someone else's, and their run may still be going".to_owned()],
        }
    }

    /// A run that ended by itself may have met a namesake's lock instead, so this is never proof.
    fn own_but_ended(&self) -> Option<String> {
        let run = self.runs.iter().rfind(|run| run.takes_lock && matches(run, run.finished, &self.error.holder))?;
        Some(format!(
            "it matches your {} in {}, started {}, which has ended: probably its unlock failed, as when a login expires",
            run.command,
            run.dir,
            ui::ago(run.started)
        ))
    }
}

fn is_surely_dead(open: &OpenRun) -> bool {
    matches!(open.liveness, Liveness::Gone | Liveness::Rebooted)
}

fn is_late(run: &Run, info: &LockInfo) -> bool {
    info.created.is_some_and(|created| run.started > created)
}

fn accounts_for(open: &OpenRun, info: &LockInfo) -> bool {
    let slack = if open.run.finished.is_some() { SignedDuration::ZERO } else { HEARTBEAT_SLACK };
    matches(&open.run, open.last_seen.checked_add(slack).ok(), info)
}

fn matches(run: &Run, end: Option<Timestamp>, info: &LockInfo) -> bool {
    info.who.as_ref() == Some(&run.who)
        && info.version.is_some()
        && info.version == run.version
        && info.is_taken_by(&run.command)
        && info.created.zip(end).is_some_and(|(created, end)| (run.started..=end).contains(&created))
}

fn death(open: &OpenRun) -> String {
    let run = &open.run;
    let end = match (open.liveness, run.exit_code) {
        (_, Some(code)) => format!("was cut short (exit {code})"),
        (Liveness::Rebooted, _) => "never finished, and the machine has restarted since".to_owned(),
        _ => "never finished, and its processes are gone".to_owned(),
    };
    format!("a dead run of yours: {} in {}, started {}, {end}", run.command, run.dir, ui::ago(run.started))
}
