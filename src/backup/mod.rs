//! State history: takes snapshots, keeps them, and puts them back.

mod alias;
mod capture;
pub mod changes;
mod checkpoint;
mod clock;
mod codec;
mod crashes;
pub mod encrypt;
pub mod errored;
mod history;
mod keys;
mod lineage;
pub mod migration;
mod objection;
pub mod observers;
mod reader;
pub mod restore;
pub mod retention;
mod source;

use std::io::Read;

use anyhow::{Result, anyhow, ensure};

pub use alias::Alias;
pub use codec::is_encrypted;
pub use crashes::{Crashes, Unfinished};
pub use history::{History, Phase, Snapshot};
pub use keys::parse_recipients;
pub use keys::recipients;
pub use lineage::Lineages;
pub use reader::Damaged;

use crate::context::Context;
use crate::driver::Binary;
use crate::project::{StateRef, advice};
use crate::run::journal::{Journal, Liveness, OpenRun};
use crate::run::{Backup, Facts, Notice, Notices, Reading, SnapshotId};
use crate::terraform::local_lock;
use crate::terraform::state::{Content, Flaw, SIZE_LIMIT};
use crate::{fs, ui};
use capture::Capture;
use objection::Objection;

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
        History::of(&self.ctx.paths, &self.state.key)
    }

    /// Why no copy of this state may be stored, with the fix.
    pub fn objection(&self) -> Option<String> {
        Objection::to(self).map(|objection| objection.to_string())
    }

    /// The snapshot around a run, as the settings ask for it.
    /// It fails only where `backups.required` says that the run must not go on.
    pub fn automatic(&self, phase: Phase, earlier: &Backup, notices: &mut Notices) -> Result<Backup> {
        let settings = &self.ctx.config.backups;
        let is_required = settings.required && phase == Phase::Before;
        let refuse = |cause: String| {
            let source = self.ctx.config.source("backups.required");
            anyhow!(
                "no backup of {}: {cause}\nbackups.required is set ({source}), so nothing was run",
                self.state.label
            )
        };
        if self.state.is_hosted() {
            return Ok(Backup::NotRead);
        }
        let objection = if settings.enabled { Objection::to(self) } else { Some(Objection::Disabled) };
        if let Some(objection) = objection {
            if is_required {
                return Err(refuse(objection.to_string()));
            }
            notices.extend(self.notice_of(&objection));
            return Ok(match self.state.path() {
                Some(_) => self.look().map_or(Backup::NotRead, Backup::NotStored),
                None => Backup::NotRead,
            });
        }
        if is_required && self.is_in_other_hands() {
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
                    // The check for crashes speaks of a torn file, and any other flaw was named before the run.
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
            // On a full disk the content is still known.
            Ok(Some(mut capture)) => match self.store(&mut capture, phase, notices) {
                Ok(id) => return Ok(Backup::new(capture.reading, id)),
                Err(error) => (Backup::NotStored(capture.reading), error),
            },
            Err(error) => (Backup::NotRead, error),
        };
        if is_required {
            return Err(refuse(format!("{error:#}")));
        }
        notices.push(Notice::failed(&format!("no backup of {}", self.state.label), &error));
        Ok(backup)
    }

    /// Whether a local state is locked by a run that will leave no snapshot of its result.
    fn is_in_other_hands(&self) -> bool {
        let is_locked =
            self.state.path().is_some_and(|path| local_lock::holder(path).is_ok_and(|holder| holder.is_some()));
        let is_running = |open: &OpenRun| matches!(open.liveness, Liveness::Running { .. });
        is_locked && !Journal::of(&self.ctx.paths, &self.state.key).open_runs().iter().any(is_running)
    }

    /// Reads the state and stores it if it is whole.
    pub fn take(&self, phase: Phase, notices: &mut Notices) -> Result<Backup> {
        if let Some(objection) = self.objection() {
            return Err(anyhow!(objection));
        }
        let Some(mut capture) = source::read(self, &mut |reader| self.capture(reader))? else {
            return Ok(Backup::NotStored(Reading::absent()));
        };
        let id = self.store(&mut capture, phase, notices)?;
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
            self.state.label,
            ui::size(SIZE_LIMIT)
        );
        Ok(source::read(self, &mut |reader| source::to_memory(reader))?.unwrap_or_default())
    }

    fn capture(&self, reader: &mut dyn Read) -> Result<Capture> {
        let writer = match self.objection() {
            Some(objection) => Err(anyhow!(objection)),
            None => recipients(&self.ctx.config).and_then(|keys| codec::Writer::new(&self.history().objects(), &keys)),
        };
        Capture::read(reader, Some(writer))
    }

    /// Stores these bytes as a version of the state, if they are a whole one.
    fn keep(&self, bytes: &mut dyn Read, phase: Phase, notices: &mut Notices) -> Result<Option<SnapshotId>> {
        self.store(&mut self.capture(bytes)?, phase, notices)
    }

    fn store(&self, capture: &mut Capture, phase: Phase, notices: &mut Notices) -> Result<Option<SnapshotId>> {
        let (Some(summary), Some(writer)) = (capture.reading.content.summary(), capture.writer.take()) else {
            ui::debug(|| format!("{} holds no whole state to back up", self.state.label));
            return Ok(None);
        };
        let history = self.history();
        let is_first = self.state.path().is_none() && history.ids().is_empty();
        let snapshot = Snapshot {
            command: self.command.to_owned(),
            phase,
            state: self.state.label.clone(),
            workspace: self.state.workspace.clone(),
            dir: self.ctx.dir.to_string_lossy().into_owned(),
            ..Snapshot::describing(summary, &capture.reading.sha256, capture.size)
        };
        let id = history.add(writer?.finish()?, snapshot)?;
        notices.tolerate("the history was not updated", Lineages::of(self.ctx, self.state).note_seen(&summary.lineage));
        ui::debug(|| format!("snapshot {id} holds {}", self.state.label));
        if is_first && !keys::are_configured(&self.ctx.config) {
            notices.extend(self.notice_of_clear_copies());
        }
        Ok(Some(id))
    }

    fn notice_of(&self, objection: &Objection) -> Option<Notice> {
        let what = format!("no backup of {}", self.state.label);
        ui::debug(|| format!("{what}: {objection}"));
        match objection {
            Objection::Disabled | Objection::RemoteIsOff(_) => None,
            Objection::Doubt(doubt) if doubt.is_reported => None,
            Objection::OpenTofuEncrypts => {
                self.history().say_once("told-encrypted").then(|| Notice::note(format!("{what}: {objection}")))
            }
            Objection::Doubt(_) | Objection::HistoryIsEncrypted { .. } => {
                Some(Notice::failed(&what, &anyhow!("{objection}")))
            }
        }
    }

    /// Given once on a machine, however many states it works on.
    fn notice_of_clear_copies(&self) -> Option<Notice> {
        let mark = self.ctx.paths.store("notices").join("remote-copies");
        if mark.exists() {
            return None;
        }
        // If the mark cannot be written, the next state's first copy says it again.
        let _ = fs::write_private(&mark, b"");
        let (state, store) = (&self.state.label, ui::path(&self.ctx.paths.store("backups")));
        let purge = self.state.tfshim(self.ctx, "backup purge");
        let notice = Notice::note(format!("keeping copies of {state}, and of every remote state, in {store}"))
            .with_remedy("Only you can read them, but they hold secrets. To encrypt them, run: tfshim backup encrypt")
            .with_remedy(format_args!("To keep none, set backups.remote = false and run: {purge}"));
        Some(notice)
    }
}
