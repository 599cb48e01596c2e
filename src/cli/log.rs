//! `tfshim log`.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Session, Status};
use crate::context::Context;
use crate::ledger::{Effect, Elsewhere, Hold, Journal, Run, SnapshotId};
use crate::project::name;
use crate::recorder::Records;
use crate::run::{Notice, Notices};
use crate::terraform::address;
use crate::ui::{self, Style, Table};

/// For the addresses of a change made elsewhere, in the table of all runs.
const LIST_LIMIT: usize = 5;
/// On a narrow terminal these go under their row, the first of them first.
const MINOR_COLUMNS: [&str; 5] = ["WHO", "VERSION", "COMMIT", "SNAPSHOT BEFORE", "STATE"];
const ELSEWHERE: &str = "changed elsewhere";

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Only the runs that touched this resource, or anything in this module
    address: Option<String>,
    /// The runs on every state
    #[arg(long)]
    all: bool,
    /// Only the newest N
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

struct Entry {
    run: Run,
    status: &'static str,
    /// The snapshot from the end of the last run here, and so from before any change made elsewhere.
    left_by_last: Option<SnapshotId>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let ctx = &session.ctx;
    let target = options.address.as_deref().map(str::trim);
    if let Some(target) = target {
        ensure!(
            address::covers(target, target),
            "{} is not the address of a resource or module\n\
             put one that has a key in single quotes, as in 'aws_instance.web[\"a\"]'",
            ui::inline(target)
        );
    }
    let journals = if options.all { ctx.ledger.journals() } else { vec![session.state()?.journal(ctx)] };
    let limit = options.limit.unwrap_or(usize::MAX);
    let mut runs = Vec::new();
    for journal in &journals {
        let settled = Records::settle_all(ctx, journal.state());
        Notices::printing(|notices| notices.tolerate("what killed runs did is left out", settled));
        runs.extend(target.map_or_else(|| journal.newest_runs(limit), |target| runs_touching(journal, target)));
    }
    runs.sort_by_key(|run| Reverse(run.seq));
    let entries: Vec<Entry> = runs.into_iter().take(limit).map(|run| Entry::new(ctx, run)).collect();
    // "No runs on record" would be false.
    if entries.is_empty()
        && let Some(problem) = ctx.ledger.take_problem()
    {
        return Err(problem);
    }

    match target {
        _ if session.json => ui::print_json(&entries.iter().map(|entry| entry.to_json(target)).collect::<Vec<_>>())?,
        None if entries.is_empty() => ui::print("No runs on record"),
        Some(target) if entries.is_empty() => {
            ui::print(format_args!("No run on record touched {}", ui::inline(target)))
        }
        None => {
            let heading = [
                "WHEN",
                "COMMAND",
                "WHO",
                "VERSION",
                "COMMIT",
                "EXIT",
                "ADDED",
                "REPLACED",
                "REMOVED",
                "SNAPSHOT BEFORE",
            ];
            print_table(ctx, &heading, &entries, options.all, Entry::rows);
            print_elsewhere(ctx, &entries, options.all);
        }
        Some(target) => {
            let heading = ["WHEN", "COMMAND", "WHO", "COMMIT", "WHAT", "ADDRESS", "SNAPSHOT BEFORE"];
            print_table(ctx, &heading, &entries, options.all, |entry| entry.rows_about(target));
        }
    }
    Ok(Status::Fine)
}

fn runs_touching(journal: &Journal, target: &str) -> Vec<Run> {
    // A step without a key covers every instance, so only the first two names are sure to be spelled alike.
    let second_dot = target.match_indices('.').nth(1).map(|(at, _)| at);
    let prefix = &target[..second_dot.into_iter().chain(target.find('[')).min().unwrap_or(target.len())];
    let mut runs = journal.runs_touching(prefix);
    for run in runs.iter().filter(|run| run.changes.is_cut()) {
        let when = ui::local_time(run.started);
        Notice::warning(format!("only part of what the run of {when} changed is known")).print();
    }
    runs.retain(|run| !touched(run, target).is_empty());
    runs
}

