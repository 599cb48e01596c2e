//! Reads a history's snapshots back. The directory is listed and the keys are loaded once, and only if need be.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::capture::Capture;
use super::keys::{self, Identity};
use super::{History, Snapshot, codec, source};
use crate::config::Config;
use crate::run::SnapshotId;
use crate::terraform::state::SIZE_LIMIT;
use crate::ui;

pub struct Reader<'a> {
    history: &'a History,
    config: &'a Config,
    objects: OnceCell<BTreeMap<String, PathBuf>>,
    identities: OnceCell<Result<Vec<Identity>>>,
}

/// A snapshot that no key or setting will open.
#[derive(Debug)]
pub struct Damaged(String);

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; pick another from: tfshim backup list --all", self.0)
    }
}

impl std::error::Error for Damaged {}

impl<'a> Reader<'a> {
    pub(super) fn new(history: &'a History, config: &'a Config) -> Self {
        Self { history, config, objects: OnceCell::new(), identities: OnceCell::new() }
    }

    pub fn object(&self, id: &SnapshotId) -> Result<&Path> {
        let found = self.objects.get_or_init(|| self.history.object_files()).get(id.hash());
        Ok(found.ok_or_else(|| Damaged(format!("the content of snapshot {id} is missing")))?)
    }

    /// The stored description, or one made again from the content.
    pub fn describe(&self, id: &SnapshotId) -> Snapshot {
        self.history.stored_description(id).unwrap_or_else(|| {
            let capture = self.open(id).and_then(|mut content| Capture::read(&mut content, None)).ok();
            let described = capture.and_then(|Capture { reading, size, .. }| {
                Some(Snapshot::describing(reading.content.summary()?, &reading.sha256, size))
            });
            Snapshot { id: id.to_owned(), created: id.time().unwrap_or_default(), ..described.unwrap_or_default() }
        })
    }

    /// Reads the snapshot through once, and fails unless it has the checksum that it was stored under.
    pub fn verify(&self, id: &SnapshotId) -> Result<()> {
        let object = self.object(id)?;
        ensure!(
            codec::is_whole(object, self.open(id)?),
            Damaged(format!("snapshot {id} is damaged ({})", ui::path(object)))
        );
        Ok(())
    }

    pub fn open(&self, id: &SnapshotId) -> Result<Box<dyn Read>> {
        let object = self.object(id)?;
        if !codec::is_encrypted(object) {
            return codec::open(object, &[]);
        }
        match self.identities.get_or_init(|| keys::identities(self.config)) {
            Ok(identities) => codec::open(object, identities),
            Err(error) => Err(anyhow!("{error:#}")),
        }
    }

    /// The whole state in memory, verified.
    pub fn read(&self, id: &SnapshotId) -> Result<Vec<u8>> {
        ensure!(
            self.history.stored_description(id).is_none_or(|snapshot| snapshot.size <= SIZE_LIMIT),
            "snapshot {id} is past {}, the most that tfshim compares or restores\nwrite it out with: tfshim backup show {id}",
            ui::size(SIZE_LIMIT)
        );
        self.verify(id)?;
        source::to_memory(&mut self.open(id)?)
    }

    /// Whether reading the snapshot needs an identity that is not configured.
    pub fn is_sealed(&self, id: &SnapshotId) -> bool {
        self.config.backups.identity.is_none() && self.object(id).is_ok_and(codec::is_encrypted)
    }
}
