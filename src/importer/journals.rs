//! Reads one state's journal as formats 1 and 2 wrote it: a log, a file for each open run, and a file for each fact.
//! A damaged line or file is passed over, and stays in `released/`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::findings;
use crate::backup::History;
use crate::context::Context;
use crate::fs;
use crate::ledger::{
    Changes, Import, Inventory, LeftState, Milestone, Note, Run, RunEntry, RunPlace, Sequence, SnapshotId, StateId,
    StateWrite,
};
use crate::run::effects;
use crate::terraform::state::Summary;
use crate::terraform::{Flavor, address};

/// The files beside the snapshots that the ledger has replaced.
pub const IN_HISTORY: [&str; 2] = ["previous.json", "lineages.json"];

pub struct OldFiles {
    pub journal: PathBuf,
    pub backups: PathBuf,
}

#[derive(Deserialize)]
struct OldVersions {
    product: String,
    version: Option<String>,
    providers: BTreeMap<String, String>,
    #[serde(default)]
    is_plan: bool,
}

#[derive(Deserialize)]
struct OldEnvironment {
    project: String,
    label: String,
    is_default_workspace: bool,
    names: Vec<String>,
    files: Vec<String>,
}

#[derive(Deserialize)]
struct OldPlan {
    sha256: String,
    files: Vec<String>,
}

#[derive(Deserialize)]
struct OldInventory {
    updated: Timestamp,
    #[serde(flatten)]
    inventory: Inventory,
}

impl OldFiles {
    /// Fails if a file is there but cannot be opened, as when a container has left it to root.
    pub fn check_access(&self) -> Result<()> {
        check_access(&self.journal)?;
        IN_HISTORY.iter().try_for_each(|name| check_access(&self.backups.join(name)))
    }

    /// The state's snapshots must be in its history already.
    pub fn import(&self, ctx: &Context, import: &Import, state: &StateId) -> Result<()> {
        let history = History::of(&ctx.paths, state);
        let numbered = |run: Run| Run { seq: sequence_at(run.started), state_id: state.clone(), ..run };
        let mut last_apply = Run::default();
        for mut run in self.logged_runs().map(numbered) {
            if run.changes.is_cut() {
                run.changes = changes_from_snapshots(ctx, &history, &run).unwrap_or(run.changes);
            }
            if ["apply", "destroy"].contains(&run.command.as_str()) && run.exit_code == Some(0) {
                last_apply = Run { changes: Changes::default(), changed_elsewhere: None, ..run.clone() };
            }
            import.add(RunEntry::new(run), RunPlace::Log)?;
        }
        for path in fs::list(&self.journal.join("open")) {
            let Some(mut run) = read::<Run>(&path).map(numbered) else { continue };
            run.lineage = run.before.as_ref().and_then(|id| history.lineage_of(id, &ctx.config)).unwrap_or_default();
            ctx.ledger.note_last_seen(&run, fs_err::metadata(&path)?.modified()?)?;
            import.add(RunEntry::new(run), RunPlace::Open)?;
        }
        // The old facts name no run, so each gets a placeholder, dated by its file.
        for (name, run, milestones) in self.milestones(last_apply) {
            let written = self.fact_path(name).metadata()?.modified()?.try_into()?;
            let id = format!("{name} {written} {milestones:?}");
            let mut entry = RunEntry::new(Run { id, seq: sequence_at(written), state_id: state.clone(), ..run });
            milestones.into_iter().for_each(|milestone| entry.note(Note::Reached(milestone)));
            import.add(entry, RunPlace::Hidden)?;
        }
        self.notes(&history).into_iter().try_for_each(|note| import.note(state, note))
    }

