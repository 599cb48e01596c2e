//! `tfshim backup list`.

use anyhow::Result;
use serde::Serialize;

use crate::backup::{History, Phase, Snapshot, is_encrypted};
use crate::cli::Session;
use crate::context::Context;
use crate::ledger::SnapshotId;
use crate::project::name;
use crate::ui::{self, Style, Table};

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    snapshot: Snapshot,
    history: String,
    file: String,
    encrypted: bool,
}

/// Newest first. A snapshot whose content is gone is reported, not listed.
pub fn rows(ctx: &Context, history: &History, ids: &[SnapshotId]) -> Vec<Row> {
    let reader = history.reader(&ctx.config);
    let row = |id: &SnapshotId| {
        let Ok(file) = reader.object(id) else {
            ui::note(format_args!("warning: the content of snapshot {id} is missing from {}", ui::path(history.dir())));
            return None;
        };
        let snapshot = reader.describe(id);
        Some(Row {
            snapshot,
            history: history.state().to_string(),
            file: ui::path(file),
            encrypted: is_encrypted(file),
        })
    };
    ids.iter().rev().filter_map(row).collect()
}

pub fn run(session: &Session, all: bool) -> Result<()> {
    let ctx = &session.ctx;
    let histories = if all { History::all(&ctx.paths) } else { vec![History::of(&ctx.paths, &session.state()?.id)] };
    let mut groups: Vec<Vec<Row>> = histories.iter().map(|history| rows(ctx, history, &history.ids())).collect();
    groups.retain(|rows| !rows.is_empty());
    if session.json {
        let mut rows: Vec<Row> = groups.into_iter().flatten().collect();
        rows.sort_by(|a, b| b.snapshot.id.cmp(&a.snapshot.id));
        return ui::print_json(&rows);
    }
    if groups.is_empty() {
        ui::print(if all { "No snapshots yet" } else { "No snapshots of this state yet; for other states, add --all" });
    }
    groups.sort_by(|a, b| b[0].snapshot.id.cmp(&a[0].snapshot.id));
    for (at, rows) in groups.iter().enumerate() {
        let Row { snapshot, history, .. } = rows.iter().find(|row| !row.snapshot.state.is_empty()).unwrap_or(&rows[0]);
        let (state, origin) = match (ui::is_for_a_person(), all) {
            (true, true) => (name::of_run(ctx, &snapshot.origin()), format!("  (history {history})")),
            (true, false) => (session.state()?.name, String::new()),
            (false, true) => (snapshot.state.clone(), format!("  (history {history}, last used in {})", snapshot.dir)),
            (false, false) => (snapshot.state.clone(), String::new()),
        };
        let gap = if at == 0 { "" } else { "\n" };
        ui::print_spans(&[gap.into(), Style::Strong.of(ui::inline(&state)), ui::inline(&origin).into()]);
        let mut table = Table::new(&["ID", "TAKEN", "WHEN", "SERIAL", "RESOURCES"]).minor(&["SERIAL"]);
        rows.iter().for_each(|row| table.push(cells(&row.snapshot)));
        table.print();
    }
    Ok(())
}

fn cells(snapshot: &Snapshot) -> Vec<String> {
    let command = &snapshot.command;
    let occasion = match snapshot.phase {
        Phase::Before => format!("before {command}"),
        Phase::After => format!("after {command}"),
        Phase::Checkpoint => format!("during {command}"),
        Phase::Errored => "errored.tfstate".to_owned(),
        Phase::Manual => "on request".to_owned(),
        Phase::Recovered => "unknown".to_owned(),
    };
    let number = |number: Option<u64>| number.map_or("?".to_owned(), |number| number.to_string());
    let resources = number(snapshot.resources.map(|count| count as u64));
    vec![snapshot.id.to_string(), ui::time_in_a_table(snapshot.created), occasion, number(snapshot.serial), resources]
}
