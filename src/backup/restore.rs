//! Puts a snapshot back, as a new version of the state.

mod edit;

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use edit::Original;

use super::capture::Capture;
use super::{History, Phase, Snapshot, StateBackup, lineage};
use crate::driver::{self, BackendAccess, MemoryFile, Scratch, helper_limit};
use crate::ledger::SnapshotId;
use crate::process::helper;
use crate::project::{Backend, Place};
use crate::run::{Backup, Notice, Notices, Reading};
use crate::terraform::lock_info::LockError;
use crate::terraform::state::diff::{Diff, Document};
use crate::terraform::state::edit::State;
use crate::terraform::state::{Content, Summary, with_serial};
use crate::terraform::{local_lock, output};
use crate::{fs, ui};

/// A restore that has been worked out and checked, but not begun.
pub struct Restore<'a> {
    backup: StateBackup<'a>,
    current_bytes: Vec<u8>,
    /// There is no state yet, and this write is to be undone by restoring one that holds nothing.
    starts_from_blank: bool,
    pub current: Reading,
    pub snapshot: Summary,
    wanted: Vec<u8>,
    replaces_lineage: bool,
    /// How an error says that the state is as it was.
    untouched: &'static str,
    /// The state that is replaced is of another lineage, so putting it back is a crossing too.
    pub undo_needs_force: bool,
    /// `None` for a state that OpenTofu encrypted.
    pub diff: Option<Diff>,
}

/// What the history says of where a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    ThisState,
    /// Through other credentials or settings, which may have led to another state.
    ThisAddress,
    Elsewhere,
}

/// Why a restore needs `--force`.
#[derive(Debug, PartialEq, Eq)]
enum NeedsForce {
    OtherLineage(String),
    OtherAddress,
    Unproven,
}

fn needs_force(snapshot: &Summary, now: Option<&Summary>, origin: Origin) -> Option<NeedsForce> {
    let is_at_stake = |now: &Summary| now.is_encrypted || now.has_outputs || !now.instances.is_empty();
    match (now, origin) {
        (Some(now), _) if !now.lineage.is_empty() && now.lineage == snapshot.lineage => None,
        (Some(now), _) if is_at_stake(now) && lineage::differ(&now.lineage, &snapshot.lineage) => {
            Some(NeedsForce::OtherLineage(now.lineage.clone()))
        }
        (_, Origin::ThisState) => None,
        (_, Origin::ThisAddress) => Some(NeedsForce::Unproven),
        (_, Origin::Elsewhere) => Some(NeedsForce::OtherAddress),
    }
}

impl NeedsForce {
    fn explain(&self, snapshot: &Snapshot, target: &str) -> String {
        let (id, origin) = (&snapshot.id, ui::inline(&snapshot.state));
        match self {
            Self::OtherLineage(lineage) => format!(
                "the snapshot has lineage {} and {target} has {}: they are different states\n\
                 check the directory and workspace; to replace the state all the same, add --force",
                ui::inline(snapshot.lineage.as_deref().unwrap_or("?")),
                ui::inline(lineage)
            ),
            Self::OtherAddress if origin != target => format!(
                "snapshot {id} is of {origin}, not of {target}\n\
                 go to its directory and select that workspace; to copy it here all the same, add --force"
            ),
            Self::OtherAddress | Self::Unproven => format!(
                "{target} holds nothing that shows snapshot {id} to be its own\n\
                 the snapshot may have been taken with other credentials or backend settings, of another state\n\
                 check the account, server and workspace; if they are right, add --force"
            ),
        }
    }
}

/// As Terraform judges it: data sources count.
fn is_blank(state: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Parts {
        resources: Option<Vec<IgnoredAny>>,
        outputs: Option<BTreeMap<String, IgnoredAny>>,
    }
    serde_json::from_slice::<Parts>(state).is_ok_and(|parts| {
        parts.resources.unwrap_or_default().is_empty() && parts.outputs.unwrap_or_default().is_empty()
    })
}

/// Two pulls of one version may differ in the order of their lists.
fn is_same_version(one: &Reading, other: &Reading) -> bool {
    match (one.content.summary(), other.content.summary()) {
        (Some(one), Some(other)) => {
            (&one.lineage, one.serial, &one.instances) == (&other.lineage, other.serial, &other.instances)
        }
        (one, other) => one.is_none() && other.is_none(),
    }
}

