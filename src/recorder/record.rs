//! The file that one apply appends to as it goes.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::{Context, Result};

use super::ledger::Entry;
use crate::{fs, ui};

/// With the time that a sync takes, this bounds what a power cut can lose.
const SYNC_PAUSE: Duration = Duration::from_millis(500);
const FIRST_RESERVE: u64 = 32 * 1024;
const RESERVE_PER_CHANGE: u64 = 400;

/// Locked for as long as its run lives, so that others can tell that it is not over.
pub struct Record {
    path: PathBuf,
    file: File,
    length: u64,
    is_whole: bool,
    wake_syncer: SyncSender<()>,
}

impl Record {
    pub fn create(path: PathBuf) -> Result<Self> {
        let dir = path.parent().unwrap_or(&path).to_owned();
        let staged = fs::stage(&dir)?;
        let start = || -> Result<Self> {
            // Before it has its name, or it could be taken for the record of a run that is over.
            fs2::FileExt::try_lock_exclusive(staged.as_file())?;
            let file = staged.persist(&path)?;
            let wake_syncer = start_syncer(dir, path.clone())?;
            Ok(Self { path: path.clone(), file, length: 0, is_whole: true, wake_syncer })
        };
        let record = start().with_context(|| format!("cannot write {}", ui::path(&path)))?;
        record.reserve(0);
        Ok(record)
    }

    /// Claims room now, so that the record goes on when the disk fills up during the run.
    pub fn reserve(&self, changes: usize) {
        // Without it the record is only as safe as any other file.
        let _ = fs2::FileExt::allocate(&self.file, FIRST_RESERVE + RESERVE_PER_CHANGE.saturating_mul(changes as u64));
    }

    /// When this returns, no kill can lose the entry.
    pub fn append(&mut self, entry: &Entry) -> Result<()> {
        let line = to_line(entry)?;
        let written = self.file.write_all_at(&line, self.length);
        self.is_whole &= written.is_ok();
        written.with_context(|| format!("cannot write {}", ui::path(&self.path)))?;
        self.length += line.len() as u64;
        let _ = self.wake_syncer.try_send(());
        Ok(())
    }

    /// Whether every entry was written.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A sync can take tens of milliseconds, for which the screen must not wait.
fn start_syncer(dir: PathBuf, path: PathBuf) -> Result<SyncSender<()>> {
    let (wake, woken) = mpsc::sync_channel(1);
    // Opened anew, because a copy of the descriptor would keep the lock.
    let file = File::options().write(true).open(path)?;
    std::thread::Builder::new().spawn(move || {
        // The file's name, and those of the directories that were made for it.
        let mut unsynced_dirs = dir.ancestors().take(4);
        while woken.recv().is_ok() {
            let _ = file.sync_data();
            for dir in &mut unsynced_dirs {
                let _ = File::open(dir).and_then(|dir| dir.sync_all());
            }
            std::thread::sleep(SYNC_PAUSE);
        }
    })?;
    Ok(wake)
}

pub fn to_line(entry: &Entry) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    Ok(line)
}

/// `None` while its run is alive. A torn line hides no other.
pub fn read(path: &Path) -> Result<Option<Vec<Entry>>> {
    let file = match fs_err::File::open(path) {
        Err(error) if fs::is_absent(&error) => return Ok(Some(Vec::new())),
        opened => opened?,
    };
    if fs2::FileExt::try_lock_shared(file.file()).is_err_and(|error| error.kind() == fs2::lock_contended_error().kind())
    {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for line in BufReader::new(file).split(b'\n') {
        entries.extend(serde_json::from_slice::<Entry>(&line?).ok());
    }
    Ok(Some(entries))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_record_is_private_and_is_read_once_its_run_is_over_wherever_it_was_cut() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("run.jsonl");
        let entries = ["1", "\"\n2"].map(|id| Entry::Created { address: "t.a".to_owned(), id: Some(id.to_owned()) });
        let mut record = Record::create(path.clone()).unwrap();
        for entry in &entries {
            record.append(entry).unwrap();
        }
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(read(&path).unwrap(), None);

        let (first, both) = (to_line(&entries[0]).unwrap().len(), record.length as usize);
        let (bytes, copy) = (std::fs::read(&path).unwrap(), dir.path().join("copy.jsonl"));
        for (length, whole) in (first..both - 1).map(|length| (length, 1)).chain([(bytes.len(), 2)]) {
            std::fs::write(&copy, &bytes[..length]).unwrap();
            assert_eq!(read(&copy).unwrap().unwrap(), entries[..whole]);
        }
    }
}
