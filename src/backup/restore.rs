//! Puts a snapshot back, as a new version of the state.

use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::capture::Capture;
use super::{Phase, StateBackup};
use crate::driver::{Workdir, helper_limit};
use crate::process::helper;
use crate::project::{Backend, Place};
use crate::run::{Backup, Notice, Notices, Reading, SnapshotId};
use crate::terraform::lock_info::LockError;
use crate::terraform::state::diff::{Diff, Document};
use crate::terraform::state::{Content, with_serial};
use crate::terraform::{local_lock, output};
use crate::{fs, ui};

/// A restore that has been worked out and checked, but not begun.
pub struct Restore<'a> {
    backup: StateBackup<'a>,
    current_bytes: Vec<u8>,
    pub current: Reading,
    wanted: Vec<u8>,
    replaces_lineage: bool,
    /// `None` for a state that OpenTofu encrypted.
    pub diff: Option<Diff>,
}

impl<'a> Restore<'a> {
    pub fn prepare(backup: StateBackup<'a>, snapshot: Vec<u8>, may_replace_lineage: bool) -> Result<Self> {
        if let Some(objection) = backup.objection() {
            bail!("a restore could not be undone: {objection}");
        }
        let Content::Whole(old) = Content::read(&snapshot[..])? else { bail!("the snapshot holds no whole state") };
        let current_bytes = backup.fetch()?;
        let current = Capture::read(&mut &current_bytes[..], None)?.reading;
        let now = current.content.summary();
        // A state that holds nothing, such as a new workspace's, has nothing to lose.
        let at_stake = now.filter(|now| now.is_encrypted || now.has_outputs || !now.instances.is_empty());
        let foreign = at_stake.filter(|now| now.lineage != old.lineage);
        if let Some(now) = foreign.filter(|_| !may_replace_lineage) {
            bail!(
                "the snapshot has lineage {} and {} has {}: they are different states\n\
                 check the directory and workspace; to replace the state all the same, add --force",
                ui::inline(&old.lineage),
                backup.state.label,
                ui::inline(&now.lineage)
            );
        }
        let serial = match now {
            Some(now) if now.lineage == old.lineage && backup.state.path().is_none() => now.serial,
            Some(now) => now.serial.max(old.serial),
            // The file no longer says how far it had come, but the history does.
            None => {
                let history = backup.history();
                let serials =
                    history.ids().into_iter().filter_map(|id| history.describe(&id, &backup.ctx.config).serial);
                serials.fold(old.serial, u64::max)
            }
        };
        let before = if now.is_some() { Document::parse(&current_bytes) } else { Ok(Document::empty()) };
        let diff = before.and_then(|before| Ok(Diff::between(&before, &Document::parse(&snapshot)?, None))).ok();
        // The serial that counts in an encrypted state is inside the ciphertext.
        let wanted = if old.is_encrypted { snapshot } else { with_serial(&snapshot, serial.saturating_add(1))? };
        Ok(Self { backup, replaces_lineage: foreign.is_some(), current_bytes, current, wanted, diff })
    }

    /// Stores the state that is about to be replaced, and returns that snapshot's ID.
    pub fn keep_current(&self, notices: &mut Notices) -> Result<Option<SnapshotId>> {
        if let (Content::Torn(_), Some(path)) = (&self.current.content, self.backup.state.path()) {
            // It cannot be a snapshot, but it may be someone's edit with one typing error.
            let copy = path.with_extension(format!("tfstate.damaged-{}", Timestamp::now().as_second()));
            fs::write_private(&copy, &self.current_bytes)?;
            notices.push(Notice::note(format!("kept the damaged file as {}", ui::path(&copy))));
        }
        let kept = self.backup.keep(&mut &self.current_bytes[..], Phase::Before, notices);
        kept.context("the current state could not be backed up, so nothing was restored")
    }

