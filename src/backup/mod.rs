//! State history: takes snapshots, keeps them, and puts them back.

mod alias;
mod capture;
pub mod changes;
mod checkpoint;
mod clock;
mod codec;
mod crashes;
pub mod default_key;
mod earlier_keys;
pub mod encrypt;
pub mod errored;
mod history;
pub mod keychain;
pub mod keys;
mod lineage;
pub mod migration;
mod no_copy;
pub mod observers;
mod reader;
pub mod restore;
pub mod retention;
mod secret_key;
mod source;
mod upkeep;

use std::io::Read;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

pub use alias::Alias;
pub use codec::is_encrypted;
pub use crashes::{Crashes, Unfinished};
pub use history::{History, Phase, Snapshot};
pub use keys::Encryption;
pub use reader::{Damaged, NoKey, Reader};
pub use upkeep::Upkeep;

use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::SnapshotId;
use crate::project::{StateRef, advice};
use crate::run::{Backup, Facts, Notice, Notices, Reading};
use crate::terraform::local_lock;
use crate::terraform::state::{Content, Flaw, SIZE_LIMIT};
use crate::ui;
use capture::Capture;
use no_copy::NoCopy;

/// Takes the snapshots of one state for one command.
#[derive(Clone, Copy)]
pub struct StateBackup<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
    pub command: &'a str,
}

impl<'a> StateBackup<'a> {
    pub fn of_run(facts: &Facts<'a>, state: &'a StateRef) -> Self {
        Self { ctx: facts.ctx, binary: facts.binary, state, command: facts.call.name() }
    }

    pub fn history(&self) -> History {
        History::of(&self.ctx.paths, &self.state.id)
    }

    /// Why no copy of this state may be stored, with the fix.
    pub fn why_no_copy(&self) -> Option<String> {
        NoCopy::of(self).map(|reason| reason.to_string())
    }

    /// The snapshot around a run, as the settings ask for it.
    /// It fails only where `backups.required` says that the run must not go on.
    pub fn automatic(&self, phase: Phase, earlier: &Backup, notices: &mut Notices) -> Result<Backup> {
        let settings = &self.ctx.config.backups;
        let is_required = settings.required && phase == Phase::Before;
        let refuse = |cause: String| {
            let source = self.ctx.config.source("backups.required");
            anyhow!("no backup of {}: {cause}\nbackups.required is set ({source}), so nothing was run", self.state.name)
        };
        if self.state.is_hosted() {
            return Ok(Backup::NotRead);
        }
        let reason = if settings.enabled { NoCopy::of(self) } else { Some(NoCopy::Disabled) };
        if let Some(reason) = reason {
            if is_required {
                return Err(refuse(reason.to_string()));
            }
            notices.extend(self.notice_of(&reason));
            return Ok(match self.state.path() {
                Some(_) => self.look().map_or(Backup::NotRead, Backup::NotStored),
                None => Backup::NotRead,
            });
        }
        if phase == Phase::Before {
            notices.extend(self.notice_of_unusable_key());
        }
        if is_required && self.is_locked_by_stranger() {
            return Err(refuse("another Terraform holds its lock, and may change it; wait until that ends".to_owned()));
        }
        if let Backup::Stored(_, reading) = earlier
            && source::is_unchanged(self.state, reading)
        {
            return Ok(earlier.clone());
        }
        let (backup, error) = match source::read(self, &mut |reader| self.capture(reader)) {
            Ok(None) => return Ok(Backup::NotStored(Reading::absent())),
            Ok(Some(Capture { reading: reading @ Reading { content: Content::Torn(flaw), .. }, .. })) => {
                let error = match self.state.path() {
                    // The check for crashes reports a torn file. Any other flaw is reported once, before the run.
                    Some(_) if !is_required && (flaw == Flaw::CutShort || phase != Phase::Before) => {
                        return Ok(Backup::NotStored(reading));
                    }
                    Some(path) => anyhow!("it {}", flaw.explain(path)),
                    None => {
                        let pull = advice::terraform(self.ctx, self.binary.flavor, "state pull");
                        anyhow!("what was read is not a whole state; to see it, run: {pull}")
                    }
                };
                (Backup::NotStored(reading), error)
            }
            // If storing fails, as on a full disk, what was read is still of use to the guard.
            Ok(Some(mut capture)) => match self.store(&mut capture, phase, notices) {
                Ok(id) => return Ok(Backup::new(capture.reading, id)),
                Err(error) => (Backup::NotStored(capture.reading), error),
            },
            Err(error) => (Backup::NotRead, error),
        };
        if is_required {
            return Err(refuse(format!("{error:#}")));
        }
        notices.push(Notice::failed(&format!("no backup of {}", self.state.name), &error));
        Ok(backup)
    }

