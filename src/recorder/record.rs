//! The file that one apply appends to as it goes.
//!
//! It has one entry on each line, and then a seal: the checksum of all before it, written once Terraform's last word
//! has been read. Without a true seal, nobody knows what the file lacks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::tally::RecordEntry;
use crate::ledger::Journal;
use crate::run::{Gap, GapCause};
use crate::{fs, ui};

/// Other files with entries are written whole, or come from a release that sealed nothing.
const SEALED_SUFFIX: &str = ".steps.jsonl";
/// With the time that a sync takes, this bounds what a power cut can lose. A quick apply needs no sync at all.
const SYNC_DELAY: Duration = Duration::from_secs(1);
const FIRST_RESERVE: u64 = 32 * 1024;
const RESERVE_PER_CHANGE: u64 = 400;

#[derive(Serialize, Deserialize)]
struct Seal {
    crc32: u32,
}

/// The shim's hold on its record, which is locked for as long as the run lives.
pub struct Record {
    path: PathBuf,
    /// The scribe shares its lock and its position.
    file: File,
}

impl Record {
    /// `prepare` comes before the file has its name, so a kill until then leaves no record to be doubted.
    pub fn create(dir: &Path, run: &str, prepare: impl FnOnce(&File)) -> Result<Self> {
        let path = dir.join(format!("{run}{SEALED_SUFFIX}"));
        fs::create_private_dir(dir)?;
        let create = || -> io::Result<File> {
            // Not through `fs::stage`, which may refuse for want of room: an empty file takes none.
            let staged = tempfile::Builder::new().prefix(fs::STAGED_PREFIX).tempfile_in(dir)?;
            fs2::FileExt::try_lock_exclusive(staged.as_file())?;
            prepare(staged.as_file());
            Ok(staged.persist(&path)?)
        };
        let file = create().with_context(|| format!("cannot write {}", ui::path(&path)))?;
        Ok(Self { path, file })
    }

    /// For a run that no scribe recorded, and that is known to have left nothing unsaved.
    pub fn seal_empty(&self) -> Result<()> {
        Ok((&self.file).write_all(&to_line(&Seal { crc32: crc32fast::hash(&[]) })?)?)
    }

    /// Adds what only the shim can tell, once the scribe has ended.
    pub fn add(&self, entry: &RecordEntry) -> Result<()> {
        (&self.file).write_all(&to_line(entry)?).with_context(|| format!("cannot write {}", ui::path(&self.path)))
    }

    /// Whether the file has just these entries.
    pub fn holds(&self, entries: &[RecordEntry]) -> bool {
        std::fs::read(&self.path).is_ok_and(|bytes| parse(&self.path, &bytes) == entries)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// The scribe's hold on the record.
pub struct Writer {
    file: File,
    dir: PathBuf,
    has_room: bool,
    /// What the disk had no room for. It is tried again with each step, and at the end.
    waiting: Vec<u8>,
    checksum: crc32fast::Hasher,
    wake_syncer: SyncSender<()>,
}

impl Writer {
    pub fn new(file: File, dir: PathBuf, has_room: bool) -> io::Result<Self> {
        let wake_syncer = start_syncer(file.try_clone()?, dir.clone())?;
        Ok(Self { file, dir, has_room, waiting: Vec::new(), checksum: crc32fast::Hasher::new(), wake_syncer })
    }

    /// Claims room now, so that the record goes on when the disk fills up during the run.
    pub fn reserve(&self, changes: usize) {
        if self.has_room {
            let size = RESERVE_PER_CHANGE.saturating_mul(changes as u64).saturating_add(FIRST_RESERVE);
            // Without it the record is only as safe as any other file.
            let _ = fs2::FileExt::allocate(&self.file, size);
        }
    }

    pub fn append(&mut self, entries: &[RecordEntry]) {
        for line in entries.iter().flat_map(to_line) {
            self.checksum.update(&line);
            self.waiting.extend(line);
        }
        if self.has_room && !entries.is_empty() {
            self.flush();
            let _ = self.wake_syncer.try_send(());
        }
    }

    pub fn seal(&mut self) {
        self.waiting.extend(to_line(&Seal { crc32: self.checksum.clone().finalize() }).unwrap_or_default());
        self.flush();
    }

    /// For a run whose shim is dead. The witness shares the lock, and a stalled reader can keep that alive for long.
    pub fn release(self) {
        let _ = fs2::FileExt::unlock(&self.file);
        let _ = fs::sync(&self.file).and_then(|()| fs::sync_path(&self.dir));
    }

    fn flush(&mut self) {
        while !self.waiting.is_empty()
            && let Ok(count @ 1..) = self.file.write(&self.waiting)
        {
            self.waiting.drain(..count);
        }
    }
}

/// A sync can take tens of milliseconds, for which the screen must not wait.
fn start_syncer(file: File, dir: PathBuf) -> io::Result<SyncSender<()>> {
    let (wake, woken) = mpsc::sync_channel(1);
    std::thread::Builder::new().spawn(move || {
        let mut unsynced_dir = Some(dir);
        while woken.recv().is_ok() {
            std::thread::sleep(SYNC_DELAY);
            // This sync covers what came in the meantime.
            let _ = woken.try_recv();
            let _ = fs::sync(&file);
            if let Some(dir) = unsynced_dir.take() {
                let _ = fs::sync_path(&dir);
            }
        }
    })?;
    Ok(wake)
}

pub fn to_line(entry: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(entry)?;
    line.push(b'\n');
    Ok(line)
}

/// The run's name in the ledger.
pub fn run_of(path: &Path) -> &str {
    fs::file_name(path).split('.').next().unwrap_or_default()
}

/// Whether its run is still under way.
pub fn is_live(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| is_locked(&file))
}

/// Whether the shim is dead, and the scribe is still reading Terraform's last words.
pub fn is_ending(path: &Path, journal: &Journal) -> bool {
    is_live(path) && !journal.has_live_shim(run_of(path))
}

fn is_locked(file: &File) -> bool {
    fs2::FileExt::try_lock_shared(file).is_err_and(|error| error.kind() == fs2::lock_contended_error().kind())
}

/// `None` while its run is alive.
pub fn read(path: &Path) -> Result<Option<Vec<RecordEntry>>> {
    let mut file = match fs_err::File::open(path) {
        Err(error) if fs::is_absent(&error) => return Ok(Some(Vec::new())),
        opened => opened?,
    };
    if is_locked(file.file()) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Some(parse(path, &bytes)))
}