    /// Writes the state and reads it back.
    pub fn carry_out(&self, notices: &mut Notices) -> Result<Backup> {
        let written = match &self.backup.state.place {
            Place::File(path) => self.rewrite(path)?,
            Place::Remote(backend) => self.push(backend)?,
        };
        let mut capture = self.backup.capture(&mut &written[..])?;
        let stored = self.backup.store(&mut capture, Phase::After, notices);
        Ok(Backup::new(capture.reading, notices.tolerate("no snapshot of the restored state", stored).flatten()))
    }

    /// In place: a Terraform that is waiting for the lock has this very file open, and after a rename
    /// it would write to one that no longer has a name.
    fn rewrite(&self, path: &Path) -> Result<Vec<u8>> {
        path.parent().map(fs_err::create_dir_all).transpose()?;
        let mut file = local_lock::acquire(path)?.with_context(|| self.is_locked())?;
        let read_all = |file: &mut std::fs::File| -> Result<Vec<u8>> {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        ensure!(read_all(&mut file)? == self.current_bytes, self.lost_race());
        // The part that needs new space goes first, so a full disk leaves the old state whole.
        let (head, tail) = self.wanted.split_at(self.wanted.len().min(self.current_bytes.len()));
        file.write_all_at(tail, head.len() as u64)
            .inspect_err(|_| drop(file.set_len(self.current_bytes.len() as u64)))
            .and_then(|()| file.write_all_at(head, 0))
            .and_then(|()| file.set_len(self.wanted.len() as u64))
            .and_then(|()| file.sync_all())
            .with_context(|| format!("cannot write {}", ui::path(path)))?;
        let written = read_all(&mut file)?;
        ensure!(written == self.wanted, self.reads_back_wrong());
        Ok(written)
    }

    /// With a serial just one ahead and no `-force`, Terraform itself rejects the push, under its
    /// lock, if anyone has written since the state was read.
    fn push(&self, backend: &Backend) -> Result<Vec<u8>> {
        let StateBackup { ctx, binary, state, .. } = self.backup;
        // Terraform checks nothing when the destination is empty or `-force` is given.
        ensure!(!self.backup.look()?.differs_from(&self.current) || self.current_bytes.is_empty(), self.lost_race());
        let scratch = ctx.paths.scratch_dir()?;
        let file = scratch.path().join("restored.tfstate");
        fs::write_private(&file, &self.wanted)?;
        let pushed = Workdir::attempt(ctx, binary, backend, |workdir| {
            let mut command = workdir.command(&state.workspace, &["state", "push", "-no-color"]);
            command.args(self.replaces_lineage.then_some("-force")).arg(&file);
            let result = helper::run_uninterruptible(&mut command, helper_limit(ctx))?;
            let errors = String::from_utf8_lossy(&result.stderr);
            ensure!(LockError::parse(&errors).is_none(), self.is_locked());
            ensure!(!output::refuses_push(&errors), self.lost_race());
            Ok(result.status.success().then_some(()))
        })?;
        let tool = binary.flavor.command();
        pushed.with_context(|| {
            format!("`{tool} state push` failed; check that `{tool} state pull` works and that you may write the state")
        })?;
        let written = self.backup.fetch()?;
        let diff = Diff::between(&Document::parse(&self.wanted)?, &Document::parse(&written)?, None);
        ensure!(diff.is_empty(), self.reads_back_wrong());
        Ok(written)
    }

    fn is_locked(&self) -> String {
        let status = self.backup.state.tfshim(self.backup.ctx, "lock status");
        format!("{} is locked, so nothing was restored; see who holds it with: {status}", self.backup.state.label)
    }

    fn lost_race(&self) -> String {
        format!("{} changed meanwhile, so nothing was restored; run the command again", self.backup.state.label)
    }

    fn reads_back_wrong(&self) -> String {
        let diff = self.backup.state.tfshim(self.backup.ctx, "backup diff latest");
        format!("{} does not read back as it was written; see what it holds with: {diff}", self.backup.state.label)
    }
}
