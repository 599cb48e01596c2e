//! The apply whose work is to be recovered, as the ledger has it.

use std::path::PathBuf;

use crate::adopt::Recorded;
use crate::context::Context;
use crate::ledger::Run;
use crate::project::{StateRef, modules};
use crate::recorder;
use crate::terraform::{Flavor, module};

/// The last one whose work is on the list, or else the last that was killed or failed half way. An apply that ended
/// later, at the lock or at its question, may have been given the wrong variables.
pub fn find(ctx: &Context, state: &StateRef) -> Option<Run> {
    let journal = state.journal(ctx);
    let mut runs = journal.runs();
    runs.extend(journal.dead_runs().into_iter().map(|open| open.run));
    runs.retain(|run| ["apply", "destroy"].contains(&run.command.as_str()) && run.exit_code != Some(0));
    let unsaved = recorder::unsaved(ctx, state);
    let is_on_the_list = |run: &Run| run.changes.all().any(|(address, _)| unsaved.lists(address));
    runs.into_iter()
        .filter(|run| !run.is_clean || run.changes.all().next().is_some())
        .max_by_key(|run| (is_on_the_list(run), run.seq))
}

/// A file of the configuration or of its variables that has been written since that apply began.
pub fn changed_file(ctx: &Context, state: &StateRef, flavor: Flavor) -> Option<PathBuf> {
    let run = find(ctx, state)?;
    let is_newer = |file: &PathBuf| {
        let written = file.metadata().and_then(|file| file.modified()).ok();
        let since_epoch = written.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        since_epoch.is_some_and(|time| {
            i128::try_from(time.as_millis()).is_ok_and(|it| it > i128::from(run.started.as_millisecond()))
        })
    };
    let configuration = modules::tree(ctx, flavor).into_iter().flat_map(|(_, dir)| module::config_files(&dir, flavor));
    let variable_files = run.var_files.iter().map(|name| ctx.dir.join(name)).filter(|file| !file.starts_with("/dev"));
    configuration.filter(|file| !recorder::imports::is_named_as_ours(file)).chain(variable_files).find(is_newer)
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