impl<'a> Restore<'a> {
    pub fn prepare(
        backup: StateBackup<'a>,
        history: &History,
        id: &SnapshotId,
        is_forced: bool,
        notices: &mut Notices,
    ) -> Result<Self> {
        let StateBackup { ctx, state, .. } = backup;
        if let Some(reason) = backup.why_no_copy() {
            bail!("a restore could not be undone: {reason}");
        }
        let snapshot = history.read(id, &ctx.config)?;
        let Content::Whole(old) = Content::read(&snapshot[..])? else { bail!("the snapshot holds no whole state") };
        let current_bytes = backup.fetch()?;
        let current = Capture::read(&mut &current_bytes[..], None)?.reading;
        let now = current.content.summary();

        let origin = match history.state() == state.id {
            true if state.journal(ctx).lineages().is_own(&old.lineage) => Origin::ThisState,
            true => Origin::ThisAddress,
            false => Origin::Elsewhere,
        };
        let described = history.describe(id, &ctx.config);
        if !is_forced && let Some(reason) = needs_force(&old, now, origin) {
            bail!(reason.explain(&described, &state.name));
        }
        if origin == Origin::Elsewhere {
            notices.push(Notice::note(format!("snapshot {id} is of another state, {}", ui::inline(&described.state))));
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
        // Terraform lets any lineage replace a blank state, and that way still refuses if it is blank no more.
        let replaces_lineage =
            now.is_some_and(|now| lineage::differ(&now.lineage, &old.lineage)) && !is_blank(&current_bytes);
        let undo_needs_force = now.is_some_and(|now| needs_force(now, Some(&old), Origin::ThisState).is_some());
        Ok(Self {
            backup,
            replaces_lineage,
            undo_needs_force,
            current_bytes,
            starts_from_blank: false,
            untouched: "nothing was restored",
            current,
            snapshot: old,
            wanted,
            diff,
        })
    }

    pub fn command(&self) -> &str {
        self.backup.command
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
        kept.with_context(|| format!("the current state could not be backed up, so {}", self.untouched))
    }

    /// Writes the state and reads it back. Also returns the snapshot that stands for there having been none.
    pub fn carry_out(&self, notices: &mut Notices) -> Result<(Backup, Option<SnapshotId>)> {
        let written = match &self.backup.state.place {
            Place::File(path) => self.rewrite(path)?,
            Place::Remote(backend) => self.push(backend)?,
        };
        let mut capture = self.backup.capture(&mut &written[..])?;
        if self.backup.why_no_copy().is_some() {
            return Ok((Backup::NotStored(capture.reading), None));
        }
        // Only now, because the first push to a backend can give the state another lineage.
        let blank = capture.reading.content.summary().filter(|_| self.starts_from_blank).and_then(|written| {
            let blank = State::blank(&written.lineage, written.terraform_version.as_deref()?);
            let kept = self.backup.keep(&mut &blank[..], Phase::Before, notices);
            notices.tolerate("no snapshot of the empty state", kept)?
        });
        let stored = self.backup.store(&mut capture, Phase::After, notices);
        let stored = notices.tolerate("no snapshot of the restored state", stored).flatten();
        Ok((Backup::new(capture.reading, stored), blank))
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
            .and_then(|()| fs::sync(&file))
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
        ensure!(is_same_version(&self.backup.look()?, &self.current), self.lost_race());
        let scratch = Scratch::new(ctx)?;
        let file = MemoryFile::new(&scratch.path().join("restored"), &self.wanted)?;
        let mut reason = None;
        let pushed = BackendAccess::attempt(ctx, binary, backend, |access| {
            let mut command = access.command(&state.workspace, &["state", "push", "-no-color"]);
            command.args(self.replaces_lineage.then_some("-force")).arg(file.path());
            let result = helper::run_uninterruptible(&mut command, helper_limit(ctx))?;
            let errors = String::from_utf8_lossy(&result.stderr);
            ensure!(LockError::parse(&errors).is_none(), self.is_locked());
            ensure!(!output::refuses_push(&errors), self.lost_race());
            reason.get_or_insert_with(|| driver::failure_reason(ctx, backend, &result.stderr));
            Ok(result.status.success().then_some(()))
        })?;
        pushed.with_context(|| format!("cannot write {}: {}", state.name, reason.unwrap_or_default()))?;
        let written = self.backup.fetch()?;
        let diff = Diff::between(&Document::parse(&self.wanted)?, &Document::parse(&written)?, None);
        ensure!(diff.is_empty(), self.reads_back_wrong());
        Ok(written)
    }

    fn is_locked(&self) -> String {
        let status = self.backup.state.tfshim(self.backup.ctx, "lock status");
        format!("{} is locked, so {}; see who holds it with: {status}", self.backup.state.name, self.untouched)
    }

    fn lost_race(&self) -> String {
        format!("{} changed meanwhile, so {}; run the command again", self.backup.state.name, self.untouched)
    }

    fn reads_back_wrong(&self) -> String {
        let diff = self.backup.state.tfshim(self.backup.ctx, "backup diff latest");
        format!("{} does not read back as it was written; see what it holds with: {diff}", self.backup.state.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_lineage_or_the_very_same_state_needs_no_force() {
        let state = |lineage: &str, has_outputs| Summary { lineage: lineage.into(), has_outputs, ..Summary::default() };
        for (snapshot, now, origin, expected) in [
            ("a", Some(state("a", true)), Origin::Elsewhere, None),
            ("a", Some(state("b", true)), Origin::ThisState, Some(NeedsForce::OtherLineage("b".into()))),
            ("a", Some(state("b", false)), Origin::ThisState, None),
            ("a", Some(state("b", false)), Origin::ThisAddress, Some(NeedsForce::Unproven)),
            ("a", None, Origin::ThisState, None),
            ("a", None, Origin::ThisAddress, Some(NeedsForce::Unproven)),
            ("a", None, Origin::Elsewhere, Some(NeedsForce::OtherAddress)),
            ("", Some(state("b", true)), Origin::ThisState, None),
            ("", Some(state("", true)), Origin::Elsewhere, Some(NeedsForce::OtherAddress)),
        ] {
            assert_eq!(
                needs_force(&state(snapshot, true), now.as_ref(), origin),
                expected,
                "{snapshot} {now:?} {origin:?}"
            );
        }
    }
}
