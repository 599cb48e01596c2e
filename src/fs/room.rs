//! On a nearly full disk, Terraform's state gets the room before anything of ours.
//!
//! Terraform rewrites a local state in place, so a write that does not fit tears it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use crate::ui;

/// Nobody knows how much a state will grow. This is enough for some thousands of resources.
const ROOM_TO_GROW: u64 = 4 * super::MIB;
/// Terraform's own `.backup`, and our copies from before and during the run, all of which may be as large as the state.
const COPIES: u64 = 4;

static STATES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Names the local states that Terraform is about to write, in place of those named before.
pub fn keep_for(states: impl IntoIterator<Item = PathBuf>) {
    *STATES.lock().unwrap_or_else(PoisonError::into_inner) = states.into_iter().collect();
}

/// Terraform has written all that it will.
pub fn release() {
    keep_for([]);
}

/// Fails if a write in `dir` could take room that one of those states needs. `stage` asks by itself.
pub fn check(dir: &Path) -> Result<()> {
    let states = STATES.lock().unwrap_or_else(PoisonError::into_inner);
    if !states.iter().any(|state| is_short_of_room(state, dir) == Some(true)) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is nearly full, and the state needs the room; free some"))
        .with_context(|| format!("nothing is written in {} until Terraform ends", ui::path(dir)))
}

fn is_short_of_room(state: &Path, dir: &Path) -> Option<bool> {
    // Either may be still to be made.
    let [state_place, our_place] = [state, dir].map(|path| path.ancestors().find(|path| path.exists()));
    let (state_place, our_place) = (state_place?, our_place?);
    let is_same_disk = state_place.metadata().ok()?.dev() == our_place.metadata().ok()?.dev();
    let needed = ROOM_TO_GROW.saturating_add(state.metadata().map_or(0, |file| file.len()).saturating_mul(COPIES));
    // Some network and FUSE file systems report no size at all.
    let space = fs2::statvfs(our_place).ok().filter(|space| space.total_space() > 0)?;
    Some(is_same_disk && space.available_space() < needed)
}
