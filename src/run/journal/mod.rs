//! The record of runs, per state. A run costs the same however long the log is.
//!
//! ```text
//! journal/v1/STATE/runs.jsonl       one line per ended run, only ever appended to
//! journal/v1/STATE/open/ID.json     a run under way, or one that ended uncleanly and still matters
//! journal/v1/STATE/NAME.json        a small fact that a feature keeps about the state
//! ```

mod elsewhere;
mod git;
mod run;
mod tally;

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use elsewhere::Elsewhere;
pub use git::StatusCheck;
pub use run::{Liveness, Run};
pub use tally::{Addresses, Changes, Effect, Tally};

use crate::paths::Paths;
use crate::{fs, ui};

#[derive(Clone)]
pub struct Journal {
    dir: PathBuf,
}

/// A run that has not been closed, and when it was last seen alive.
pub struct OpenRun {
    pub run: Run,
    pub last_seen: Timestamp,
    pub liveness: Liveness,
}

impl Journal {
    pub fn of(paths: &Paths, state_key: &str) -> Self {
        Self { dir: paths.store("journal").join(state_key) }
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        fs::list(&paths.store("journal")).into_iter().map(|dir| Self { dir }).collect()
    }

    pub fn key(&self) -> &str {
        fs::file_name(&self.dir)
    }

    /// Records a run as under way, or updates that record.
    pub fn open(&self, run: &Run) -> Result<()> {
        fs::write_json(&self.open_path(run), run)
    }

    /// Notes that the run is still alive. A lock that was taken later cannot be this run's.
    pub fn heartbeat(&self, run: &Run) {
        let _ = File::open(self.open_path(run)).and_then(|file| file.set_modified(std::time::SystemTime::now()));
    }

    /// Fills in what a run did, if it was killed before it could.
    pub fn amend(&self, run_id: &str, tally: &Tally) -> Result<()> {
        let changes = tally.changes(None);
        match self.unclosed().find(|run| run.id == run_id && run.changes == Changes::default()) {
            Some(run) if changes != run.changes => {
                // The file's time says when the run was last alive, so it must not move.
                let path = self.open_path(&run);
                let staged = fs::stage(&self.dir.join("open"))?;
                staged.as_file().write_all(&serde_json::to_vec(&Run { changes, ..run })?)?;
                staged.as_file().set_modified(fs_err::metadata(&path)?.modified()?)?;
                fs::commit(staged, &path)
            }
            _ => Ok(()),
        }
    }

    /// Moves a run to the log.
    pub fn close(&self, run: &Run) -> Result<()> {
        // Removed even when the disk is too full for the log, or the run would look like a crash.
        let appended = self.append(run);
        fs::remove(&self.open_path(run)).and(appended)
    }

    /// The runs under way and those that ended uncleanly, oldest first.
    pub fn open_runs(&self) -> Vec<OpenRun> {
        let read = |path: PathBuf| {
            let run = fs::read_json::<Run>(&path).ok()?.filter(|run| !run.is_clean)?;
            let touched = path.metadata().and_then(|metadata| metadata.modified()).ok()?.try_into().ok()?;
            Some(OpenRun { last_seen: run.finished.unwrap_or(touched), liveness: run.liveness(), run })
        };
        self.open_files().filter_map(read).collect()
    }

    /// Closes the clean runs whose shim was stopped before it could, and removes the records that
    /// cannot be read, telling of those in one error.
    pub fn tidy(&self) -> Result<()> {
        let is_abandoned = |run: &Run| run.is_clean && run.shim.is_none_or(|shim| !shim.is_running());
        self.unclosed().filter(is_abandoned).try_for_each(|run| self.close(&run))?;
        let files = self.open_files().map(|path| (fs::read_json::<Run>(&path).is_ok(), path));
        let facts = json_files(&self.dir).map(|path| (fs::read_json::<serde_json::Value>(&path).is_ok(), path));
        let damaged: Vec<PathBuf> =
            files.chain(facts).filter_map(|(is_whole, path)| (!is_whole).then_some(path)).collect();
        damaged.iter().try_for_each(|path| fs::remove(path))?;
        match damaged.first() {
            Some(path) => bail!("{} was damaged, and has been removed", ui::path(path)),
            None => Ok(()),
        }
    }

    /// Every run, oldest first. A damaged line hides no other.
    pub fn runs(&self) -> Vec<Run> {
        let lines =
            File::open(self.dir.join("runs.jsonl")).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
        let mut runs: Vec<Run> =
            lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()).collect();
        runs.extend(self.unclosed());
        runs.sort_by(|a, b| a.id.cmp(&b.id));
        runs.dedup_by(|a, b| a.id == b.id);
        runs
    }

    /// The name that the shim was last called by on this state.
    pub fn last_binary(&self) -> Option<String> {
        self.fact("binary")
    }

    pub fn note_binary(&self, name: &str) -> Result<()> {
        self.keep_fact("binary", &name)
    }

    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        fs::read_json(&self.fact_path(name)).ok()?
    }

    pub fn keep_fact(&self, name: &str, fact: &impl Serialize) -> Result<()> {
        let (path, fact) = (self.fact_path(name), serde_json::to_value(fact)?);
        let is_known = fs::read_json::<serde_json::Value>(&path).is_ok_and(|known| known.as_ref() == Some(&fact));
        if is_known { Ok(()) } else { fs::write_json(&path, &fact) }
    }

    pub fn drop_fact(&self, name: &str) -> Result<()> {
        fs::remove(&self.fact_path(name))
    }

    fn append(&self, run: &Run) -> Result<()> {
        fs::create_private_dir(&self.dir)?;
        let path = self.dir.join("runs.jsonl");
        let write = || -> Result<()> {
            let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path)?;
            let mut last = [b'\n'];
            file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
            // A line that a kill cut short must not swallow this one.
            let start = if last == [b'\n'] { "" } else { "\n" };
            file.write_all(format!("{start}{}\n", serde_json::to_string(run)?).as_bytes())?;
            Ok(file.sync_data()?)
        };
        write().with_context(|| format!("cannot write {}", ui::path(&path)))
    }

    fn unclosed(&self) -> impl Iterator<Item = Run> {
        self.open_files().filter_map(|path| fs::read_json(&path).ok()?)
    }

    fn open_files(&self) -> impl Iterator<Item = PathBuf> {
        json_files(&self.dir.join("open"))
    }

    fn open_path(&self, run: &Run) -> PathBuf {
        self.dir.join("open").join(format!("{}.json", run.id.replace('/', "")))
    }

    fn fact_path(&self, name: &str) -> PathBuf {
        self.dir.join(format!("{name}.json"))
    }
}

fn json_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::list(dir).into_iter().filter(|path| fs::file_name(path).ends_with(".json"))
}
