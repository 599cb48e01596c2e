//! Weighs the evidence about a held lock. A remote lock names no process, so it is called stale only
//! when a dead run of this user accounts for it and nothing alive could.

use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{Finding, Holder, Lock, Verdict, breaking};
use crate::context::Context;
use crate::process::identity::{self, Process};
use crate::project::{Backend, StateRef};
use crate::run::journal::{Journal, Liveness, OpenRun, Run};
use crate::terraform::local_lock;
use crate::terraform::lock_info::{LockError, LockInfo};
use crate::{fs, ui};

/// A killed run may have lived this much longer than its last heartbeat shows.
const HEARTBEAT_SLACK: SignedDuration = SignedDuration::from_millis(300);

pub fn local(lock: &Lock, path: &Path) -> Result<Finding> {
    let info = LockInfo::beside(path);
    let Some(holder) = local_lock::holder(path)? else {
        let mut finding = Finding::without_holder(Verdict::Free, "no process holds the file's lock".to_owned());
        finding.evidence.extend(leftover(path));
        return Ok(finding);
    };
    // Its shim is the one to signal, if it has one: that keeps count of the interrupts.
    let runs = Journal::of(&lock.ctx.paths, &lock.state.key).open_runs();
    let is_holder = |open: &&OpenRun| open.run.terraform.is_some_and(|process| Some(process.pid) == holder.pid);
    let shim = runs.iter().find(is_holder).and_then(|open| open.run.shim).filter(|shim| shim.is_running());
    let stop = shim
        .map(|shim| shim.pid)
        .or(holder.pid)
        .map(|pid| format!(", or stop it cleanly with: kill -TERM {pid}"))
        .unwrap_or_default();
    Ok(Finding {
        state: Verdict::Held,
        holder: Some(Holder { info: info.unwrap_or_default(), pid: holder.pid }),
        evidence: vec![
            "it is a live run: a local lock ends with its process, and force-unlock does nothing to it".to_owned(),
        ],
        fix: Some(format!("wait for it to finish (-lock-timeout=10m waits for you){stop}")),
        is_bare_lease: false,
    })
}

/// Says what the information file is, when no lock goes with it.
pub fn leftover(state: &Path) -> Option<String> {
    let path = LockInfo::path_for(state);
    path.exists().then(|| format!("{} is a leftover of a run that died; it locks nothing", ui::path(&path)))
}

pub fn remote(lock: &Lock, backend: &Backend, error: LockError) -> Finding {
    let LockError { holder: info, is_bare_lease } = error;
    let runs = Journal::of(&lock.ctx.paths, &lock.state.key).open_runs();
    let is_ours = info.who.as_ref().map(|who| *who == identity::who(&lock.ctx.env));
    let held = |pid, evidence: Vec<String>, fix| Finding {
        state: Verdict::Held,
        holder: Some(Holder { info: info.clone(), pid }),
        evidence,
        fix: Some(fix),
        is_bare_lease,
    };

    if let Some((pid, evidence)) = live_candidate(lock, &runs, &info).filter(|_| is_ours != Some(false)) {
        return held(
            Some(pid),
            vec![evidence],
            format!("wait for it to finish, or stop it cleanly with: kill -TERM {pid}"),
        );
    }
    if backend.has_session_lock() {
        let evidence = "the holder is unknown: pg prints your own identity as Lock Info. It is a live database \
                        session, since the lock ends with its connection, and force-unlock does nothing to it";
        return held(None, vec![evidence.to_owned()], breaking::PG_FIX.to_owned());
    }

    let dead = runs.iter().rfind(|open| open.liveness.is_dead() && accounts_for(open, &info));
    // A container or another machine that shares this journal may have the same user and host name.
    let has_unseen_rival = runs.iter().any(|open| open.liveness == Liveness::OutOfSight && accounts_for(open, &info));
    let dead = dead.filter(|_| !has_unseen_rival);
    if let Some(open) = dead.filter(|open| open.run.locks_at_once) {
        let evidence = vec![death(open), "its user, host, version, operation and time all match the lock".to_owned()];
        let fix = format!("clear it with: {}", lock.state.tfshim(lock.ctx, "lock break"));
        return Finding { state: Verdict::Stale, ..held(None, evidence, fix) };
    }
    let last_death = runs.iter().rfind(|open| open.liveness.is_dead()).map(death);
    let evidence = match (dead, is_ours) {
        (Some(open), _) => vec![
            death(open),
            "it matches the lock, but was waiting for one or not locking, so the lock may be someone else's".to_owned(),
        ],
        _ if is_bare_lease => {
            let cause = "Azure has a lease on the blob but no lock metadata, as a kill or a failed release leaves \
                         it; the holder is unknown and force-unlock cannot help";
            std::iter::once(cause.to_owned()).chain(last_death).collect()
        }
        (_, None) => {
            let cause = "the holder is unknown: with this backend and version, any Lock Info shown is your own";
            std::iter::once(cause.to_owned()).chain(last_death).collect()
        }
        (_, Some(true)) => vec![own_but_ended(lock, &info).unwrap_or_else(|| {
            "it has your user and host name, but no run on record here accounts for it: it may be another machine's"
                .to_owned()
        })],
        (_, Some(false)) => vec!["it is someone else's, and their run may still be going".to_owned()],
    };
    let command = lock.state.tfshim(lock.ctx, &format!("lock break --id={}", ui::quote(breaking::token(&info))));
    held(None, evidence, format!("wait, or ask the holder; only if their run is surely over, run: {command}"))
}