fn touched<'a>(run: &'a Run, target: &str) -> Vec<Touch<'a>> {
    let here = run.changes.all().map(|(address, effect)| Touch { address, effect, is_elsewhere: false });
    let elsewhere = run.changed_elsewhere.iter().flat_map(Elsewhere::all);
    let elsewhere = elsewhere.map(|(address, effect)| Touch { address, effect, is_elsewhere: true });
    here.chain(elsewhere).filter(|touch| address::covers(target, touch.address)).collect()
}

/// What happened to one resource.
struct Touch<'a> {
    address: &'a String,
    effect: Effect,
    is_elsewhere: bool,
}

impl Entry {
    fn new(ctx: &Context, run: Run) -> Self {
        let journal = ctx.ledger.journal(&run.state_id, None);
        let left_by_last = run.changed_elsewhere.as_ref().and_then(|_| journal.snapshot_left_before(&run));
        let status = ctx.ledger.progress(&run);
        Self { run, status, left_by_last }
    }

    fn rows(&self) -> Vec<Vec<String>> {
        let (run, changes) = (&self.run, &self.run.changes);
        let mut rows = vec![vec![
            ui::time_in_a_table(run.started),
            run.command.clone(),
            or_dash(Some(&run.who).filter(|who| !who.is_empty())),
            format!("{} {}", run.binary, run.version.as_deref().unwrap_or_default()),
            checkout(run),
            match (run.exit_code, run.hold) {
                (Some(code), Some(Hold::Stopped)) => format!("{code} (stopped)"),
                (Some(code), Some(Hold::Accepted)) => format!("{code} (accepted)"),
                (Some(code), None) => code.to_string(),
                (None, _) => self.status.to_owned(),
            },
            changes.added.count.to_string(),
            (changes.replaced.count + changes.recreated.count).to_string(),
            changes.removed.count.to_string(),
            or_dash(run.before.as_ref()),
        ]];
        if let Some(Elsewhere { added, removed, .. }) = &run.changed_elsewhere {
            let (added, removed, before) =
                (added.count.to_string(), removed.count.to_string(), or_dash(self.left_by_last.as_ref()));
            rows.push(
                ["before that", ELSEWHERE, "-", "-", "-", "-", &added, "-", &removed, &before]
                    .map(str::to_owned)
                    .into(),
            );
        }
        rows
    }

    fn rows_about(&self, target: &str) -> Vec<Vec<String>> {
        let (run, when) = (&self.run, ui::time_in_a_table(self.run.started));
        let row = |Touch { address, effect, is_elsewhere }: Touch| {
            let (who, before) = (or_dash(Some(&run.who).filter(|who| !who.is_empty())), or_dash(run.before.as_ref()));
            let cells = if is_elsewhere {
                [
                    &format!("by {when}"),
                    ELSEWHERE,
                    "-",
                    "-",
                    effect.word(),
                    address,
                    &or_dash(self.left_by_last.as_ref()),
                ]
                .map(str::to_owned)
            } else {
                [&when, &run.command, &who, &checkout(run), effect.word(), address, &before].map(str::to_owned)
            };
            cells.into()
        };
        touched(run, target).into_iter().map(row).collect()
    }

    fn to_json(&self, target: Option<&str>) -> Value {
        let (run, changes) = (&self.run, &self.run.changes);
        let mut replaced: Vec<&String> =
            changes.replaced.addresses.iter().chain(&changes.recreated.addresses).collect();
        replaced.sort();
        let elsewhere = run.changed_elsewhere.as_ref().map(|change| {
            json!({
                "from_serial": change.from_serial,
                "to_serial": change.to_serial,
                "added": change.added.addresses,
                "removed": change.removed.addresses,
                "before": self.left_by_last,
            })
        });
        let mut json = json!({
            "id": run.id,
            "started": run.started,
            "finished": run.finished,
            "status": self.status,
            "command": run.command,
            "dir": run.dir,
            "state": run.state,
            "workspace": run.workspace,
            "binary": run.binary,
            "version": run.version,
            "providers": run.providers,
            "who": run.who,
            "git_commit": run.git_commit,
            "git_branch": run.git_branch,
            "git_dirty": run.git_dirty,
            "var_files": run.var_files,
            "exit_code": run.exit_code,
            "held": run.hold,
            "added": changes.added.addresses,
            "added_count": changes.added.count,
            "removed": changes.removed.addresses,
            "removed_count": changes.removed.count,
            "replaced": replaced,
            "replaced_count": replaced.len(),
            "recreated": changes.recreated.addresses,
            "updated": changes.updated.addresses,
            "changed_elsewhere": elsewhere,
            "before": run.before,
            "after": run.after,
        });
        if let Some(target) = target {
            let to_json = |touch: Touch| json!({ "address": touch.address, "what": touch.effect, "elsewhere": touch.is_elsewhere });
            json["touched"] = touched(run, target).into_iter().map(to_json).collect();
        }
        json
    }
}

