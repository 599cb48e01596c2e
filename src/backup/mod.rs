//! State history: takes snapshots, keeps them, and puts them back.

mod capture;
mod checkpoint;
mod codec;
mod crashes;
pub mod errored;
mod history;
pub mod migration;
pub mod observers;
pub mod restore;
pub mod retention;
mod source;

use std::io::Read;

use anyhow::{Result, anyhow};

pub use codec::{is_encrypted, recipients};
pub use crashes::Crashes;
pub use history::{Damaged, History, Phase, Snapshot};

use crate::config::Config;
use crate::context::Context;
use crate::driver::Binary;
use crate::project::{StateRef, advice, datadir};
use crate::run::{Backup, Facts, Notice, Notices, Reading, SnapshotId};
use crate::terraform::state::{Content, Flaw};
use crate::ui;
use capture::Capture;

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
        let config = &self.ctx.config;
        let is_remote = self.state.path().is_none();
        if is_remote && (!config.backups.remote || config.is_garbled("backups.remote")) {
            Some("backups.remote keeps copies of remote state off this machine; see: tfshim config".to_owned())
        } else if self.would_be_decrypted() {
            Some(
                "OpenTofu encrypts this state and a copy would be in clear; to keep encrypted copies, set \
                 backups.recipients to an age public key"
                    .to_owned(),
            )
        } else {
            None
        }
    }

    fn would_be_decrypted(&self) -> bool {
        self.state.path().is_none()
            && self.ctx.config.backups.recipients.is_empty()
            && datadir::is_encrypted(self.ctx, self.binary.flavor)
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
        let objection = if settings.enabled { self.objection() } else { Some("backups.enabled is false".to_owned()) };
        if let Some(objection) = objection {
            if is_required {
                return Err(refuse(objection));
            }
            let message = || format!("no snapshots of {}: {objection}", self.state.label);
            let is_news = settings.enabled && settings.remote && self.would_be_decrypted();
            if is_news && self.history().say_once("told-encrypted") {
                notices.push(Notice::note(message()))
            } else {
                ui::debug(message)
            }
            return Ok(match self.state.path() {
                Some(_) => self.look().map_or(Backup::NotRead, Backup::NotStored),
                None => Backup::NotRead,
            });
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
        Ok(source::read(self, &mut |reader| source::to_memory(reader))?.unwrap_or_default())
    }

    fn capture(&self, reader: &mut dyn Read) -> Result<Capture> {
        Capture::read(reader, Some(codec::Writer::new(&self.history().objects(), &self.ctx.config)))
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
        ui::debug(|| format!("snapshot {id} holds {}", self.state.label));
        if is_first {
            notices.push(remote_copies_notice(self.state, &history, &self.ctx.config));
        }
        Ok(Some(id))
    }
}

fn remote_copies_notice(state: &StateRef, history: &History, config: &Config) -> Notice {
    let (form, remedy) = match config.backups.recipients[..] {
        [] => ("readable only by you, secrets included", "To encrypt them set backups.recipients; to keep none"),
        _ => ("encrypted", "To keep none"),
    };
    Notice::note(format!("keeping copies of {} in {}, {form}", state.label, ui::path(history.dir())))
        .with_remedy(format!("{remedy} set backups.remote = false and run: tfshim backup purge"))
}
