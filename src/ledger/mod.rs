//! What this machine knows of states and runs, in one SQLite database; see docs/storage.md.
//!
//! - It holds addresses, versions, paths and names, but no resource's ID and no value.
//! - Runs are in the order of a sequence number that each gets at its start, whatever the clock says.
//! - No method fails. A read that cannot be made finds nothing, a write is left out, and `take_problem` says why.

mod changes;
mod connection;
mod database;
mod elsewhere;
mod entry;
mod inventory;
mod journal;
mod lease;
mod lineages;
mod run;
mod snapshot_id;
mod state_id;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::{Connection, params};

pub use changes::{Addresses, Changes, Effect, Movement};
pub use elsewhere::{Elsewhere, LeftState};
pub use entry::{LockSighting, Milestone, Note, RunEntry, StateWrite};
pub use inventory::{Inventory, Sighting, StateLoss};
pub use journal::Journal;
pub use lease::{Lease, Liveness};
pub use lineages::Lineages;
pub use run::{Hold, OpenRun, Run, Sequence};
pub use snapshot_id::SnapshotId;
pub use state_id::StateId;
pub use writing::{Import, RunPlace};

use crate::paths::Paths;
use crate::ui;
use connection::Access;
use database::Files;

/// One step in the index for each state, where DISTINCT would visit each run. The last row is NULL.
const EACH_STATE: &str = "WITH RECURSIVE states (name) AS (SELECT min(state) FROM runs
    UNION ALL SELECT (SELECT min(state) FROM runs WHERE state > name) FROM states WHERE name IS NOT NULL)";

/// Its clones share one connection, which is opened at the first use.
#[derive(Clone, Debug)]
pub struct Ledger {
    files: Files,
    access: Arc<Mutex<Access>>,
}

impl Ledger {
    pub fn new(paths: &Paths) -> Self {
        Self::in_dir(paths.store("ledger"))
    }

    pub fn in_dir(dir: PathBuf) -> Self {
        let files = Files { dir };
        Self { access: Arc::new(Mutex::new(Access::new(files.clone()))), files }
    }

    pub fn path(&self) -> PathBuf {
        self.files.database()
    }

    /// Opens it on another thread, for a run that has other things to do first. Opening reads the whole write-ahead log.
    pub fn open_ahead(&self) {
        let ledger = self.clone();
        let _ = std::thread::Builder::new().spawn(move || ledger.runs("WHERE seq = ?", [0]));
    }

    /// For a command that promises to change nothing. Call it before the first use.
    pub fn forbid_writes(&self) {
        self.access().is_read_only = true;
    }

    /// The first thing that went wrong. One is given for each process, since the rest follow from it.
    pub fn take_problem(&self) -> Option<anyhow::Error> {
        let mut access = self.access();
        let is_told = access.is_problem_told;
        let problem = access.problem.take_if(|_| !is_told)?;
        access.is_problem_told = true;
        Some(problem)
    }

