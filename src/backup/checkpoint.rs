//! Catches whole versions of a local state while Terraform keeps emptying and rewriting it.

use std::io::Seek;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::source::{Stamp, copy_between_writes};
use super::{Phase, StateBackup};
use crate::fs;
use crate::ledger::SnapshotId;
use crate::run::{Notices, Pace};

const IDLE_PAUSE: Duration = Duration::from_millis(20);
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_millis(700);

/// Takes checkpoints until `pace` ends it. Each replaces the one before, and the last one is returned.
pub fn follow(
    backup: &StateBackup,
    path: &Path,
    sha256_before: &str,
    pace: &Pace,
    notices: &mut Notices,
) -> Option<SnapshotId> {
    let (mut stored, mut kept, mut pause) = (Stamp::of(path), None, IDLE_PAUSE);
    while pace.goes_on_after(pause) {
        let (stamp, started) = (Stamp::of(path), Instant::now());
        if stamp == stored {
            pause = IDLE_PAUSE;
            continue;
        }
        // A fast apply leaves the file whole only for moments, so a miss is tried again at once.
        pause = Duration::ZERO;
        let caught = catch(backup, path, sha256_before, &mut kept, notices);
        match notices.tolerate("no backup of the state during this run", caught) {
            Some(true) => {
                stored = stamp;
                pause = (started.elapsed() * 4).clamp(SHORTEST_REST, LONGEST_REST);
            }
            // Terraform creates the file empty when it locks, and may then wait at a prompt.
            Some(false) if stamp.is_none_or(|stamp| stamp.size == 0) && is_at_rest(path) => pause = IDLE_PAUSE,
            Some(false) => {}
            None => break,
        }
    }
    kept
}

fn is_at_rest(path: &Path) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.map_or(true, |time| time.elapsed().is_ok_and(|age| age > Duration::from_secs(10)))
}

/// Stores the file as a checkpoint if it is whole and new. False if a write got in the way, so that it must be tried again.
fn catch(
    backup: &StateBackup,
    path: &Path,
    sha256_before: &str,
    kept: &mut Option<SnapshotId>,
    notices: &mut Notices,
) -> Result<bool> {
    let Some(mut copy) = copy_between_writes(path)? else { return Ok(false) };
    // An apply without changes writes the same bytes again.
    let sha256 = hex::encode(fs::sha256_of(&mut copy)?);
    if sha256_before == sha256 {
        return Ok(true);
    }
    copy.rewind()?;
    // A torn copy is dropped. The rest of that write changes the file's stamp, which starts another attempt.
    let Some(id) = backup.keep(&mut copy, Phase::Checkpoint, notices)? else { return Ok(true) };
    if let Some(older) = kept.replace(id.clone()).filter(|older| *older != id) {
        discard(backup, &older)?;
    }
    Ok(true)
}

/// Removes a checkpoint that a later snapshot has overtaken.
pub fn discard(backup: &StateBackup, id: &SnapshotId) -> Result<()> {
    let history = backup.history();
    // A version that matched the newest snapshot got that snapshot's ID, which is not ours to remove.
    if history.describe(id, &backup.ctx.config).phase != Phase::Checkpoint {
        return Ok(());
    }
    history.remove(std::slice::from_ref(id))
}
