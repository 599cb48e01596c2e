//! The snapshots of one state.
//!
//! ```text
//! backups/v1/STATE/objects/SHA256.tfstate.zst[.age]   each content once
//! backups/v1/STATE/snapshots/TIME-SHA8.json           when and why it was seen
//! ```
//!
//! There is no index to damage. The names alone give order, age and content, and a snapshot whose
//! description is lost is described again from its object. An object is in place before its
//! description is written, and outlives it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::codec::{self, Object};
use super::keys::Identities;
use super::reader::Reader;
use super::{clock, default_key, earlier_keys, encrypt, upkeep};
use crate::config::Config;
use crate::context::Context;
use crate::ledger::{Run, SnapshotId, StateId};
use crate::paths::Paths;
use crate::process::check_interrupt;
use crate::project::StateRef;
use crate::terraform::state::Summary;
use crate::{fs, ui};

#[derive(Clone, Debug)]
pub struct History {
    dir: PathBuf,
    /// For finding the keys.
    paths: Arc<Paths>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub created: Timestamp,
    /// The original time, if `created` was corrected. It is kept because the correcting clock may itself be wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_dated: Option<Timestamp>,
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

impl Snapshot {
    /// Its state and directory, in the form in which a run has them.
    pub fn origin(&self) -> Run {
        let (state, dir, workspace) = (self.state.clone(), self.dir.clone(), self.workspace.clone());
        Run { state_file: state.starts_with('/').then(|| state.clone()), state, dir, workspace, ..Run::default() }
    }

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
    pub fn of(paths: &Paths, state: &StateId) -> Self {
        Self { dir: paths.store("backups").join(state), paths: Arc::new(paths.clone()) }
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        Self::in_dirs(paths, fs::list(&paths.store("backups")))
    }

    /// Also those that format 1 filed under another key, and that have been set aside.
    pub fn all_with_released(paths: &Paths) -> Vec<Self> {
        let set_aside = fs::list(&paths.store("released")).into_iter().flat_map(|key| fs::list(&key));
        let mut released = Self::in_dirs(paths, set_aside.map(|dir| dir.join("backups")));
        // Once a state has inherited the objects, only descriptions are left there.
        released.retain(|history| !fs::list(&history.objects()).is_empty());
        [Self::all(paths), released].concat()
    }

    fn in_dirs(paths: &Paths, dirs: impl IntoIterator<Item = PathBuf>) -> Vec<Self> {
        let paths = Arc::new(paths.clone());
        dirs.into_iter().filter(|dir| dir.is_dir()).map(|dir| Self { dir, paths: paths.clone() }).collect()
    }

    pub(super) fn paths(&self) -> &Paths {
        &self.paths
    }