    /// Reads every page, so that `take_problem` tells of damage that no query has met yet.
    pub fn verify(&self) {
        self.read(|db| match db.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))?.as_str() {
            "ok" => Ok(()),
            _ => Err(rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), None)),
        });
        self.list_runs("WHERE NOT json_valid(detail)", []);
    }

    /// `fingerprint` is a digest of the credentials that lead to a remote state; see `Lineages`.
    pub fn journal(&self, state: &StateId, fingerprint: Option<&str>) -> Journal {
        Journal { ledger: self.clone(), state: state.clone(), fingerprint: fingerprint.map(str::to_owned) }
    }

    /// Of every state that has a run on record.
    pub fn journals(&self) -> Vec<Journal> {
        let select = format!("{EACH_STATE} SELECT name FROM states WHERE name IS NOT NULL");
        let states: Vec<StateId> = self.read(|db| db.prepare(&select)?.query_map([], |row| row.get(0))?.collect());
        states.iter().map(|state| self.journal(state, None)).collect()
    }

    /// The newest run in each state's log, with only what says where it ran and how it ended.
    pub fn last_runs(&self) -> Vec<Run> {
        let newest = "SELECT seq FROM runs WHERE state = name AND is_in_log ORDER BY seq DESC LIMIT 1";
        let filter = format!("WHERE seq IN ({EACH_STATE} SELECT ({newest}) FROM states)");
        self.read(|db| run::select_outlines(db, &filter)).into_iter().map(|row| self.with_progress(row)).collect()
    }

    /// The states that a run found gone, empty or replaced. They may have been mended since.
    pub fn states_with_loss(&self) -> BTreeSet<StateId> {
        self.states_in(r#"losses WHERE kind = 'inventory' AND NOT instr(detail, '"loss":null')"#)
    }

    /// The states in whose last plan the guard found anything.
    pub fn states_with_findings(&self) -> BTreeSet<StateId> {
        self.states_in("findings WHERE kind = 'review' AND detail NOT IN ('[]', 'null')")
    }

    fn states_in(&self, partial_index: &str) -> BTreeSet<StateId> {
        let select = format!("SELECT state FROM sightings INDEXED BY {partial_index}");
        self.read(|db| db.prepare(&select)?.query_map([], |row| row.get(0))?.collect())
    }

    /// `finished`, `running` or `unfinished`.
    pub fn progress(&self, run: &Run) -> &'static str {
        match run.exit_code {
            Some(_) => "finished",
            None if self.liveness(run).is_running() => "running",
            None => "unfinished",
        }
    }

    pub fn run(&self, seq: Sequence) -> Option<Run> {
        self.runs("WHERE seq = ?", [seq]).pop()
    }

    /// On every state, oldest first.
    pub fn open_runs(&self) -> Vec<OpenRun> {
        let mut runs = self.runs("INDEXED BY open_runs WHERE is_open", []);
        runs.extend(self.unrecorded_runs(None));
        runs.sort_by_key(|run| run.seq);
        runs.into_iter().filter_map(|run| self.as_open(run)).collect()
    }

    /// For each state, the last run that reached the milestone, if it was made from this project.
    pub fn milestones_of_project(&self, project: &str, milestone: &Milestone) -> Vec<Run> {
        let filter = "WHERE seq IN (SELECT run FROM milestones WHERE project = ? AND kind = ?) ORDER BY seq";
        self.runs(filter, params![project, milestone.name()])
    }

    /// The states whose inventories have any of these addresses, and which of them each has.
    pub fn holders_of<'a>(&self, addresses: impl IntoIterator<Item = &'a str>) -> BTreeMap<StateId, BTreeSet<String>> {
        self.read(|db| {
            let mut holders: BTreeMap<StateId, BTreeSet<String>> = BTreeMap::new();
            let mut select = db.prepare("SELECT state FROM holdings WHERE address = ?")?;
            for address in addresses {
                for state in select.query_map([address], |row| row.get(0))? {
                    holders.entry(state?).or_default().insert(address.to_owned());
                }
            }
            Ok(holders)
        })
    }

    fn list_runs(&self, filter: &str, values: impl rusqlite::Params) -> Vec<Run> {
        let (runs, unreadable) = self.read(|db| run::select_readable_runs(db, filter, values));
        if unreadable > 0 {
            let (path, lost) = (ui::path(&self.path()), ui::count(unreadable, "run"));
            self.access().problem.get_or_insert(anyhow::anyhow!("{path} is damaged, so that {lost} cannot be read"));
        }
        runs.into_iter().map(|row| self.with_progress(row)).collect()
    }

    /// `filter` is the rest of the query, after the table's name.
    fn runs(&self, filter: &str, values: impl rusqlite::Params) -> Vec<Run> {
        self.read(|db| run::select_runs(db, filter, values)).into_iter().map(|row| self.with_progress(row)).collect()
    }

    fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> T {
        self.access().read(query).unwrap_or_default()
    }

    fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
