//! Writes a state that tfshim has edited, as carefully as a snapshot is restored.

use std::io::Read;

use anyhow::{Context, Result, bail};

use super::Restore;
use crate::backup::StateBackup;
use crate::backup::capture::Capture;
use crate::terraform::state::edit::State;
use crate::terraform::state::{Content, with_serial};

/// A state as it was read, to be edited.
pub struct Original<'a> {
    backup: StateBackup<'a>,
    bytes: Vec<u8>,
    /// Stands for the state where there is none yet.
    blank: Option<Vec<u8>>,
}

impl<'a> Original<'a> {
    pub fn read(backup: StateBackup<'a>) -> Result<Self> {
        let bytes = backup.fetch()?;
        let blank = match Content::read(&bytes[..])? {
            Content::Whole(_) => None,
            Content::Torn(flaw) => bail!("{} {}", backup.state.name, flaw.cause()),
            Content::Absent | Content::Empty => {
                let version = backup.binary.version(backup.ctx).context("Terraform did not tell its version")?;
                Some(State::blank(&new_lineage()?, &version.to_string()))
            }
        };
        Ok(Self { backup, bytes, blank })
    }

    pub fn bytes(&self) -> &[u8] {
        self.blank.as_ref().unwrap_or(&self.bytes)
    }

    /// The write is refused if the state is no longer as it was read.
    pub fn replace_with(self, edited: &State) -> Result<Restore<'a>> {
        let current = Capture::read(&mut &self.bytes[..], None)?.reading;
        let serial = current.content.summary().map_or(0, |summary| summary.serial);
        let wanted = with_serial(&edited.to_bytes()?, serial.saturating_add(1))?;
        let Content::Whole(snapshot) = Content::read(&wanted[..])? else { bail!("the edited state is not whole") };
        Ok(Restore {
            backup: self.backup,
            current_bytes: self.bytes,
            starts_from_blank: self.blank.is_some(),
            current,
            snapshot,
            wanted,
            replaces_lineage: false,
            untouched: "nothing was written",
            undo_needs_force: false,
            diff: None,
        })
    }
}

/// Random, and in the form of Terraform's.
fn new_lineage() -> Result<String> {
    let mut bytes = [0; 16];
    fs_err::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok([&bytes[..4], &bytes[4..6], &bytes[6..8], &bytes[8..10], &bytes[10..]].map(hex::encode).join("-"))
}