/// A live process on this machine that could have taken the lock.
fn live_candidate(lock: &Lock, runs: &[OpenRun], info: &LockInfo) -> Option<(u32, String)> {
    let is_late = |started: Timestamp| info.created.is_some_and(|created| started > created);
    let mut latecomers = Vec::new();
    for open in runs.iter().filter(|open| open.run.shim.is_none_or(|shim| shim.pid != std::process::id())) {
        match open.liveness {
            Liveness::Running { .. } if is_late(open.run.started) => latecomers.extend(open.run.terraform),
            Liveness::Running { pid } => {
                let (command, dir) = (&open.run.command, &open.run.dir);
                return Some((pid, format!("it is a live run on this machine: {command} in {dir}")));
            }
            _ => {}
        }
    }
    // A run that bypassed the shim has no record, and before 1.1 the lock is held by a child process
    // that outlives the recorded one.
    let ours = std::env::current_exe().ok();
    let is_terraform = |process: &Process| {
        let executable = process.executable();
        let is_shim =
            executable == ours || executable.as_deref().is_some_and(|path| fs::file_name(path).starts_with("tfshim"));
        ["terraform", "tofu"].iter().any(|name| process.name.starts_with(name))
            && !process.name.starts_with("terraform-")
            && !is_shim
            // Before 0.15 a provisioner is the same program again. It holds no lock, and outlives a killed run.
            && process.first_argument().is_none_or(|argument| argument != "internal-plugin")
    };
    let uses_this_state = |process: &Process| {
        let ctx = process.env(&lock.ctx.env).map(|env| Context::load(env, None));
        ctx.is_some_and(|ctx| StateRef::current(&ctx).is_ok_and(|state| state.key == lock.state.key))
    };
    let mut processes = Process::all().into_iter().filter(|process| !latecomers.contains(&process.id));
    let pid = processes.find(|process| is_terraform(process) && uses_this_state(process))?.id.pid;
    Some((pid, "it may be a live run on this machine: that process is using this state".to_owned()))
}

/// A run that ended by itself may have met a namesake's lock instead, so this is never proof.
fn own_but_ended(lock: &Lock, info: &LockInfo) -> Option<String> {
    let runs = Journal::of(&lock.ctx.paths, &lock.state.key).runs();
    let run = runs.iter().rfind(|run| run.takes_lock && matches(run, run.finished, info))?;
    Some(format!(
        "it matches your {} in {}, started {}, which has ended: probably its unlock failed, as when a login expires",
        run.command,
        run.dir,
        ui::ago(run.started)
    ))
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
