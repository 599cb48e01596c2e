//! Decides which snapshots go, from their names alone.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::History;
use crate::config::Config;
use crate::context::Context;
use crate::fs;
use crate::run::SnapshotId;

/// A state always keeps this many, so that its last change can be undone.
const ALWAYS_KEPT: usize = 2;

#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub removed: usize,
    pub freed: u64,
}

/// Applies the count and age limits to these histories, and the size limit to the whole store.
pub fn prune(ctx: &Context, histories: &[History]) -> Result<Pruned> {
    let limits = ["backups.keep_last", "backups.keep_days", "backups.max_size"];
    if limits.iter().any(|key| ctx.config.is_garbled(key)) {
        // The defaults may be tighter than what the user meant to write.
        return Ok(Pruned::default());
    }
    let mut pruned = Pruned::default();
    for history in histories {
        for dir in [history.objects(), history.dir().join("snapshots"), history.dir().to_owned()] {
            fs::sweep_staged(&dir, Duration::from_hours(1));
        }
        pruned.remove(history, &expired(history, &ctx.config))?;
    }
    // One project's limit must not eat the histories of the others.
    let is_project_limit = ctx.config.is_set_by_project("backups.max_size");
    let sharing = if is_project_limit { histories.to_vec() } else { History::all(&ctx.paths) };
    for (history, ids) in sharing.iter().zip(oversize(&sharing, ctx.config.backups.max_size)) {
        pruned.remove(history, &ids)?;
    }
    Ok(pruned)
}

impl Pruned {
    pub fn remove(&mut self, history: &History, ids: &[SnapshotId]) -> Result<()> {
        if !ids.is_empty() {
            let size = fs::disk_use(&history.objects());
            history.remove(ids)?;
            self.removed += ids.len();
            self.freed += size.saturating_sub(fs::disk_use(&history.objects()));
        }
        Ok(())
    }
}

/// Removes a whole history, with anything that a killed run left half-written in it.
pub fn purge(history: &History, pruned: &mut Pruned) -> Result<()> {
    pruned.remove(history, &history.ids())?;
    fs::list(history.dir()).iter().filter(|path| fs::file_name(path) != "lock").try_for_each(|path| fs::remove(path))
}

fn expired(history: &History, config: &Config) -> Vec<SnapshotId> {
    let now = Timestamp::now().as_second();
    let is_old = |id: &SnapshotId| {
        let days = id.time().map_or(0, |time| (now - time.as_second()).max(0) as u64 / 86_400);
        days >= config.backups.keep_days
    };
    let mut ids = history.ids();
    let kept = usize::try_from(config.backups.keep_last).unwrap_or(usize::MAX).max(ALWAYS_KEPT);
    ids.truncate(ids.len().saturating_sub(kept));
    ids.retain(is_old);
    ids
}

/// For each history, the snapshots that must go, oldest of all first, to fit the limit.
fn oversize(histories: &[History], limit: u64) -> Vec<Vec<SnapshotId>> {
    let sizes = |history: &History| -> BTreeMap<String, u64> {
        history.object_files().into_iter().map(|(hash, path)| (hash, fs::disk_use(&path))).collect()
    };
    let sizes: Vec<BTreeMap<String, u64>> = histories.iter().map(sizes).collect();
    let mut total: u64 = sizes.iter().flat_map(BTreeMap::values).sum();
    let mut doomed = vec![Vec::new(); histories.len()];
    if total <= limit {
        return doomed;
    }
    let mut candidates = Vec::new();
    for (at, history) in histories.iter().enumerate() {
        let ids = history.ids();
        // An object is freed by the last snapshot that needs it.
        let last_user: BTreeMap<&str, &SnapshotId> = ids.iter().map(|id| (id.hash(), id)).collect();
        for id in &ids[..ids.len().saturating_sub(ALWAYS_KEPT)] {
            let freed = sizes[at].get(id.hash()).filter(|_| last_user.get(id.hash()) == Some(&id));
            candidates.push((id.clone(), at, freed.copied().unwrap_or(0)));
        }
    }
    candidates.sort();
    for (id, at, freed) in candidates {
        if total > limit {
            total -= freed;
            doomed[at].push(id);
        }
    }
    doomed
}
