//! The snapshots of one state.
//!
//! ```text
//! backups/v1/STATE/objects/SHA256.tfstate.zst[.age]   each content once
//! backups/v1/STATE/snapshots/TIME-SHA8.json           when and why it was seen
//! backups/v1/STATE/previous.json                      the ID that `previous` means
//! ```
//!
//! There is no index to damage. The names alone give order, age and content, and a snapshot whose
//! description is lost is described again from its object. An object is in place before its
//! description is written, and outlives it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::capture::Capture;
use super::codec::{self, Object};
use crate::config::Config;
use crate::paths::Paths;
use crate::process::check_interrupt;
use crate::run::SnapshotId;
use crate::terraform::state::Summary;
use crate::{fs, ui};

#[derive(Clone, Debug)]
pub struct History {
    dir: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub created: Timestamp,
    pub command: String,
    pub phase: Phase,
    pub serial: Option<u64>,
    pub lineage: Option<String>,
    /// Managed instances; unknown in a state that OpenTofu encrypted.
    pub resources: Option<usize>,
    pub terraform_version: Option<String>,
    pub sha256: String,
    pub size: u64,
    pub state: String,
    pub workspace: String,
    pub dir: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Before,
    After,
    Checkpoint,
    Errored,
    Manual,
    /// Its description was lost.
    #[default]
    Recovered,
}

/// A snapshot that no key or setting will open.
#[derive(Debug)]
pub struct Damaged(String);

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; pick another from: tfshim backup list", self.0)
    }
}

impl std::error::Error for Damaged {}

impl Snapshot {
    pub(super) fn describing(summary: &Summary, sha256: &str, size: u64) -> Self {
        Self {
            created: Timestamp::now(),
            serial: Some(summary.serial),
            lineage: Some(summary.lineage.clone()),
            resources: (!summary.is_encrypted).then_some(summary.instances.len()),
            terraform_version: summary.terraform_version.clone(),
            sha256: sha256.to_owned(),
            size,
            ..Self::default()
        }
    }
}