    /// Whether a local state is locked by a run that will leave no snapshot of its result.
    fn is_locked_by_stranger(&self) -> bool {
        let is_locked =
            self.state.path().is_some_and(|path| local_lock::holder(path).is_ok_and(|holder| holder.is_some()));
        is_locked && !self.state.journal(self.ctx).open_runs().iter().any(|open| open.liveness.is_running())
    }

    /// Reads the state and stores it if it is whole.
    pub fn take(&self, phase: Phase, notices: &mut Notices) -> Result<Backup> {
        if let Some(reason) = self.why_no_copy() {
            return Err(anyhow!(reason));
        }
        let Some(mut capture) = source::read(self, &mut |reader| self.capture(reader))? else {
            return Ok(Backup::NotStored(Reading::absent()));
        };
        notices.extend(self.notice_of_unusable_key());
        let id = self.store(&mut capture, phase, notices)?;
        encrypt::confirm_key(&self.ctx.paths, encrypt::KEYCHAIN_GRACE, notices);
        Ok(Backup::new(capture.reading, id))
    }

    /// Reads the state and stores nothing.
    pub fn look(&self) -> Result<Reading> {
        Ok(source::read(self, &mut |reader| Capture::read(reader, None))?
            .map_or_else(Reading::absent, |capture| capture.reading))
    }

    /// The whole state in memory; empty if there is none.
    pub fn fetch(&self) -> Result<Vec<u8>> {
        let size = self.state.path().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        ensure!(
            size <= SIZE_LIMIT,
            "{} is past {}, the most that tfshim compares or restores over; move it aside to restore a snapshot",
            self.state.name,
            ui::size(SIZE_LIMIT)
        );
        Ok(source::read(self, &mut |reader| source::to_memory(reader))?.unwrap_or_default())
    }

    fn capture(&self, reader: &mut dyn Read) -> Result<Capture> {
        let writer = match self.why_no_copy() {
            Some(reason) => Err(anyhow!(reason)),
            None => Encryption::of(&self.ctx.config)
                .recipients(&self.ctx.paths)
                .and_then(|keys| codec::Writer::new(&self.history().objects(), keys)),
        };
        Capture::read(reader, Some(writer))
    }

    /// Stores these bytes as a version of the state, if they are a whole one.
    fn keep(&self, bytes: &mut dyn Read, phase: Phase, notices: &mut Notices) -> Result<Option<SnapshotId>> {
        let id = self.store(&mut self.capture(bytes)?, phase, notices)?;
        encrypt::confirm_key(&self.ctx.paths, encrypt::KEYCHAIN_GRACE, notices);
        Ok(id)
    }

    fn store(&self, capture: &mut Capture, phase: Phase, notices: &mut Notices) -> Result<Option<SnapshotId>> {
        let (Some(summary), Some(writer)) = (capture.reading.content.summary(), capture.writer.take()) else {
            ui::debug(|| format!("{} holds no whole state to back up", self.state.label));
            return Ok(None);
        };
        let history = self.history();
        let snapshot = Snapshot {
            command: self.command.to_owned(),
            phase,
            state: self.state.label.clone(),
            workspace: self.state.workspace.clone(),
            dir: self.ctx.dir.to_string_lossy().into_owned(),
            ..Snapshot::describing(summary, &capture.reading.sha256, capture.size)
        };
        let id = history.add(writer?.finish()?, snapshot)?;
        self.state.journal(self.ctx).note_lineage(&summary.lineage);
        ui::debug(|| format!("snapshot {id} holds {}", self.state.label));
        if Encryption::of(&self.ctx.config) == Encryption::DefaultKey {
            let object = history.objects().join(format!("{}{}", capture.reading.sha256, codec::ENCRYPTED));
            encrypt::note_written(&history, object);
            encrypt::confirm_key(&self.ctx.paths, Duration::ZERO, notices);
        }
        Ok(Some(id))
    }

    fn notice_of(&self, reason: &NoCopy) -> Option<Notice> {
        let what = format!("no backup of {}", self.state.name);
        ui::debug(|| format!("{what}: {reason}"));
        match reason {
            NoCopy::Disabled | NoCopy::RemoteIsOff(_) => None,
            NoCopy::RemoteMayBeOff(unapplied) if unapplied.is_reported => None,
            NoCopy::RemoteMayBeOff(_) => Some(Notice::failed(&what, &anyhow!("{reason}"))),
            NoCopy::OpenTofuEncrypts => {
                self.history().say_once("told-encrypted").then(|| Notice::note(format!("{what}: {reason}")))
            }
        }
    }

    fn notice_of_unusable_key(&self) -> Option<Notice> {
        let error = Encryption::as_written(&self.ctx.config).err()?;
        Some(Notice::failed("snapshots are encrypted to the default key instead", &error))
    }
}