    /// A damaged line hides no other.
    fn logged_runs(&self) -> impl Iterator<Item = Run> {
        let log = std::fs::File::open(self.journal.join("runs.jsonl")).into_iter();
        let lines = log.flat_map(|file| BufReader::new(file).split(b'\n')).map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// Each with the name of the fact that tells of it.
    fn milestones(&self, last_apply: Run) -> Vec<(&'static str, Run, Vec<Milestone>)> {
        let with_versions = |old: OldVersions, run: Run| {
            let flavor = if old.product == Flavor::Tofu.product() { Flavor::Tofu } else { Flavor::Terraform };
            Run { binary: flavor.command().to_owned(), version: old.version, providers: old.providers, ..run }
        };
        let mut found = Vec::new();
        if let Some(binary) = self.fact("binary") {
            found.push(("binary", Run { binary, ..Run::default() }, vec![Milestone::Ran]));
        }
        if let Some(old) = self.fact("last-write") {
            found.push(("last-write", with_versions(old, Run::default()), vec![Milestone::Wrote]));
        }
        if let Some(old) = self.fact::<OldVersions>("last-apply") {
            let (run, milestones) = match old.is_plan {
                true => (Run { command: "plan".to_owned(), ..Run::default() }, vec![Milestone::Agreed]),
                false => (last_apply, vec![Milestone::Agreed, Milestone::Applied]),
            };
            found.push(("last-apply", with_versions(old, run), milestones));
        }
        if let Some(mut old) = self.fact::<OldEnvironment>("applied-var-files") {
            // The names were the workspace, or else the last parts of the state's address, from the end.
            let workspace = if old.is_default_workspace { "default".to_owned() } else { old.names.concat() };
            old.names.reverse();
            let (state, state_file) = (old.label, Some(old.names.join("/")));
            let run = Run {
                project: old.project,
                state,
                state_file,
                workspace,
                given_var_files: old.files,
                ..Run::default()
            };
            found.push(("applied-var-files", run, vec![Milestone::AppliedVarFiles]));
        }
        for old in self.fact::<Vec<OldPlan>>("planned-var-files").unwrap_or_default() {
            let run = Run { given_var_files: old.files, ..Run::default() };
            found.push(("planned-var-files", run, vec![Milestone::SavedPlan(old.sha256)]));
        }
        found
    }

    fn notes(&self, history: &History) -> Vec<Note> {
        let inventory = self.fact("inventory").map(|OldInventory { updated, inventory }| {
            let snapshot = history.ids().into_iter().rfind(|id| id.time() <= Some(updated));
            let resources =
                inventory.resources.into_iter().map(|(address, seen)| (respelled(&address), seen)).collect();
            Note::Inventory(Inventory { run: sequence_at(updated), snapshot, resources, ..inventory })
        });
        let previous = read::<Option<SnapshotId>>(&self.backups.join(IN_HISTORY[0]));
        let write = previous.map(|previous| Note::Wrote(StateWrite { previous, result: history.ids().pop() }));
        let left = self.fact("last-state").map(|mut left: LeftState| {
            left.addresses = left.addresses.map(|all| all.iter().map(|address| respelled(address)).collect());
            Note::Left(Some(left))
        });
        let lock = self.fact("lock").map(|lock| Note::Lock(Some(lock)));
        let review = self
            .fact("last-findings")
            .map(|old: Vec<_>| Note::Review(old.into_iter().map(findings::upgraded).collect()));
        let lineages: BTreeMap<String, String> = read(&self.backups.join(IN_HISTORY[1])).unwrap_or_default();
        let lineages = lineages.into_iter().map(|(lineage, fingerprint)| Note::LineageRead { lineage, fingerprint });
        [inventory, write, left, lock, review].into_iter().flatten().chain(lineages).collect()
    }

    fn fact<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        read(&self.fact_path(name))
    }

    fn fact_path(&self, name: &str) -> PathBuf {
        self.journal.join(format!("{name}.json"))
    }
}

fn check_access(path: &Path) -> Result<()> {
    match fs_err::File::open(path) {
        Err(error) if !fs::is_absent(&error) => Err(error.into()),
        _ => fs::list(path).iter().try_for_each(|entry| check_access(entry)),
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    fs::read_json(path).ok()?
}

/// Format 2 escaped some characters of a key in another way than Terraform does.
fn respelled(old: &str) -> String {
    address::normalize(old).into()
}

/// The old formats knew no order but the clock's. Any time gives a number below zero, and so before every new run.
fn sequence_at(time: Timestamp) -> Sequence {
    Sequence(time.as_microsecond() - (1 << 60))
}

/// Format 1 kept only the first hundred addresses of each list. `None` if a snapshot is gone, or cannot be opened.
fn changes_from_snapshots(ctx: &Context, history: &History, run: &Run) -> Option<Changes> {
    let load = |id: &Option<SnapshotId>, is_needed: bool| match id {
        Some(id) => Summary::read(history.open(id, &ctx.config).ok()?).ok(),
        None => (!is_needed).then(Summary::default),
    };
    let before = load(&run.before, run.changes.removed.count > 0)?;
    Some(effects::between(&before, &load(&run.after, run.changes.added.count > 0)?))
}