    /// As `all`, by the names alone.
    pub fn states(paths: &Paths) -> impl Iterator<Item = StateId> {
        let entries = std::fs::read_dir(paths.store("backups")).into_iter().flatten().flatten();
        entries.map(|entry| StateId::of_dir(entry.file_name().as_ref()))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn state(&self) -> StateId {
        StateId::of_dir(&self.dir)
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

    pub(super) fn clear_objects(&self) -> Vec<PathBuf> {
        self.object_files().into_values().filter(|object| !codec::is_encrypted(object)).collect()
    }

    /// Also one that a killed run left half-written.
    pub fn has_clear_copy(&self) -> bool {
        let is_clear = |path: &PathBuf| fs::file_name(path).get(64..) == Some(codec::CLEAR);
        fs::list(&self.objects()).iter().any(|path| is_clear(path) || encrypt::is_staged_in_clear(path))
    }

    /// How many snapshots are stored in clear.
    pub fn count_clear(&self) -> usize {
        let objects = self.object_files();
        self.ids().iter().filter(|id| objects.get(id.hash()).is_some_and(|it| !codec::is_encrypted(it))).count()
    }

    /// The settings that hold in the directory where the state was last used.
    pub fn settings(&self, ctx: &Context) -> Config {
        let dir = self.last_description().map(|snapshot| PathBuf::from(snapshot.dir)).filter(|dir| dir.is_absolute());
        if dir.as_ref() == Some(&ctx.dir) {
            return ctx.config.clone();
        }
        // A key in a variable may be this project's alone, and its secret half on another machine.
        let env = ctx.env.clone().without("TFSHIM_BACKUPS_RECIPIENTS").without("TFSHIM_BACKUPS_IDENTITY");
        match dir {
            Some(dir) => Context::load(env, Some(&dir)).config,
            None => Config::of_user(&env, &ctx.paths),
        }
    }

    /// The state's label, if it is remote and has copies here although `backups.remote` is false for it.
    pub fn unwanted_remote_state(&self, ctx: &Context) -> Option<String> {
        // A local state's label is its absolute path.
        let label = self.last_description()?.state;
        let has_copies = !label.starts_with('/') && !self.object_files().is_empty();
        let is_current = || StateRef::current(ctx).is_ok_and(|state| state.label == label);
        let is_unwanted = || !self.settings(ctx).backups.remote || (!ctx.config.backups.remote && is_current());
        (has_copies && is_unwanted()).then_some(label)
    }

    fn last_description(&self) -> Option<Snapshot> {
        self.ids().iter().rev().filter_map(|id| self.stored_description(id)).find(|it| !it.state.is_empty())
    }

    /// For going through many snapshots, where the methods below would list the directory again for each.
    pub fn reader<'a>(&'a self, config: &'a Config) -> Reader<'a> {
        Reader::new(self, Rc::new(Identities::new(&self.paths, config)))
    }

    pub fn describe(&self, id: &SnapshotId, config: &Config) -> Snapshot {
        self.reader(config).describe(id)
    }

    pub fn verify(&self, id: &SnapshotId, config: &Config) -> Result<()> {
        self.reader(config).verify(id)
    }

    pub fn open(&self, id: &SnapshotId, config: &Config) -> Result<Box<dyn Read>> {
        self.reader(config).open(id)
    }

    pub fn read(&self, id: &SnapshotId, config: &Config) -> Result<Vec<u8>> {
        self.reader(config).read(id)
    }

    /// Returns the ID, which is the newest one's if that has the same content.
    pub(super) fn add(&self, object: Object, mut snapshot: Snapshot) -> Result<SnapshotId> {
        let _lock = self.lock()?;
        let ids = self.correct_dates(snapshot.created)?;
        let path = |extension: &str| self.objects().join(format!("{}{extension}", snapshot.sha256));
        let is_checkpoint = snapshot.phase == Phase::Checkpoint;
        let same_as_newest = ids.last().filter(|id| id.holds(&snapshot.sha256)).filter(|newest| {
            // A checkpoint is soon discarded, so nothing else may rely on it.
            self.stored_description(newest)
                .is_some_and(|it| it.sha256 == snapshot.sha256 && (is_checkpoint || it.phase != Phase::Checkpoint))
        });
        let file = path(object.extension);
        // Syncs are slow on a Mac. A checkpoint's name is not worth one, and a name that is there already needs none.
        let must_sync_name = !is_checkpoint && (same_as_newest.is_none() || !file.exists());
        // Written even if it is there: that heals a damaged copy, and follows a change of recipients.
        let put_in_place = || -> Result<()> {
            fs::sync(object.staged.as_file())?;
            if codec::is_encrypted(&file) {
                earlier_keys::overwrite(self, &file, object.staged, &object.public_keys)?;
            } else {
                object.staged.persist(&file)?;
            }
            if must_sync_name {
                fs::sync_path(&self.objects())?;
            }
            Ok(())
        };
        put_in_place().with_context(|| format!("cannot write {}", ui::path(&file)))?;
        // A clear copy does not give way to one that may never open.
        if codec::is_encrypted(&file) && !default_key::is_in_doubt() {
            fs::remove(&path(codec::CLEAR))?;
        }
        if !self.clear_objects().is_empty() {
            upkeep::note_clear_copy(&self.paths);
        }
        if let Some(newest) = same_as_newest {
            return Ok(newest.clone());
        }
        snapshot.id =
            SnapshotId::new(clock::after(ids.last().and_then(SnapshotId::time), snapshot.created), &snapshot.sha256);
        // Not synced: if a power cut loses it, the snapshot is described again from its object.
        fs::write_json_unsynced(&self.description(&snapshot.id), &snapshot)?;
        Ok(snapshot.id)
    }

    /// Renames the snapshots that a wrong clock put in the far future, where every later one would have to follow
    /// them. Each keeps its place in the order, and the end of its ID. Returns all IDs.
    fn correct_dates(&self, now: Timestamp) -> Result<Vec<SnapshotId>> {
        let mut ids = self.ids();
        let misdated =
            ids.split_off(ids.partition_point(|id| !id.time().is_some_and(|time| clock::is_misdated(time, now))));
        let describe = |id: &SnapshotId| {
            self.stored_description(id).unwrap_or_else(|| Snapshot { created: now, ..Snapshot::default() })
        };
        let snapshots: Vec<Snapshot> = misdated.iter().map(describe).collect();
        let said: Vec<Timestamp> = snapshots.iter().map(|snapshot| snapshot.created).collect();
        let times = clock::corrected(&said, ids.last().and_then(SnapshotId::time), now);
        for ((old, snapshot), created) in misdated.iter().zip(snapshots).zip(times) {
            let id = SnapshotId::new(created, old.hash());
            let first_dated = snapshot.first_dated.or(Some(snapshot.created));
            fs::write_json(&self.description(&id), &Snapshot { id: id.clone(), created, first_dated, ..snapshot })?;
            fs::remove(&self.description(old))?;
            ids.push(id);
        }
        Ok(ids)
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

    pub(super) fn stored_description(&self, id: &SnapshotId) -> Option<Snapshot> {
        fs::read_json::<Snapshot>(&self.description(id)).ok().flatten().filter(|snapshot| snapshot.id == *id)
    }

    fn description(&self, id: &SnapshotId) -> PathBuf {
        self.dir.join("snapshots").join(format!("{id}.json"))
    }

    /// Bounded, because a run that was suspended while it held the lock must not hang another.
    pub(super) fn lock(&self) -> Result<fs::Lock> {
        fs::Lock::wait(&self.dir.join("lock"), check_interrupt)
    }
}
