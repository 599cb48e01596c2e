//! Whether a run is alive. It holds a lock on a file of its own, which the kernel releases once the shim and its
//! witness have gone. Unlike a pid, that means the same in every container, and after a restart.
//!
//! The file's time is when the run was last alive. Each line is a later copy of the run: its row is written only
//! at its start and end, and a crash must be known even if the database is locked, or loses it.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use jiff::Timestamp;

use super::run::select_run;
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

    /// Notes what has been learnt of a run under way.
    pub fn keep_copy(&self, run: &Run) {
        let append = || -> Result<()> { Ok((&self.0).write_all(&[b"\n", &serde_json::to_vec(run)?[..]].concat())?) };
        if append().is_err() {
            // The earlier copies go, since one of them may say that all went well.
            let _ = self.0.set_len(if run.is_clean { CLEAN_MARK } else { 0 });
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

    /// If the row has no end yet, this adds what the run's lease has learnt since.
    pub(super) fn with_progress(&self, row: Run) -> Run {
        match row.finished.is_none().then(|| last_copy(&self.lease_path(&row))).flatten() {
            Some(copy) => row.updated_by(copy),
            None => row,
        }
    }

    /// The runs of one state, or of all, whose start or end only their leases know. One that the database
    /// lacks altogether is `Sequence::UNRECORDED`.
    pub(super) fn missed_runs(&self, of: Option<&StateId>) -> Vec<Run> {
        let read = |path: &PathBuf| {
            let state_id = StateId::of_dir(Path::new(fs::file_name(path).split_once('-')?.0));
            let copy = last_copy(Some(path).filter(|_| of.is_none_or(|state| *state == state_id))?)?;
            match self.read(|db| select_run(db, &state_id, &copy.id)) {
                None => Some(Run { seq: Sequence::UNRECORDED, state_id, ..copy }),
                Some(row) => (row.finished.is_none() && copy.finished.is_some()).then(|| row.updated_by(copy)),
            }
        };
        fs::list(&self.files.dir.join("live")).iter().filter_map(read).collect()
    }

    pub(super) fn unrecorded_runs(&self, of: Option<&StateId>) -> Vec<Run> {
        self.missed_runs(of).into_iter().filter(|run| run.seq == Sequence::UNRECORDED).collect()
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
        if run.is_clean {
            return None;
        }
        let (liveness, path) = (self.liveness(&run), self.lease_path(&run));
        let lease = path.metadata().ok();
        // It may have ended since it was read. A run records that before it lets go of its lease.
        let run = match run.seq {
            Sequence::UNRECORDED => run.updated_by(last_copy(&path)?),
            seq => self.runs("WHERE seq = ? AND is_open", [seq]).pop()?,
        };
        if run.is_clean || lease.as_ref().is_some_and(|file| file.len() == CLEAN_MARK) {
            return None;
        }
        let heartbeat = lease.and_then(|file| Timestamp::try_from(file.modified().ok()?).ok());
        Some(OpenRun { last_seen: run.finished.or(heartbeat).unwrap_or(run.started), liveness, run })
    }

    fn lease_file(&self, run: &Run) -> Result<File> {
        fs::create_private_dir(&self.files.dir.join("live"))?;
        Ok(OpenOptions::new().append(true).create(true).mode(0o600).open(self.lease_path(run))?)
    }

    fn lease_path(&self, run: &Run) -> PathBuf {
        self.files.dir.join("live").join(format!("{}-{}", run.state_id, run.id.replace('/', "")))
    }
}

/// The last line may be half-written.
fn last_copy(lease: &Path) -> Option<Run> {
    let copies = fs::read(lease, 64 * fs::MIB).ok()??;
    copies.rsplit(|byte| *byte == b'\n').find_map(|line| serde_json::from_slice(line).ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::{Note, RunEntry};

    /// A writer goes through these steps and dies. Gives whether the next run takes it for a crash, and its exit code.
    fn after(steps: &str) -> (bool, Option<u8>) {
        let dir = tempfile::tempdir().unwrap();
        let (ledger, state) = (Ledger::in_dir(dir.path().into()), StateId::of_address(b"state"));
        let mut start = RunEntry::new(Run { id: "1".into(), state_id: state.clone(), ..Run::default() });
        let lease = ledger.begin(&mut start).unwrap();
        let ended = |is_clean| {
            let who = "learnt later".to_owned();
            Run { finished: Some(Timestamp::now()), exit_code: Some(1), is_clean, who, ..start.run.clone() }
        };
        lease.keep_copy(&Run { who: "learnt later".into(), ..start.run.clone() });
        for step in steps.split_whitespace() {
            match step {
                "exit" => lease.keep_copy(&ended(true)),
                "unwritable" => ledger.forbid_writes(),
                "half-a-line" => (&lease.0).write_all(b"\n{\"id").unwrap(),
                end => ledger.end(&RunEntry::new(ended(end == "clean")), &lease),
            }
        }
        drop(lease);

        let journal = Ledger::in_dir(dir.path().into()).journal(&state, None);
        let is_dead = !journal.dead_runs().is_empty();
        journal.catch_up();
        assert_eq!(journal.dead_runs().len(), usize::from(is_dead), "{steps}");
        journal.dead_runs().into_iter().for_each(|dead| journal.note(Note::Settled(Box::new(dead.run))));
        assert!(journal.open_runs().is_empty() && fs::list(&dir.path().join("live")).is_empty(), "{steps}");
        let [run] = &journal.runs()[..] else { panic!("{steps}") };
        assert_eq!(run.who, "learnt later", "{steps}");
        (is_dead, run.exit_code)
    }

    #[test]
    fn the_last_word_of_a_run_counts_wherever_it_was_written() {
        for (steps, expected) in [
            ("", (true, None)),
            ("half-a-line", (true, None)),
            ("exit", (false, Some(1))),
            ("exit clean", (false, Some(1))),
            ("exit unwritable clean", (false, Some(1))),
            // Terraform ended by itself, and only then was the state found torn.
            ("exit torn", (true, Some(1))),
            ("exit unwritable torn", (true, Some(1))),
        ] {
            assert_eq!(after(steps), expected, "{steps}");
        }
    }
}
