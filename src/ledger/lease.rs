//! Whether a run is alive. It holds a lock on a file of its own, which the kernel releases once the shim and its
//! witness have gone. Unlike a pid, that means the same in every container, and after a restart.
//!
//! The file's time is when the run was last alive. It holds a copy of the run, so that a crash is known even if the
//! database is locked, or loses it.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use jiff::Timestamp;

use super::{Ledger, OpenRun, Run, Sequence, StateId};
use crate::fs;
use crate::process::identity::Machine;

/// A file of this length says that its run ended cleanly. Unlike a copy of the run, it needs no room on the disk.
const CLEAN_MARK: u64 = 1;

#[derive(Debug)]
pub struct Lease(File);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// The pid to signal, unless the run is in another container. It is the shim's, which counts the interrupts.
    Running {
        pid: Option<u32>,
    },
    Gone,
    Rebooted,
    /// It ran on another computer. If the two share a disk that passes on no locks, it may be running still.
    GoneElsewhere,
}

impl Liveness {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running { .. })
    }
}

impl Lease {
    /// A state lock that was taken after the last of these cannot be this run's.
    pub fn heartbeat(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }

    pub(super) fn keep_copy(&self, run: &Run) {
        let write = || -> Result<()> {
            self.0.set_len(0)?;
            Ok(self.0.write_all_at(&serde_json::to_vec(run)?, 0)?)
        };
        if write().is_err() && run.is_clean {
            let _ = self.0.set_len(CLEAN_MARK);
        }
    }
}

impl Ledger {
    pub(super) fn take_lease(&self, run: &Run) -> Result<Lease> {
        fs::room::check(&self.files.dir)?;
        let lease = Lease(self.lease_file(run)?);
        lease.0.lock()?;
        lease.keep_copy(run);
        Ok(lease)
    }

    /// The copies in the leases of one state, or of all. They count as later than every run in the database.
    pub(super) fn leased_runs(&self, of: Option<&StateId>) -> Vec<Run> {
        let read = |path: &PathBuf| {
            let state_id = StateId::of_dir(Path::new(fs::file_name(path).split_once('-')?.0));
            let copy = fs::read_json(Some(path).filter(|_| of.is_none_or(|state| *state == state_id))?).ok()??;
            Some(Run { seq: Sequence::UNRECORDED, state_id, ..copy })
        };
        fs::list(&self.files.dir.join("live")).iter().filter_map(read).collect()
    }

    /// Those of `leased_runs` that the database does not have.
    pub(super) fn unrecorded_runs(&self, of: Option<&StateId>) -> Vec<Run> {
        let mut runs = self.leased_runs(of);
        runs.retain(|run| self.journal(&run.state_id, None).run_by_id(&run.id).is_none());
        runs
    }

    /// For an imported run, which held no lease.
    pub fn note_last_seen(&self, run: &Run, time: SystemTime) -> Result<()> {
        Ok(self.lease_file(run)?.set_modified(time)?)
    }

    pub(super) fn remove_lease(&self, run: &Run) {
        let _ = fs::remove(&self.lease_path(run));
    }

    pub fn liveness(&self, run: &Run) -> Liveness {
        // After Terraform's end a run holds nothing, although its shim is still reporting.
        if run.finished.is_none() && self.is_leased(run) {
            return Liveness::Running { pid: run.visible_pid(run.shim).or_else(|| run.visible_pid(run.terraform)) };
        }
        let here = Machine::this();
        match &run.machine {
            Some(machine) if !machine.is_same_computer(&here) => Liveness::GoneElsewhere,
            Some(machine) if machine.boot != here.boot => Liveness::Rebooted,
            Some(_) => Liveness::Gone,
            None => Liveness::GoneElsewhere,
        }
    }

    pub(super) fn is_leased(&self, run: &Run) -> bool {
        File::open(self.lease_path(run))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// `None` if it has ended cleanly, and has only not been closed.
    pub(super) fn as_open(&self, run: Run) -> Option<OpenRun> {
        let liveness = self.liveness(&run);
        // It may have ended since it was read. A run records that before it lets go of its lease.
        let (path, is_recorded) = (self.lease_path(&run), run.seq != Sequence::UNRECORDED);
        let copy = fs::read_json::<Run>(&path).ok().flatten();
        let run = if is_recorded { self.reread_if_open(&run)? } else { copy.as_ref().and(Some(run))? };
        let lease = path.metadata().ok();
        let is_marked = lease.as_ref().is_some_and(|file| file.len() == CLEAN_MARK);
        if run.is_clean || is_marked || copy.is_some_and(|copy| copy.is_clean) {
            return None;
        }
        let heartbeat = lease.and_then(|file| Timestamp::try_from(file.modified().ok()?).ok());
        Some(OpenRun { last_seen: run.finished.or(heartbeat).unwrap_or(run.started), liveness, run })
    }

    fn reread_if_open(&self, run: &Run) -> Option<Run> {
        self.read(|db| super::select_runs(db, "WHERE seq = ? AND is_open", [run.seq])).pop()
    }

    fn lease_file(&self, run: &Run) -> Result<File> {
        fs::create_private_dir(&self.files.dir.join("live"))?;
        Ok(OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(self.lease_path(run))?)
    }

    fn lease_path(&self, run: &Run) -> PathBuf {
        self.files.dir.join("live").join(format!("{}-{}", run.state_id, run.id.replace('/', "")))
    }
}
