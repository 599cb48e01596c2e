//! One row for each state. There can be thousands, so each is first screened by a query and a few file names,
//! and only one that stands out is read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use super::{Item, LastRun, open_warnings, print_verdict};
use crate::backup::History;
use crate::backup::errored::Errored;
use crate::cli::Session;
use crate::context::Context;
use crate::guard::inventory;
use crate::ledger::{OpenRun, Run, StateId, StateLoss};
use crate::project::{StateRef, datadir, name};
use crate::recorder::Records;
use crate::terraform::local_lock;
use crate::terraform::state::{Content, ERRORED_FILE};
use crate::ui::{self, Span, Style, Table};

#[derive(Debug, Default, Serialize)]
struct Row {
    binary: Option<String>,
    version: Option<String>,
    workspace: Option<String>,
    state: Option<String>,
    name: String,
    dir: String,
    last_run: Option<LastRun>,
    /// Counted for `--json` only, since that lists a directory for each state.
    snapshots: usize,
    problems: Vec<Item>,
}

/// What makes a state worth a closer look.
struct Signs {
    dead_runs: BTreeMap<StateId, Vec<Run>>,
    with_records: BTreeSet<StateId>,
    with_loss: BTreeSet<StateId>,
    with_findings: BTreeSet<StateId>,
}

/// With `units`, only the states below this directory. Returns whether anything needs attention.
pub fn show(session: &Session, units: &[PathBuf]) -> Result<bool> {
    let ctx = &session.ctx;
    let (mut states, signs) = gather(ctx);
    if !units.is_empty() {
        states.retain(|run| name::project_of(run).starts_with(&ctx.dir));
    }
    let name_of = |project: &Path, run: Option<&Run>| match (project.strip_prefix(&ctx.dir), run) {
        (Ok(below), _) if !units.is_empty() && !below.as_os_str().is_empty() => {
            name::with_workspace(ui::path(below), run.map_or("", |run| &run.workspace))
        }
        (_, Some(run)) => name::of_run(ctx, run),
        (_, None) => ui::path(project),
    };
    let mut rows: Vec<Row> =
        states.iter().map(|run| Row::new(session, run, name_of(name::project_of(run), Some(run)), &signs)).collect();
    let known: BTreeSet<&Path> = states.iter().map(name::project_of).collect();
    let unknown = units.iter().filter(|unit| !known.contains(unit.as_path()));
    rows.extend(unknown.map(|unit| Row { name: name_of(unit, None), dir: ui::path(unit), ..Row::default() }));
    rows.sort_by(|a, b| (&a.name, &a.state).cmp(&(&b.name, &b.state)));
    tell_namesakes_apart(&mut rows);
    // A list without the dead runs would be a false all-clear.
    if let Some(problem) = ctx.ledger.take_problem() {
        return Err(problem);
    }

    if session.json {
        ui::print_json(&rows)?;
    } else {
        print(&rows);
    }
    Ok(rows.iter().any(|row| !row.problems.is_empty()))
}

/// Each state, as its last run knew it.
fn gather(ctx: &Context) -> (Vec<Run>, Signs) {
    let (mut states, with_loss, with_records) = std::thread::scope(|scope| {
        let listing = std::thread::Builder::new().spawn_scoped(scope, || Records::states_with_any(&ctx.paths));
        let (states, with_loss) = (ctx.ledger.last_runs(), ctx.ledger.states_with_loss());
        let listed = listing.ok().and_then(|listing| listing.join().ok());
        (states, with_loss, listed.unwrap_or_else(|| Records::states_with_any(&ctx.paths)))
    });
    let mut dead_runs: BTreeMap<StateId, Vec<Run>> = BTreeMap::new();
    for OpenRun { run, .. } in ctx.ledger.open_runs().into_iter().filter(|open| !open.liveness.is_running()) {
        dead_runs.entry(run.state_id.clone()).or_default().push(run);
    }
    // A state may have no run in the log: its snapshot was taken by hand, or the ledger was lost.
    let logged: BTreeSet<&StateId> = states.iter().map(|run| &run.state_id).collect();
    let mut others: BTreeSet<StateId> = History::states(&ctx.paths).chain(with_records.iter().cloned()).collect();
    others.extend(dead_runs.keys().cloned());
    others.retain(|state| !logged.contains(state));
    let others: Vec<Run> =
        others.into_iter().filter_map(|state| outside_the_log(ctx, state, &dead_runs, &with_records)).collect();
    states.extend(others);
    (states, Signs { dead_runs, with_records, with_loss, with_findings: ctx.ledger.states_with_findings() })
}

/// Where a state is, in the form of a run that has no ID.
fn outside_the_log(
    ctx: &Context,
    state_id: StateId,
    dead_runs: &BTreeMap<StateId, Vec<Run>>,
    with_records: &BTreeSet<StateId>,
) -> Option<Run> {
    if let Some(run) = dead_runs.get(&state_id).and_then(|runs| runs.last()) {
        return Some(run.clone());
    }
    let history = History::of(&ctx.paths, &state_id);
    let Some(newest) = history.ids().pop().map(|id| history.describe(&id, &ctx.config)) else {
        return with_records.contains(&state_id).then(|| Run {
            state: format!("state {state_id}"),
            state_id,
            ..Run::default()
        });
    };
    Some(Run { state_id, ..newest.origin() })
}

