//! The apply whose work is to be recovered, as the ledger has it.

use std::path::PathBuf;

use crate::adopt::Recorded;
use crate::context::Context;
use crate::ledger::Run;
use crate::project::StateRef;

/// The last one that was killed, or failed half way. An apply that failed later, at the lock or for want of a
/// variable, may have been given the wrong ones.
pub fn find(ctx: &Context, state: &StateRef) -> Option<Run> {
    let journal = state.journal(ctx);
    let mut runs = journal.runs();
    runs.extend(journal.dead_runs().into_iter().map(|open| open.run));
    runs.retain(|run| ["apply", "destroy"].contains(&run.command.as_str()) && run.exit_code != Some(0));
    runs.into_iter().filter(|run| !run.is_clean || run.changes.all().next().is_some()).max_by_key(|run| run.seq)
}

pub fn variables(ctx: &Context, state: &StateRef) -> Recorded {
    let run = find(ctx, state).unwrap_or_default();
    let locate =
        |name: &String| Some(ctx.project_dir().join(name)).filter(|it| it.is_file()).unwrap_or(ctx.dir.join(name));
    let is_pipe = |name: &&String| name.starts_with("/dev/") || name.starts_with("/proc/");
    Recorded {
        files: run.given_var_files.iter().map(locate).collect(),
        pipes: run.var_files.iter().filter(is_pipe).map(PathBuf::from).collect(),
        names: run.given_variables,
    }
}
