//! What one run did to a state: which version it started from, and whether it left another.
//!
//! The first snapshot is taken before Terraform has the lock and the second after it has let go, so
//! neither can be taken at its word.

use super::{History, Phase, StateBackup, lineage};
use crate::ledger::{Run, SnapshotId, StateWrite};
use crate::run::{Backup, Facts, Notice, Reading};
use crate::terraform::Subcommand;
use crate::terraform::state::{Content, Summary};
use crate::ui;

/// More runs than this do not queue for one lock.
const QUEUE_LIMIT: usize = 256;

/// The version that Terraform found once it had the lock.
pub struct Start {
    pub id: Option<SnapshotId>,
    /// `NotRead` if that snapshot is encrypted for someone else.
    pub backup: Backup,
}

impl Start {
    pub fn at(before: &Backup) -> Self {
        Self { id: before.id().cloned(), backup: before.clone() }
    }

    /// Of the state that the run locked. If it waited for other runs on this machine, that is what the last of them left.
    pub fn of_run(facts: &Facts, after: &Backup) -> Self {
        let (history, config) = (StateBackup::of_run(facts, &facts.state).history(), &facts.ctx.config);
        let is_between = |id: &SnapshotId| Some(id) > facts.before.id() && Some(id) != after.id();
        let Some(now) = after.summary() else { return Self::at(&facts.before) };
        if !facts.may_wait() && !history.ids().iter().any(is_between) {
            return Self::at(&facts.before);
        }
        let left = left_meanwhile(&facts.journal().newest_runs(QUEUE_LIMIT), &facts.id, facts.before.id());
        let versions = left.iter().map(|id| history.describe(id, config));
        let newest = versions
            .filter(|it| it.lineage.as_ref() == Some(&now.lineage) && it.serial <= Some(now.serial))
            .max_by_key(|it| it.serial);
        let Some(snapshot) = newest else { return Self::at(&facts.before) };
        let content = history.open(&snapshot.id, config).ok().and_then(|bytes| Content::read(bytes).ok());
        let backup = match content {
            Some(content) => Backup::Stored(snapshot.id.clone(), Reading { content, sha256: snapshot.sha256 }),
            None => Backup::NotRead,
        };
        Self { id: Some(snapshot.id), backup }
    }
}

/// The snapshots that other runs left between this one's first snapshot and its end.
fn left_meanwhile(runs: &[Run], own: &str, before: Option<&SnapshotId>) -> Vec<SnapshotId> {
    let Some(own) = runs.iter().find(|run| run.id == own) else { return Vec::new() };
    // One that was locked out may have copied a version that this run was half-way through.
    let had_the_lock = |run: &&Run| run.exit_code == Some(0) || run.changes.added.count + run.changes.removed.count > 0;
    let came_between = |run: &&Run| match before {
        Some(before) => run.after.as_ref() > Some(before),
        None => run.finished > Some(own.started),
    };
    // The sequence gives the order of the starts, which a queue need not keep. The caller goes by serials in the end.
    let earlier = runs.iter().filter(|run| run.id != own.id && run.finished.is_some() && run.finished <= own.finished);
    earlier.filter(had_the_lock).filter(came_between).filter_map(|run| run.after.clone()).collect()
}

/// If the state reads as missing after a command that cannot remove one. That says nothing of its resources.
pub fn report_missing(backup: &StateBackup, command: &Subcommand, before: &Backup, after: &Backup) -> Option<Notice> {
    let may_replace = [Subcommand::Init, Subcommand::WorkspaceDelete, Subcommand::StatePush].contains(command);
    let then = before.summary().filter(|then| !may_replace && !is_bare(then))?;
    let is_missing = match after.content()? {
        // Without a lineage, a state that was emptied reads just as a missing one does.
        Content::Absent => !then.lineage.is_empty(),
        // Where a pull creates the state that it misses.
        Content::Whole(now) => is_bare(now) && lineage::differ(&then.lineage, &now.lineage),
        _ => false,
    };
    let StateBackup { ctx, state, .. } = *backup;
    let problem = format!(
        "{} held {} before this run, and reads as missing now, so the result has no snapshot",
        state.name,
        ui::count(then.instances.len(), "resource")
    );
    let check = match before.id() {
        Some(id) => format!(
            "Before the next apply, check that it is there: {}",
            state.tfshim(ctx, &format!("backup diff {id}"))
        ),
        None => "Before the next apply, check that it is there.".to_owned(),
    };
    is_missing.then(|| Notice::warning(problem).with_remedy(check))
}

fn is_bare(state: &Summary) -> bool {
    state.instances.is_empty() && !state.has_outputs && !state.is_encrypted
}

/// What makes `previous` mean the state before this run, if the run changed it. `may_have_written` decides
/// where the result could not be read.
pub fn write_of(backup: &StateBackup, start: &Start, after: &Backup, may_have_written: bool) -> Option<StateWrite> {
    let has_changed = match (after.reading(), start.backup.reading(), &start.id) {
        (Some(now), Some(then), _) => now.differs_from(then),
        (Some(now), None, id) => id.as_ref().is_none_or(|id| !id.holds(&now.sha256)),
        (None, _, id) => may_have_written && id.is_some(),
    };
    if !has_changed || start.id.as_ref().or(after.id()).is_none() {
        return None;
    }
    let history = backup.history();
    let previous = last_before_a_loss(backup, &history, start, after).or(start.id.clone());
    // A run that came later in a queue may have been quicker to get here.
    let is_later =
        |noted: SnapshotId| previous.as_ref().is_some_and(|own| noted > *own) && history.ids().contains(&noted);
    let noted = backup.state.journal(backup.ctx).last_write().and_then(|write| write.previous);
    (!noted.is_some_and(is_later)).then(|| StateWrite { previous, result: after.id().cloned() })
}

/// If the run found no state, or only the bare one that some backends make in place of a lost one.
fn last_before_a_loss(backup: &StateBackup, history: &History, start: &Start, after: &Backup) -> Option<SnapshotId> {
    let found = start.backup.content()?.summary();
    if found.is_some_and(|found| !is_bare(found)) {
        return None;
    }
    let lineage_of = |id: &SnapshotId| history.describe(id, &backup.ctx.config).lineage;
    let first_own = start.id.as_ref().or(after.id())?;
    let mut earlier = history.ids().into_iter().rev().filter(|id| id < first_own);
    match found {
        Some(found) => {
            earlier.next().filter(|id| lineage_of(id).is_some_and(|it| lineage::differ(&it, &found.lineage)))
        }
        // Not a checkpoint of this run.
        None => earlier.find(|id| {
            history.describe(id, &backup.ctx.config).phase != Phase::Checkpoint
                || lineage_of(id).as_ref() != after.summary().map(|now| &now.lineage)
        }),
    }
}
