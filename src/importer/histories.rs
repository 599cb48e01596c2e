//! Gives the snapshots that format 1 filed under an older name to a state that had that name.
//!
//! The bytes move to the first heir and are linked from there for later ones, so that no copy outlives a purge.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::BACKUPS;
use crate::fs;
use crate::paths::Paths;

pub fn give(paths: &Paths, from: &Path, to: &Path) -> Result<()> {
    let objects = to.join("objects");
    for object in fs::list(&from.join("objects")) {
        fs::create_private_dir(&objects)?;
        fs_err::rename(&object, objects.join(fs::file_name(&object)))?;
    }
    let everywhere = objects_by_hash(fs::list(&paths.store(BACKUPS)));
    let own = objects_by_hash([to.to_owned()]);
    for description in fs::list(&from.join("snapshots")) {
        let hash = fs::file_name(&description).strip_suffix(".json").and_then(|id| id.rsplit('-').next());
        // Without its bytes, it has been pruned or purged since.
        let Some((hash, object)) = hash.and_then(|hash| everywhere.get_key_value(hash)) else { continue };
        let link = objects.join(fs::file_name(object));
        if !own.contains_key(hash) && !link.exists() {
            fs::create_private_dir(&objects)?;
            fs_err::hard_link(object, &link).or_else(|_| copy(object, &link))?;
        }
        copy_into(&description, &to.join("snapshots"))?;
    }
    for mark in fs::list(&from.join("marks")) {
        copy_into(&mark, &to.join("marks"))?;
    }
    Ok(())
}

/// By the eight digits that end a snapshot's ID.
fn objects_by_hash(histories: impl IntoIterator<Item = PathBuf>) -> BTreeMap<String, PathBuf> {
    let objects = histories.into_iter().flat_map(|history| fs::list(&history.join("objects")));
    objects.filter_map(|path| Some((fs::file_name(&path).get(..8)?.to_owned(), path))).collect()
}

/// Unless a file of that name is there.
fn copy_into(file: &Path, dir: &Path) -> Result<()> {
    let target = dir.join(fs::file_name(file));
    if target.exists() || fs::file_name(file).starts_with(fs::STAGED_PREFIX) {
        return Ok(());
    }
    fs::create_private_dir(dir)?;
    // tfshim replaces these files and never edits them, so a link is as good as a copy.
    fs_err::hard_link(file, &target).or_else(|_| copy(file, &target))
}

fn copy(file: &Path, target: &Path) -> Result<()> {
    let mut staged = fs::stage(target.parent().unwrap_or(target))?;
    std::io::copy(&mut fs_err::File::open(file)?, &mut staged)?;
    fs::commit(staged, target)
}
