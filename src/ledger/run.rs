//! One run. It holds no ID, no value of a variable or attribute, and of the arguments only the names of variables and their files.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, Type, ValueRef};
use rusqlite::{Connection, Params, Row, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Changes, Elsewhere, Liveness, SnapshotId, StateId};
use crate::process::identity::{Machine, ProcessId};

/// A run's place in the order of all runs on this machine. Imported runs are below zero, and zero is no run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sequence(pub i64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    #[serde(skip)]
    pub seq: Sequence,
    #[serde(skip)]
    pub state_id: StateId,
    pub id: String,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub command: String,
    /// Where Terraform ran.
    pub dir: String,
    /// Where the user keeps the project, with links resolved: under Terragrunt, the unit. Empty if it is not known.
    pub project: String,
    /// The state's label.
    pub state: String,
    /// A local state's path, relative to the project if it lies there.
    pub state_file: Option<String>,
    pub workspace: String,
    /// Empty if it is not known.
    pub lineage: String,
    /// `terraform` or `tofu`.
    pub binary: String,
    pub version: Option<String>,
    pub providers: BTreeMap<String, String>,
    /// The version or git reference of each downloaded module, by key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub modules: BTreeMap<String, String>,
    /// For a whole apply, the resources that had `prevent_destroy`, as addresses without keys.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub prevent_destroy: BTreeSet<String>,
    pub git_commit: Option<String>,
    pub git_branch: Option<String>,
    pub git_dirty: Option<bool>,
    /// In the order in which Terraform reads them, those that it finds by itself too.
    pub var_files: Vec<String>,
    /// Those that `-var-file` named, in order and relative to the project. For a saved plan, those of its `plan`.
    pub given_var_files: Vec<String>,
    /// The names of the variables that `-var` or the environment set. For a saved plan, those of its `plan`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub given_variables: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// As a shell reports it.
    pub exit_code: Option<u8>,
    #[serde(flatten)]
    pub changes: Changes,
    /// What it found changed since the last run here.
    pub changed_elsewhere: Option<Elsewhere>,
    pub before: Option<SnapshotId>,
    pub after: Option<SnapshotId>,
    /// There was a whole state at its start, with a snapshot or without.
    pub found_state: bool,
    pub writes_state: bool,
    pub takes_lock: bool,
    /// Terraform ended by itself, and so saved and unlocked.
    pub is_clean: bool,
    /// It would have failed at once on someone else's lock, so a lock from its lifetime is its own.
    pub locks_at_once: bool,
    /// `user@host`
    pub who: String,
    pub machine: Option<Machine>,
    pub shim: Option<ProcessId>,
    pub terraform: Option<ProcessId>,
}

/// What became of a run that the guard held back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hold {
    Stopped,
    /// By its code, or by a person's yes.
    Accepted,
}

/// A run that is under way or has died, and when it was last seen alive.
#[derive(Clone, Debug)]
pub struct OpenRun {
    pub run: Run,
    pub last_seen: Timestamp,
    pub liveness: Liveness,
}

impl Run {
    pub fn new_id() -> String {
        format!("{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%6f"), std::process::id())
    }

    /// Whether its pids mean here what they meant to it.
    pub fn is_in_sight(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.shares_pids_with(&Machine::this()))
    }

    /// One of this run's processes, if it is alive and can be signalled from here.
    pub fn visible_pid(&self, process: Option<ProcessId>) -> Option<u32> {
        process.filter(|process| self.is_in_sight() && process.is_running()).map(|process| process.pid)
    }

    /// A later copy of this run, in this one's place. What the recorder has filled in for a killed run stays.
    pub(super) fn updated_by(self, copy: Self) -> Self {
        let changes = if copy.changes == Changes::default() { self.changes } else { copy.changes };
        Self { seq: self.seq, state_id: self.state_id, changes, ..copy }
    }
}

impl Sequence {
    pub(super) const UNRECORDED: Self = Self(i64::MAX);
}

impl ToSql for Sequence {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for Sequence {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        i64::column_result(value).map(Self)
    }
}

/// `filter` is the rest of the query, after the table's name.
pub(super) fn select_runs(db: &Connection, filter: &str, values: impl Params) -> rusqlite::Result<Vec<Run>> {
    let mut select = db.prepare_cached(&format!("SELECT detail, seq, state FROM runs {filter}"))?;
    select.query_map(values, run_in)?.collect()
}

pub(super) fn select_run(db: &Connection, state: &StateId, id: &str) -> rusqlite::Result<Option<Run>> {
    Ok(select_runs(db, "WHERE state = ? AND id = ?", params![state, id])?.pop())
}

/// As `select_runs`, with only these fields. It passes over the lists of addresses, which take most of the time.
pub(super) fn select_outlines(db: &Connection, filter: &str) -> rusqlite::Result<Vec<Run>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Outline {
        id: String,
        started: Timestamp,
        finished: Option<Timestamp>,
        command: String,
        dir: String,
        project: String,
        state: String,
        state_file: Option<String>,
        workspace: String,
        binary: String,
        version: Option<String>,
        exit_code: Option<u8>,
        hold: Option<Hold>,
    }
    let read = |row: &Row| {
        let outline: Outline = detail(row)?;
        Ok(Run {
            seq: row.get(1)?,
            state_id: row.get(2)?,
            id: outline.id,
            started: outline.started,
            finished: outline.finished,
            command: outline.command,
            dir: outline.dir,
            project: outline.project,
            state: outline.state,
            state_file: outline.state_file,
            workspace: outline.workspace,
            binary: outline.binary,
            version: outline.version,
            exit_code: outline.exit_code,
            hold: outline.hold,
            ..Run::default()
        })
    };
    db.prepare(&format!("SELECT detail, seq, state FROM runs {filter}"))?.query_map([], read)?.collect()
}

/// As `select_runs`, for lists that may be long: a run that cannot be read is counted, and hides no other.
pub(super) fn select_readable_runs(
    db: &Connection,
    filter: &str,
    values: impl Params,
) -> rusqlite::Result<(Vec<Run>, usize)> {
    let mut select = db.prepare_cached(&format!("SELECT detail, seq, state FROM runs {filter}"))?;
    let rows = select.query_map(values, |row| Ok(run_in(row).ok()))?.collect::<Result<Vec<_>, _>>()?;
    let unreadable = rows.iter().filter(|row| row.is_none()).count();
    Ok((rows.into_iter().flatten().collect(), unreadable))
}

fn run_in(row: &Row) -> rusqlite::Result<Run> {
    Ok(Run { seq: row.get(1)?, state_id: row.get(2)?, ..detail(row)? })
}

/// The JSON in a row's first column.
pub(super) fn detail<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