impl Row {
    fn new(session: &Session, run: &Run, name: String, signs: &Signs) -> Self {
        let ctx = &session.ctx;
        let item = |(check, message): (&'static str, String)| Item::new(check, message, closer_look(ctx, run));
        Self {
            binary: (!run.binary.is_empty()).then(|| run.binary.clone()),
            version: run.version.clone(),
            workspace: Some(run.workspace.clone()),
            state: Some(run.state.clone()),
            name,
            dir: ui::path(name::project_of(run)),
            last_run: (!run.id.is_empty()).then(|| LastRun::of(ctx, run)),
            snapshots: if session.json { History::of(&ctx.paths, &run.state_id).ids().len() } else { 0 },
            problems: problems(ctx, run, signs).into_iter().map(item).collect(),
        }
    }
}

fn problems(ctx: &Context, run: &Run, signs: &Signs) -> Vec<(&'static str, String)> {
    let (id, file) = (&run.state_id, run.state_file.as_ref().map(|_| Path::new(&run.state)));
    let is_missing = file.is_some_and(|file| !file.metadata().is_ok_and(|file| file.len() > 0));
    // A project that was deleted or moved has taken its local state along.
    if is_missing && !name::project_of(run).exists() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    // A run that only read matters only for the lock that it may have left.
    let matters = |dead: &&Run| dead.writes_state || file.is_none();
    if let Some(dead) = signs.dead_runs.get(id).and_then(|runs| runs.iter().rfind(matters)) {
        problems.push(("runs", format!("{} did not finish", ui::inline(&dead.command))));
    }
    if signs.with_records.contains(id) && Records::any_is_unsettled(ctx, id) {
        problems.push(("runs", "an apply's work may be missing from the state".to_owned()));
    }
    if (is_missing || signs.with_loss.contains(id)) && is_lost(ctx, run, file) {
        problems.push(("state", "the state is gone, empty or another one".to_owned()));
    }
    if signs.with_findings.contains(id) {
        problems.extend(open_warnings(&ctx.ledger.journal(id, None), run).map(|message| ("guard", message)));
    }
    let dir = Path::new(&run.dir);
    if dir.is_absolute() && dir.join(ERRORED_FILE).exists() && Errored::find(&ctx.at(dir)).is_some() {
        problems.push(("runs", format!("Terraform left {ERRORED_FILE}")));
    }
    problems
}

/// A remote state has no `file`, and is judged by what its last run found.
fn is_lost(ctx: &Context, run: &Run, file: Option<&Path>) -> bool {
    // The inventory is filed under the ID alone, so no backend has to be looked up.
    let state = StateRef { id: run.state_id.clone(), ..StateRef::file(Path::new(&run.state), &run.workspace) };
    let inventory = inventory::load(ctx, &state);
    let loss = match file {
        // Terraform empties the file each time that it writes it.
        Some(file) if local_lock::holder(file).is_ok_and(|holder| holder.is_some()) => None,
        Some(file) => Content::of_file(file).ok().and_then(|content| inventory.loss_in(&content)),
        None => inventory.loss,
    };
    loss.is_some_and(|loss| loss != StateLoss::Emptied)
}

/// The command that tells more, with the cure.
fn closer_look(ctx: &Context, run: &Run) -> String {
    let Some(dir) = [Path::new(&run.dir), name::project_of(run)].into_iter().find(|dir| dir.is_dir()) else {
        return "in a checkout of that project, run: tfshim status".to_owned();
    };
    let there = ctx.at(dir);
    let file = name::own_file(run).map(|file| format!(" --state={}", ui::quote(file))).unwrap_or_default();
    format!("{}{}{file}", datadir::variables(&there, &run.workspace), there.tfshim("status"))
}

/// One directory can be initialised for one backend key after another.
fn tell_namesakes_apart(rows: &mut [Row]) {
    for namesakes in rows.chunk_by_mut(|a, b| a.name == b.name).filter(|rows| rows.len() > 1) {
        for row in namesakes {
            row.name = format!("{} [{}]", row.name, row.state.as_deref().unwrap_or_default());
        }
    }
}

fn print(rows: &[Row]) {
    if rows.is_empty() {
        return ui::print("No state has been used through tfshim on this machine");
    }
    let mut table = Table::new(&["STATE", "STATUS", "LAST RUN", "WHEN", "RESULT", "VERSION"])
        .minor(&["VERSION", "RESULT"])
        .dispensable("VERSION");
    for row in rows {
        let status = if row.problems.is_empty() { "-".into() } else { Style::Bad.of("attention") };
        let version = [&row.binary, &row.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let run: Vec<Span> = match &row.last_run {
            Some(run) => vec![(&run.command).into(), ui::ago(run.started).into(), run.result(), version.into()],
            None => vec![Style::Dim.of("none here")],
        };
        table.push([(&row.name).into(), status].into_iter().chain(run));
    }
    table.print();

    let summary = |row: &Row| {
        let messages: Vec<&str> = row.problems.iter().map(|problem| problem.message.as_str()).collect();
        let Item { check, fix, .. } = row.problems.first()?;
        Some(Item { check, message: format!("{}: {}", row.name, messages.join("; ")), fix: fix.clone() })
    };
    let problems: Vec<Item> = rows.iter().filter_map(summary).collect();
    let unchecked = [
        Item::new("project", "each project's version, settings and lock file", "tfshim -C DIR status"),
        Item::new("lock", "locks and remote states, which need the network", "tfshim -C DIR lock status"),
    ];
    print_verdict(&problems.iter().collect::<Vec<_>>(), &[], &unchecked.each_ref());
}
