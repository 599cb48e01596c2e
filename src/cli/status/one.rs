//! The state of this directory and workspace.

use anyhow::Result;
use serde::Serialize;

use super::{Item, LastRun, open_warnings, print_verdict};
use crate::backup::History;
use crate::cli::doctor::{self, Level};
use crate::cli::{Session, settings};
use crate::context::Context;
use crate::ledger::{Changes, LockSighting, SnapshotId};
use crate::project::{Place, StateRef, datadir, name};
use crate::terraform::{Version, local_lock, module};
use crate::ui::{self, Span, Style};
use crate::version::select;

/// Those of `doctor`'s checks that concern this project, and are quick.
const CHECKS: [&str; 6] = ["path", "binary", "settings", "lock-file", "runs", "state"];

#[derive(Debug, Default, Serialize)]
struct Overview {
    binary: &'static str,
    version: Option<Version>,
    workspace: String,
    state: Option<String>,
    name: Option<String>,
    last_run: Option<LastRun>,
    snapshots: usize,
    newest_snapshot: Option<SnapshotId>,
    problems: Vec<Item>,
    notes: Vec<Item>,
    not_checked: Vec<Item>,
    /// The version and the reason for it, as a sentence.
    #[serde(skip)]
    choice: String,
    #[serde(skip)]
    last_changes: Changes,
}

/// Returns whether anything needs attention.
pub fn show(session: &Session) -> Result<bool> {
    let overview = Overview::of(session);
    if session.json {
        ui::print_json(&overview)?;
    } else {
        overview.print();
    }
    Ok(!overview.problems.is_empty())
}

impl Overview {
    fn of(session: &Session) -> Self {
        let (ctx, flavor) = (&session.ctx, session.state_flavor());
        let mut overview = Self { binary: flavor.command(), workspace: datadir::workspace(ctx), ..Self::default() };
        // The check of the binary says why none can be chosen.
        if let Ok(explanation) = select::explain(ctx, flavor, &drop) {
            (overview.version, overview.choice) = (explanation.version, explanation.summary);
        }
        overview.add_findings(session);
        match session.state() {
            Ok(state) => overview.add_state(session, &state),
            Err(_) if session.obstacle().is_some() => {}
            Err(error) => {
                let message = format!("the state, because {error:#}");
                overview.not_checked.push(Item { check: "state", message, fix: None });
            }
        }
        if let Some(problem) = ctx.ledger.take_problem() {
            let message = format!("earlier runs are not known: {problem:#}");
            overview.problems.push(Item::new("ledger", message, ctx.tfshim("doctor")));
        }
        overview
    }

    fn add_findings(&mut self, session: &Session) {
        let untrusted: Vec<String> = session.ctx.config.projects.iter().filter_map(settings::untrusted_parts).collect();
        for doctor::CheckResult { check, level, message, fix } in doctor::findings(session, &CHECKS) {
            let list = match (check, level) {
                // The notes on runs are about other states, and about one that cannot be found.
                (_, Level::Ok) | ("runs" | "path", Level::Note) => continue,
                // The project is in order, however tfshim was reached.
                ("path", _) => &mut self.notes,
                (_, Level::Problem) => &mut self.problems,
                (_, Level::Note) if untrusted.contains(&message) => &mut self.problems,
                (_, Level::Note) => &mut self.notes,
            };
            list.push(Item { check, message, fix });
        }
    }

    fn add_state(&mut self, session: &Session, state: &StateRef) {
        let (ctx, journal) = (&session.ctx, state.journal(&session.ctx));
        let mut ids = History::of(&ctx.paths, &state.id).ids();
        (self.snapshots, self.newest_snapshot) = (ids.len(), ids.pop());
        if let Some(run) = journal.newest_runs(1).pop() {
            let warnings = open_warnings(&journal, &run);
            self.problems.extend(warnings.map(|message| Item::new("guard", message, state.tfshim(ctx, "guard show"))));
            (self.last_run, self.last_changes) = (Some(LastRun::of(ctx, &run)), run.changes);
        }
        (self.state, self.name) = (Some(state.label.clone()), Some(name_of(ctx, state)));

        let ask = state.tfshim(ctx, "lock status");
        match &state.place {
            Place::Remote(_) => {
                if let Some(LockSighting { at, .. }) = journal.lock_sighting() {
                    self.notes.push(Item::new(
                        "lock",
                        format!("the state was locked when this machine last looked, {}", ui::ago(at)),
                        &ask,
                    ));
                }
                let message = "the lock, and what others have done to the state; both need the network";
                self.not_checked.push(Item::new("lock", message, ask));
            }
            Place::File(path) => match local_lock::holder(path) {
                Ok(Some(_)) => self.notes.push(Item::new("lock", "a live run holds the state's lock", ask)),
                Err(error) => self.not_checked.push(Item::new("lock", format!("the lock: {error:#}"), ask)),
                Ok(None) if !path.exists() && module::config_files(&ctx.dir, session.flavor).is_empty() => {
                    let message = "other directories; this one has no Terraform files";
                    self.not_checked.push(Item::new("state", message, "tfshim status --all"));
                }
                Ok(None) => {}
            },
        }
    }

    fn print(&self) {
        let line =
            |label: &str, value: &[Span]| ui::print_spans(&[&[Style::Dim.of(format!("{label:11}"))], value].concat());
        let or_else =
            |text: &str, otherwise: &str| Span::from(ui::inline(if text.is_empty() { otherwise } else { text }));
        line("Version", &[or_else(&self.choice, "none can be chosen")]);
        line("Workspace", &[Style::Strong.of(ui::inline(&self.workspace))]);
        line("State", &[or_else(self.name.as_deref().unwrap_or_default(), "not known")]);
        if self.state.is_some() {
            line("Last run", &self.describe_last_run());
            line("Snapshot", &[self.describe_snapshots().into()]);
        }
        let [problems, notes, unchecked] =
            [&self.problems, &self.notes, &self.not_checked].map(|items| items.iter().collect::<Vec<_>>());
        print_verdict(&problems, &notes, &unchecked);
    }

    fn describe_last_run(&self) -> Vec<Span> {
        let Some(run) = &self.last_run else { return vec!["none on this machine".into()] };
        let Changes { added, removed, replaced, recreated, updated } = &self.last_changes;
        let counts = [
            (added.count, "added"),
            (updated.count, "changed"),
            (replaced.count + recreated.count, "replaced"),
            (removed.count, "removed"),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
        let start = format!("{}, {}: ", ui::inline(&run.command), ui::ago(run.started));
        vec![start.into(), run.result(), counts.collect::<String>().into()]
    }

    fn describe_snapshots(&self) -> String {
        let Some(id) = &self.newest_snapshot else { return "none".to_owned() };
        let age = id.time().map(|time| format!(", {}", ui::ago(time))).unwrap_or_default();
        format!("{id}{age} ({} kept)", self.snapshots)
    }
}

fn name_of(ctx: &Context, state: &StateRef) -> String {
    let project = name::from_home(ctx, ctx.project_dir());
    match &state.place {
        Place::Remote(backend) => format!("{project}, in the {} backend", ui::inline(&backend.kind)),
        Place::File(path) if ctx.unit().is_some() && path.starts_with(&ctx.dir) => {
            format!("{project}, in Terragrunt's working copy")
        }
        Place::File(path) => name::from_home(ctx, path),
    }
}