impl History {
    pub fn of(paths: &Paths, state_key: &str) -> Self {
        Self { dir: paths.store("backups").join(state_key) }
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        fs::list(&paths.store("backups")).into_iter().filter(|dir| dir.is_dir()).map(|dir| Self { dir }).collect()
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn key(&self) -> &str {
        fs::file_name(&self.dir)
    }

    /// Oldest first.
    pub fn ids(&self) -> Vec<SnapshotId> {
        let described = fs::list(&self.dir.join("snapshots"));
        let described = described.iter().filter_map(|path| fs::file_name(path).strip_suffix(".json"));
        let mut ids: Vec<SnapshotId> = described.filter_map(SnapshotId::parse).collect();
        let known: BTreeSet<&str> = ids.iter().map(SnapshotId::hash).collect();
        let orphans = self.object_files().into_iter().filter(|(hash, _)| !known.contains(hash.as_str()));
        let orphans: Vec<SnapshotId> = orphans
            .filter_map(|(hash, path)| {
                Some(SnapshotId::new(path.metadata().ok()?.modified().ok()?.try_into().ok()?, &hash))
            })
            .collect();
        ids.extend(orphans);
        ids.sort();
        ids
    }

    /// By the hash that IDs end in. A clear object goes before its encrypted twin.
    pub fn object_files(&self) -> BTreeMap<String, PathBuf> {
        let is_object = |name: &str| [codec::CLEAR, codec::ENCRYPTED].iter().any(|end| name.get(64..) == Some(end));
        let objects = fs::list(&self.objects()).into_iter().rev().filter(|path| is_object(fs::file_name(path)));
        objects
            .filter_map(|path| Some((fs::file_name(&path).get(..SnapshotId::HASH_LENGTH)?.to_owned(), path)))
            .collect()
    }

    /// The stored description, or one made again from the content.
    pub fn describe(&self, id: &SnapshotId, config: &Config) -> Snapshot {
        let stored = fs::read_json::<Snapshot>(&self.description(id)).ok().flatten();
        stored.filter(|snapshot| snapshot.id == *id).unwrap_or_else(|| {
            let capture = self.open(id, config).and_then(|mut reader| Capture::read(&mut reader, None)).ok();
            let described = capture.and_then(|Capture { reading, size, .. }| {
                Some(Snapshot::describing(reading.content.summary()?, &reading.sha256, size))
            });
            Snapshot { id: id.to_owned(), created: id.time().unwrap_or_default(), ..described.unwrap_or_default() }
        })
    }

    /// Reads the snapshot through once, and fails unless it has the checksum that it was stored under.
    pub fn verify(&self, id: &SnapshotId, config: &Config) -> Result<()> {
        let object = self.object(id)?;
        let hash = fs::sha256_of(codec::open(&object, config)?).map(hex::encode);
        if !hash.is_ok_and(|hash| fs::file_name(&object).starts_with(&hash)) {
            bail!(Damaged(format!("snapshot {id} is damaged ({})", ui::path(&object))));
        }
        Ok(())
    }

    pub fn open(&self, id: &SnapshotId, config: &Config) -> Result<Box<dyn Read>> {
        codec::open(&self.object(id)?, config)
    }

    pub fn read(&self, id: &SnapshotId, config: &Config) -> Result<Vec<u8>> {
        self.verify(id, config)?;
        super::source::to_memory(&mut self.open(id, config)?)
    }

    /// Whether reading the snapshot needs an identity that is not configured.
    pub fn is_sealed(&self, id: &SnapshotId, config: &Config) -> bool {
        config.backups.identity.is_none() && self.object(id).is_ok_and(|object| codec::is_encrypted(&object))
    }

    /// The state before the last command that changed it.
    pub fn previous(&self) -> Result<Option<SnapshotId>> {
        Ok(fs::read_json::<Option<SnapshotId>>(&self.dir.join("previous.json"))?.flatten())
    }

    pub fn set_previous(&self, id: Option<&SnapshotId>) -> Result<()> {
        fs::write_json(&self.dir.join("previous.json"), &id)
    }

    /// Returns the ID, which is the newest one's if that has the same content.
    pub(super) fn add(&self, object: Object, mut snapshot: Snapshot) -> Result<SnapshotId> {
        let _lock = self.lock()?;
        let ids = self.ids();
        let path = |extension: &str| self.objects().join(format!("{}{extension}", snapshot.sha256));
        // Written even if it is there: that heals a damaged copy, and follows a change of recipients.
        fs::commit(object.staged, &path(object.extension))?;
        if object.extension == codec::ENCRYPTED {
            fs::remove(&path(codec::CLEAR))?;
        }
        if let Some(newest) = ids.last().filter(|id| id.holds(&snapshot.sha256))
            && let Ok(Some(described)) = fs::read_json::<Snapshot>(&self.description(newest))
            && described.sha256 == snapshot.sha256
            // A checkpoint is soon discarded, so nothing else may rely on it.
            && (described.phase != Phase::Checkpoint || snapshot.phase == Phase::Checkpoint)
        {
            return Ok(newest.clone());
        }
        // IDs give the order, so they go forward even when the clock does not.
        let next = ids.last().and_then(|id| id.time()?.checked_add(SignedDuration::from_millis(1)).ok());
        snapshot.id = SnapshotId::new(snapshot.created.max(next.unwrap_or_default()), &snapshot.sha256);
        fs::write_json(&self.description(&snapshot.id), &snapshot)?;
        Ok(snapshot.id)
    }

    /// Removes these snapshots, and the objects that no other needs.
    pub fn remove(&self, doomed: &[SnapshotId]) -> Result<()> {
        let _lock = self.lock()?;
        let doomed: BTreeSet<&SnapshotId> = doomed.iter().collect();
        let ids = self.ids();
        let needed: BTreeSet<&str> = ids.iter().filter(|id| !doomed.contains(id)).map(SnapshotId::hash).collect();
        doomed.iter().try_for_each(|id| fs::remove(&self.description(id)))?;
        for object in fs::list(&self.objects()) {
            let hash = fs::file_name(&object).get(..SnapshotId::HASH_LENGTH).unwrap_or_default();
            if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) && !needed.contains(hash) {
                fs::remove(&object)?;
            }
        }
        Ok(())
    }

    /// True the first time that it is asked with this name.
    pub(super) fn say_once(&self, name: &str) -> bool {
        !self.has_mark(name) && self.mark(name).is_ok()
    }

    pub(super) fn has_mark(&self, name: &str) -> bool {
        self.dir.join("marks").join(name).exists()
    }

    pub(super) fn mark(&self, name: &str) -> Result<()> {
        fs::write_private(&self.dir.join("marks").join(name), b"")
    }

    pub(super) fn objects(&self) -> PathBuf {
        self.dir.join("objects")
    }

    fn object(&self, id: &SnapshotId) -> Result<PathBuf> {
        let found = self.object_files().remove(id.hash());
        Ok(found.ok_or_else(|| Damaged(format!("the content of snapshot {id} is missing")))?)
    }

    fn description(&self, id: &SnapshotId) -> PathBuf {
        self.dir.join("snapshots").join(format!("{id}.json"))
    }

    /// Bounded, because a run that was suspended while it held the lock must not hang another.
    fn lock(&self) -> Result<fs::Lock> {
        let path = self.dir.join("lock");
        fs::Lock::within(&path, Duration::from_secs(10), check_interrupt)?
            .ok_or_else(|| anyhow!("another tfshim has held {} for ten seconds; resume or end it", ui::path(&path)))
    }
}