fn print_table(
    ctx: &Context,
    heading: &[&'static str],
    entries: &[Entry],
    with_state: bool,
    rows_of: impl Fn(&Entry) -> Vec<Vec<String>>,
) {
    let mut heading: Vec<&str> = heading.iter().copied().chain(with_state.then_some("STATE")).collect();
    // A person gets the three counts in one narrow column.
    let counts =
        heading.iter().position(|name| *name == "ADDED").filter(|_| ui::is_for_a_person()).map(|at| at..at + 3);
    if let Some(counts) = counts.clone() {
        heading.splice(counts, ["CHANGES"]);
    }
    let mut table = Table::new(&heading).minor(&MINOR_COLUMNS);
    for entry in entries {
        for mut row in rows_of(entry) {
            row.extend(with_state.then(|| name::in_a_report(ctx, &entry.run)));
            if let Some(counts) = counts.clone() {
                let changes = marked(&row[counts.clone()]);
                row.splice(counts, [changes]);
            }
            table.push(heading.iter().zip(row).map(|(column, cell)| style(column, &cell).of(cell)));
        }
    }
    table.print();
}

/// The numbers added, replaced and removed, with Terraform's marks for them: `+2 -/+1 -1`.
fn marked(counts: &[String]) -> String {
    let all = ["+", "-/+", "-"].iter().zip(counts).filter(|(_, count)| !["0", "-"].contains(&count.as_str()));
    let text = all.map(|(mark, count)| format!("{mark}{count}")).collect::<Vec<_>>().join(" ");
    or_dash(Some(text).filter(|text| !text.is_empty()))
}

fn style(column: &str, cell: &str) -> Style {
    match (column, cell) {
        ("EXIT", "0") => Style::Good,
        (_, "-") => Style::Dim,
        ("COMMAND", ELSEWHERE) | ("EXIT", "running" | "2") => Style::Warn,
        ("CHANGES", _) if cell.contains('-') => Style::Bad,
        ("CHANGES", _) | ("WHAT", "added") => Style::Good,
        ("EXIT", _) | ("WHAT", "removed") => Style::Bad,
        ("WHAT", _) => Style::Warn,
        _ => Style::Plain,
    }
}

fn print_elsewhere(ctx: &Context, entries: &[Entry], with_state: bool) {
    for Entry { run, .. } in entries {
        let Some(change) = &run.changed_elsewhere else { continue };
        let (when, from, to) = (ui::local_time(run.started), change.from_serial, change.to_serial);
        let state =
            if with_state && ui::is_for_a_person() { format!(": {}", name::of_run(ctx, run)) } else { String::new() };
        ui::print(format_args!("\nChanged elsewhere before {when}, from serial {from} to {to}{}", ui::inline(&state)));
        if change.added.count + change.removed.count == 0 {
            ui::print("  no address came or went; resources or outputs were changed in place, or replaced");
        }
        for (list, effect) in [(&change.added, Effect::Added), (&change.removed, Effect::Removed)] {
            for address in list.addresses.iter().take(LIST_LIMIT) {
                ui::print(format_args!("  {} {}", effect.word(), ui::inline(address)));
            }
            if list.count > LIST_LIMIT {
                ui::print(format_args!("  {} {} more, which --json lists", effect.word(), list.count - LIST_LIMIT));
            }
        }
    }
}

/// Such as `1a2b3c4d-dirty main`.
fn checkout(run: &Run) -> String {
    let commit = or_dash(run.git_commit.as_deref().and_then(|commit| commit.get(..8)));
    let dirty = if run.git_dirty == Some(true) && run.git_commit.is_some() { "-dirty" } else { "" };
    format!("{commit}{dirty} {}", run.git_branch.as_deref().unwrap_or_default())
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
