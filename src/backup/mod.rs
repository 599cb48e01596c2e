//! State history: takes snapshots, keeps them, and puts them back.

mod capture;
pub mod checkpoint;
mod codec;
pub mod errored;
mod history;
pub mod migration;
pub mod restore;
pub mod retention;
mod source;

use std::io::Read;

use anyhow::{Result, anyhow};

pub use codec::{is_encrypted, recipients};
pub use history::{Damaged, History, Phase, Snapshot, hash_of, time_of};

use crate::config::Config;
use crate::context::Context;
use crate::terraform::state::Content;
use crate::terraform::{Binary, StateRef, datadir};
use crate::ui;
use capture::Capture;

/// Takes the snapshots of one state for one command.
#[derive(Clone, Copy)]
pub struct Keeper<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
    pub command: &'a str,
}

/// What a state held at one moment.
#[derive(Clone, Debug)]
pub struct Seen {
    pub content: Content,
    pub sha256: String,
    /// The snapshot that holds it, if one does.
    pub id: Option<String>,
}

/// Reading a state and storing it fail separately: on a full disk its content is still known.
pub struct Taken {
    pub seen: Seen,
    pub stored: Result<()>,
}

impl Keeper<'_> {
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

    /// The snapshot around a run, as the settings ask for it. `None` if the state was not read.
    /// It fails only where `backups.required` says that the run must not go on.
    pub fn automatic(&self, phase: Phase, earlier: Option<&Seen>) -> Result<Option<Seen>> {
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
            return Ok(None);
        }
        let objection = if settings.enabled { self.objection() } else { Some("backups.enabled is false".to_owned()) };
        if let Some(objection) = objection {
            if is_required {
                return Err(refuse(objection));
            }
            let message = || format!("no snapshots of {}: {objection}", self.state.label);
            let is_news = settings.enabled && settings.remote && self.would_be_decrypted();
            if is_news && self.history().say_once("told-encrypted") {
                ui::note(message())
            } else {
                ui::debug(message)
            }
            return Ok(self.state.path().and_then(|_| self.look().ok()));
        }
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.id.is_some() && source::is_unchanged(self.state, earlier))
        {
            return Ok(Some(earlier.clone()));
        }
        let (seen, stored) = match self.take(phase) {
            // Terraform itself reports a torn local file, and so does the check for crashes.
            Ok(Taken { seen, .. })
                if matches!(seen.content, Content::Torn) && (is_required || self.state.path().is_none()) =>
            {
                let pull = self.binary.flavor.advice(self.ctx, "state pull");
                (Some(seen), Err(anyhow!("what was read is not a whole state; to see it, run: {pull}")))
            }
            Ok(Taken { seen, stored }) => (Some(seen), stored),
            Err(error) => (None, Err(error)),
        };
        match stored {
            Err(error) if is_required => return Err(refuse(format!("{error:#}"))),
            _ => ui::tolerate(&format!("no backup of {}", self.state.label), stored),
        };
        Ok(seen)
    }

    /// Reads the state and stores it if it is whole.
    pub fn take(&self, phase: Phase) -> Result<Taken> {
        if let Some(objection) = self.objection() {
            return Err(anyhow!(objection));
        }
        let capture = source::read(self, &mut |reader| self.capture(reader))?;
        Ok(self.store(capture, phase))
    }

    /// Reads the state and stores nothing.
    pub fn look(&self) -> Result<Seen> {
        Ok(source::read(self, &mut |reader| Capture::read(reader, None))?
            .map_or_else(Seen::absent, |capture| capture.seen))
    }

    /// The whole state in memory; empty if there is none.
    pub fn fetch(&self) -> Result<Vec<u8>> {
        Ok(source::read(self, &mut |reader| source::to_memory(reader))?.unwrap_or_default())
    }

    fn capture(&self, reader: &mut dyn Read) -> Result<Capture> {
        Capture::read(reader, Some(codec::Writer::new(&self.history().objects(), &self.ctx.config)))
    }

    fn store(&self, capture: Option<Capture>, phase: Phase) -> Taken {
        let Some(Capture { mut seen, size, writer }) = capture else {
            return Taken { seen: Seen::absent(), stored: Ok(()) };
        };
        let (Some(summary), Some(writer)) = (seen.content.summary(), writer) else {
            ui::debug(|| format!("{} holds no whole state to back up", self.state.label));
            return Taken { seen, stored: Ok(()) };
        };
        let history = self.history();
        let is_first = self.state.path().is_none() && history.ids().is_empty();
        let snapshot = Snapshot {
            command: self.command.to_owned(),
            phase,
            state: self.state.label.clone(),
            workspace: self.state.workspace.clone(),
            dir: self.ctx.dir.to_string_lossy().into_owned(),
            ..Snapshot::describing(summary, &seen.sha256, size)
        };
        let stored =
            writer.and_then(codec::Writer::finish).and_then(|object| history.add(object, snapshot)).map(|id| {
                ui::debug(|| format!("snapshot {id} holds {}", self.state.label));
                seen.id = Some(id);
                if is_first {
                    announce_remote_copies(self.state, &history, &self.ctx.config);
                }
            });
        Taken { seen, stored }
    }
}

impl Seen {
    fn absent() -> Self {
        Self { content: Content::Absent, sha256: String::new(), id: None }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        // Where there is no state, each pull prints a stub of its own.
        self.sha256 != other.sha256 && !matches!((&self.content, &other.content), (Content::Absent, Content::Absent))
    }
}

fn announce_remote_copies(state: &StateRef, history: &History, config: &Config) {
    let (form, remedy) = match config.backups.recipients[..] {
        [] => ("readable only by you, secrets included", "To encrypt them set backups.recipients; to keep none"),
        _ => ("encrypted", "To keep none"),
    };
    ui::note(format_args!(
        "keeping copies of {} in {}, {form}\n{remedy} set backups.remote = false and run: tfshim backup purge",
        state.label,
        ui::path(history.dir())
    ));
}
