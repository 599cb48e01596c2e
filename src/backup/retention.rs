//! Decides which snapshots go, from their names and sizes alone, and removes them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::{History, clock};
use crate::config::Backups;
use crate::context::Context;
use crate::fs;
use crate::ledger::SnapshotId;

/// A state always keeps this many, so that its last change can be undone.
const ALWAYS_KEPT: usize = 2;

#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub removed: usize,
    pub freed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Occasion {
    AfterBackup,
    /// The user has asked for it, so the clock is believed.
    OnRequest,
}

/// What one history holds.
struct HistoryUse {
    /// Oldest first.
    ids: Vec<SnapshotId>,
    /// Of each object, by the hash that IDs end in.
    sizes: BTreeMap<String, u64>,
    /// Whether the count and age limits apply to it this time. The size limit always does.
    is_due: bool,
}

/// After a backup: applies the count and age limits to these histories, and the size limit to the whole store.
pub fn prune(ctx: &Context, histories: &[History]) -> Result<Pruned> {
    prune_for(Occasion::AfterBackup, ctx, histories)
}

pub fn prune_on_request(ctx: &Context, histories: &[History]) -> Result<Pruned> {
    prune_for(Occasion::OnRequest, ctx, histories)
}

fn prune_for(occasion: Occasion, ctx: &Context, due: &[History]) -> Result<Pruned> {
    let mut pruned = Pruned::default();
    // A limit was misspelt or malformed, and its default may remove snapshots that the user meant to keep.
    if ctx.config.has_unapplied_limits() {
        return Ok(pruned);
    }
    for history in due {
        for dir in [history.objects(), history.dir().join("snapshots"), history.dir().to_owned()] {
            fs::sweep_staged(&dir, Duration::from_hours(1));
        }
    }
    // A size limit that a project sets applies only to that project's histories.
    let sharing =
        if ctx.config.is_set_by_project("backups.max_size") { due.to_vec() } else { History::all(&ctx.paths) };
    let uses = gather(&sharing, due, ctx.config.backups.max_size);
    let now = Timestamp::now();
    for (history, mut ids) in sharing.iter().zip(decide(&uses, &ctx.config.backups, now, occasion)) {
        // A clock that was behind has made these look older than they are.
        let first_dated = |id: &SnapshotId| history.stored_description(id)?.first_dated;
        ids.retain(|id| !first_dated(id).is_some_and(|time| clock::is_within(time, ctx.config.backups.keep_days, now)));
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

fn gather(histories: &[History], due: &[History], max_size: u64) -> Vec<HistoryUse> {
    let due: std::collections::BTreeSet<_> = due.iter().map(History::state).collect();
    let usage = |history: &History| HistoryUse {
        ids: Vec::new(),
        sizes: history.object_files().into_iter().map(|(hash, path)| (hash, fs::disk_use(&path))).collect(),
        is_due: due.contains(&history.state()),
    };
    let mut uses: Vec<HistoryUse> = histories.iter().map(usage).collect();
    // A run waits for this, so the other histories are listed only if something of theirs may have to go.
    let is_full = total_size(&uses) > max_size;
    for (usage, history) in uses.iter_mut().zip(histories) {
        if usage.is_due || is_full {
            usage.ids = history.ids();
        }
    }
    uses
}

fn total_size(uses: &[HistoryUse]) -> u64 {
    uses.iter().flat_map(|usage| usage.sizes.values()).sum()
}

/// For each history, the snapshots that go: first the expired ones, then the oldest of all until the rest fit.
fn decide(uses: &[HistoryUse], limits: &Backups, now: Timestamp, occasion: Occasion) -> Vec<Vec<SnapshotId>> {
    let mut total = total_size(uses);
    let mut doomed = vec![Vec::new(); uses.len()];
    let mut candidates = Vec::new();
    for (at, HistoryUse { ids, sizes, is_due }) in uses.iter().enumerate() {
        let expired = if *is_due { count_expired(ids, limits, now, occasion) } else { 0 };
        // An object is freed by the last snapshot that needs it.
        let last_user: BTreeMap<&str, &SnapshotId> = ids.iter().map(|id| (id.hash(), id)).collect();
        for (rank, id) in ids.iter().enumerate().take(ids.len().saturating_sub(ALWAYS_KEPT)) {
            let is_last_user = last_user.get(id.hash()) == Some(&id);
            let freed = if is_last_user { sizes.get(id.hash()).copied().unwrap_or(0) } else { 0 };
            if rank < expired {
                total -= freed;
                doomed[at].push(id.clone());
            } else {
                candidates.push((id, at, freed));
            }
        }
    }
    candidates.sort();
    for (id, at, freed) in candidates {
        if total > limits.max_size {
            total -= freed;
            doomed[at].push(id.clone());
        }
    }
    doomed
}

/// How many of the oldest are past both the count and the age limit.
fn count_expired(ids: &[SnapshotId], limits: &Backups, now: Timestamp, occasion: Occasion) -> usize {
    let present = match occasion {
        Occasion::AfterBackup => clock::present(ids.iter().filter_map(SnapshotId::time), now),
        Occasion::OnRequest => now,
    };
    let days_old =
        |id: &SnapshotId| id.time().map_or(0, |time| present.duration_since(time).as_hours().max(0) as u64 / 24);
    let beyond_count = ids.len().saturating_sub(usize::try_from(limits.keep_last).unwrap_or(usize::MAX));
    ids[..beyond_count].iter().take_while(|id| days_old(id) >= limits.keep_days).count()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::Occasion::{AfterBackup, OnRequest};
    use super::*;

    fn day(number: i64) -> Timestamp {
        "2027-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_hours(24 * number)
    }

    /// Snapshots as their day and content. Each content takes 10 bytes.
    fn history(snapshots: &[(i64, usize)], is_due: bool) -> HistoryUse {
        let ids: Vec<_> =
            snapshots.iter().map(|(at, content)| SnapshotId::new(day(*at), &format!("{content:08}"))).collect();
        HistoryUse { sizes: ids.iter().map(|id| (id.hash().to_owned(), 10)).collect(), ids, is_due }
    }

    fn days(doomed: Vec<Vec<SnapshotId>>) -> Vec<Vec<i64>> {
        let number = |id: SnapshotId| id.time().unwrap().duration_since(day(0)).as_hours() / 24;
        doomed.into_iter().map(|ids| ids.into_iter().map(number).collect()).collect()
    }

    #[test]
    fn a_snapshot_expires_when_it_is_past_both_limits_by_a_clock_that_can_be_believed() {
        type Case = (&'static str, &'static [i64], i64, (u64, u64), Occasion, &'static [i64]);
        let cases: [Case; 12] = [
            ("old, but among the last", &[0, 1, 2, 200, 201], 201, (5, 90), AfterBackup, &[]),
            ("beyond the count, but young", &[0, 1, 2, 3], 89, (2, 90), OnRequest, &[]),
            ("past both, to the day", &[0, 1, 80, 90], 90, (2, 90), AfterBackup, &[0]),
            ("the last two always stay", &[0, 1, 2, 3], 3, (0, 0), AfterBackup, &[0, 1]),
            ("limits too large to count with", &[0, 1, 2, 3], 900, (u64::MAX, u64::MAX), OnRequest, &[]),
            ("a run ten years ahead", &[0, 1, 2, 3, 3650, 3650], 3650, (2, 90), AfterBackup, &[]),
            ("a run three months ahead", &[0, 1, 2, 3, 95], 95, (2, 90), AfterBackup, &[]),
            ("what had expired before the jump", &[0, 99, 100, 3650], 3650, (2, 90), AfterBackup, &[0]),
            ("a long pause, a day later", &[0, 1, 2, 400, 401], 401, (2, 90), AfterBackup, &[0, 1, 2]),
            ("a long pause, on request", &[0, 1, 2, 3], 400, (2, 90), OnRequest, &[0, 1]),
            ("a snapshot from the future ages no other", &[0, 1, 2, 3650], 5, (2, 90), AfterBackup, &[]),
            ("a run ten years behind", &[0, 100, 200, 300], -3650, (2, 90), AfterBackup, &[]),
        ];
        for (name, taken, now, (keep_last, keep_days), occasion, expected) in cases {
            let snapshots: Vec<_> = taken.iter().copied().zip(0..).collect();
            let limits = Backups { keep_last, keep_days, ..Backups::default() };
            assert_eq!(days(decide(&[history(&snapshots, true)], &limits, day(now), occasion)), [expected], "{name}");
        }
    }

    #[test]
    fn the_oldest_of_all_histories_go_until_the_rest_fit() {
        let histories = [
            history(&[(0, 1), (2, 2), (4, 1), (6, 3), (8, 4)], true),
            history(&[(1, 1), (3, 2), (5, 3), (7, 4)], false),
        ];
        for (max_size, keep_days, expected) in [
            (80, 90, [vec![], vec![]]),
            // Day 0 frees nothing, because day 4 has the same content.
            (70, 90, [vec![0], vec![1]]),
            (60, 90, [vec![0, 2], vec![1]]),
            (0, 90, [vec![0, 2, 4], vec![1, 3]]),
            // What expires makes room, and a history that is not due does not expire.
            (60, 0, [vec![0, 2, 4], vec![]]),
        ] {
            let limits = Backups { max_size, keep_last: 0, keep_days, ..Backups::default() };
            assert_eq!(days(decide(&histories, &limits, day(8), AfterBackup)), expected, "{max_size}");
        }
    }
}
