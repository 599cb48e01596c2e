//! `tfshim log`.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Session, Status};
use crate::run::journal::{Journal, Liveness, Run};
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The runs on every state
    #[arg(long)]
    all: bool,
    /// Only the newest N
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let paths = &session.ctx.paths;
    let journals = if options.all { Journal::all(paths) } else { vec![Journal::of(paths, &session.state()?.key)] };
    let mut runs: Vec<Run> = journals.iter().flat_map(Journal::runs).collect();
    runs.sort_by(|a, b| b.id.cmp(&a.id));
    runs.truncate(options.limit.unwrap_or(usize::MAX));
    if session.json {
        ui::print_json(&runs.iter().map(to_json).collect::<Vec<_>>())?;
    } else if runs.is_empty() {
        ui::print("No runs on record");
    } else {
        let mut heading =
            ["WHEN", "COMMAND", "VERSION", "COMMIT", "EXIT", "ADDED", "REMOVED", "SNAPSHOT BEFORE"].to_vec();
        heading.extend(options.all.then_some("STATE"));
        let heading: Vec<String> = heading.into_iter().map(str::to_owned).collect();
        let rows = runs.iter().map(|run| cells(run).into_iter().take(heading.len()).collect());
        ui::print_table(&std::iter::once(heading.clone()).chain(rows).collect::<Vec<_>>());
    }
    Ok(Status::Fine)
}

fn progress(run: &Run) -> &'static str {
    match run.exit_code {
        Some(_) => "finished",
        None if matches!(run.liveness(), Liveness::Running { .. }) => "running",
        None => "unfinished",
    }
}

fn cells(run: &Run) -> Vec<String> {
    vec![
        ui::local_time(run.started),
        run.command.clone(),
        format!("{} {}", run.binary, run.version.as_deref().unwrap_or_default()),
        run.git_commit.as_deref().and_then(|commit| commit.get(..8)).unwrap_or("-").to_owned(),
        run.exit_code.map_or(progress(run).to_owned(), |code| code.to_string()),
        run.added.count.to_string(),
        run.removed.count.to_string(),
        run.before.as_ref().map_or("-".to_owned(), ToString::to_string),
        run.state.clone(),
    ]
}

fn to_json(run: &Run) -> Value {
    json!({
        "id": run.id,
        "started": run.started,
        "finished": run.finished,
        "status": progress(run),
        "command": run.command,
        "dir": run.dir,
        "state": run.state,
        "workspace": run.workspace,
        "binary": run.binary,
        "version": run.version,
        "providers": run.providers,
        "git_commit": run.git_commit,
        "exit_code": run.exit_code,
        "added": run.added.addresses,
        "added_count": run.added.count,
        "removed": run.removed.addresses,
        "removed_count": run.removed.count,
        "before": run.before,
        "after": run.after,
    })
}