/// A damaged line hides no other. If anything may be missing, the last entry says so.
fn parse(path: &Path, bytes: &[u8]) -> Vec<RecordEntry> {
    // The room that was reserved reads as zeros.
    let bytes = &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
    let needs_seal = fs::file_name(path).ends_with(SEALED_SUFFIX);
    let (mut entries, mut is_sealed, mut is_damaged, mut at) = (Vec::new(), false, false, 0);
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(entry) => entries.push(entry),
            Err(_)
                if serde_json::from_slice(line).is_ok_and(|Seal { crc32 }| crc32 == crc32fast::hash(&bytes[..at])) =>
            {
                is_sealed = true;
            }
            Err(_) => is_damaged = true,
        }
        at += line.len();
    }
    let is_unsettled = fs::file_name(path) == super::UNSETTLED;
    let cause = match bytes {
        [] if needs_seal => Some(GapCause::NotRecorded),
        // That file is removed when it has nothing to hold.
        [] if is_unsettled => Some(GapCause::Damaged),
        _ => (is_damaged || (needs_seal && !is_sealed)).then_some(GapCause::Damaged),
    };
    let run = (!is_unsettled).then(|| run_of(path).to_owned());
    entries.extend(cause.map(|cause| RecordEntry::Unknown(Gap { run, cause })));
    entries
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn gap(cause: GapCause) -> RecordEntry {
        RecordEntry::Unknown(Gap { run: Some("run".to_owned()), cause })
    }

    #[test]
    fn a_record_is_private_and_any_cut_or_changed_byte_shows() {
        let dir = tempfile::tempdir().unwrap();
        let entries = ["1", "\"\n2"].map(|id| RecordEntry::Created {
            address: "t.a".to_owned(),
            id: Some(id.to_owned()),
            over: None,
            has_twin: false,
            serial: None,
        });
        let record = Record::create(dir.path(), "run", |_| ()).unwrap();
        let path = record.path();
        let mut writer = Writer::new(record.file.try_clone().unwrap(), dir.path().to_owned(), true).unwrap();
        writer.reserve(2);
        writer.append(&entries);
        writer.seal();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(read(path).unwrap(), None);
        writer.release();
        assert_eq!(read(path).unwrap().unwrap(), entries);

        let bytes = std::fs::read(path).unwrap();
        let (first, end) = (to_line(&entries[0]).unwrap().len(), bytes.iter().position(|byte| *byte == 0).unwrap());
        assert_eq!(parse(path, &[]), [gap(GapCause::NotRecorded)]);
        for at in 1..end - 1 {
            let mut changed = bytes[..end].to_vec();
            changed[at] ^= 1;
            for damaged in [&bytes[..at], &changed] {
                let read = parse(path, damaged);
                assert_eq!(read.last(), Some(&gap(GapCause::Damaged)), "at {at}");
                assert!(at < first || read[0] == entries[0], "at {at}");
            }
        }
    }

    #[test]
    fn the_record_of_an_earlier_release_needs_no_seal() {
        let line = b"{\"step\":\"created\",\"address\":\"t.a\",\"id\":\"1\"}\n\0\0\0";
        let created = RecordEntry::Created {
            address: "t.a".to_owned(),
            id: Some("1".to_owned()),
            over: None,
            has_twin: false,
            serial: None,
        };
        assert_eq!(parse(Path::new("run.jsonl"), line), [created]);
        assert_eq!(parse(Path::new("run.jsonl"), &[0; 8]), []);
        assert_eq!(parse(Path::new("run.jsonl"), &line[..20]), [gap(GapCause::Damaged)]);
    }
}
