//! Gathers what this machine knows about a remote lock that was found held.

use super::judge::{self, Evidence};
use super::{Lock, breaking};
use crate::context::Context;
use crate::ledger::OpenRun;
use crate::process::identity::{self, Machine, Process, ProcessId};
use crate::project::{Backend, StateRef};
use crate::terraform::lock_info::LockError;
use crate::{fs, ui};

/// A lock that is older than this many runs was taken by none of them.
const RUNS_SEARCHED: usize = 1000;

pub fn gather(lock: &Lock, backend: &Backend, error: LockError) -> Evidence {
    let is_this_run = |open: &OpenRun| open.run.visible_pid(open.run.shim) == Some(std::process::id());
    let open_runs: Vec<OpenRun> = lock.journal().open_runs().into_iter().filter(|open| !is_this_run(open)).collect();
    let runs = lock.journal().newest_runs(RUNS_SEARCHED);
    // macOS changes the host name with the network, so each name that a run here has had is ours.
    let here = Machine::this();
    let runs_here = runs.iter().filter(|run| run.machine.as_ref().is_some_and(|it| it.is_same_computer(&here)));
    let own_names = runs_here.map(|run| run.who.clone()).chain([identity::who(&lock.ctx.env)]).collect();
    let id = ui::quote(breaking::token(&error.holder));
    // Terraform can outlive all of tfshim's processes, and with them the run's lease.
    let mut dead = open_runs.iter().filter(|open| !open.liveness.is_running());
    let orphan = dead.find_map(|open| open.run.visible_pid(open.run.terraform));
    Evidence {
        unrecorded_pid: orphan.or_else(|| terraform_on_this_state(lock, &judge::latecomers(&open_runs, &error.holder))),
        ends_with_its_session: backend.has_session_lock(),
        break_stale: lock.state.tfshim(lock.ctx, "lock break"),
        break_by_id: lock.state.tfshim(lock.ctx, &format!("lock break --id={id}")),
        error,
        own_names,
        open_runs,
        runs,
    }
}

fn terraform_on_this_state(lock: &Lock, passed_over: &[ProcessId]) -> Option<u32> {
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
            && process.arguments().first().is_none_or(|argument| argument != "internal-plugin")
    };
    let uses_this_state = |process: &Process| {
        let ctx = process.env(&lock.ctx.env).map(|env| Context::load(env, None));
        ctx.is_some_and(|ctx| StateRef::current(&ctx).is_ok_and(|state| state.id == lock.state.id))
    };
    let mut processes = Process::all().into_iter().filter(|process| !passed_over.contains(&process.id));
    Some(processes.find(|process| is_terraform(process) && uses_this_state(process))?.id.pid)
}
