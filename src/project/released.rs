//! Carries a history and a journal that 0.1.0 filed under its address for a state over to today's.
//!
//! That address may have stood for several states, and nothing stored says which snapshot is whose.
//! So each state that had it inherits everything, and lineages keep them apart from there on.
//!
//! ```text
//! released/v1/OLD_KEY/N/{backups,journal}/   the Nth find under that key, without the states' bytes
//! released/v1/OLD_KEY/N/given/KEY            an empty file for each state that has inherited it
//! ```
//!
//! The bytes move to the first heir and are linked from there for later ones, so that no copy outlives
//! a purge. Every step can be repeated, so a kill leaves work that the next call finishes.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::paths::Paths;
use crate::process::check_interrupt;
use crate::{fs, ui};

const BACKUPS: &str = "backups";
const JOURNAL: &str = "journal";

pub fn inherit(paths: &Paths, old_key: &str, key: &str) -> Result<()> {
    let archive = paths.store("released").join(old_key);
    let finds = || fs::list(&archive).into_iter().filter(|path| path.is_dir());
    let receipt = |find: &Path| find.join("given").join(key);
    let left = || [BACKUPS, JOURNAL].into_iter().filter(|store| paths.store(store).join(old_key).is_dir());
    if left().next().is_none() && finds().all(|find| receipt(&find).exists()) {
        return Ok(());
    }
    let lock = archive.join("lock");
    let _lock = fs::Lock::within(&lock, Duration::from_secs(10), check_interrupt)?
        .with_context(|| format!("another tfshim holds {}; resume or end it", ui::path(&lock)))?;

    let (history, journal) = (paths.store(BACKUPS).join(key), paths.store(JOURNAL).join(key));
    // There can be later finds, because the old release may still be in use.
    let newest = archive.join(format!("{:06}", finds().count()));
    for store in left() {
        fs::create_private_dir(&newest)?;
        fs_err::rename(paths.store(store).join(old_key), newest.join(store))?;
    }
    for find in finds().filter(|find| !receipt(find).exists()) {
        give_history(paths, &find.join(BACKUPS), &history)?;
        give_journal(&find.join(JOURNAL), &journal)?;
        fs::write_private(&receipt(&find), b"")?;
    }
    Ok(())
}

fn give_history(paths: &Paths, from: &Path, to: &Path) -> Result<()> {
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
    // IDs sort by age, so the greater is from before the later command.
    let previous = |dir: &Path| fs::read_json::<Option<String>>(&dir.join("previous.json")).ok().flatten().flatten();
    if previous(from) > previous(to) {
        fs::write_json(&to.join("previous.json"), &previous(from))?;
    }
    Ok(())
}

/// By the eight digits that end a snapshot's ID.
fn objects_by_hash(histories: impl IntoIterator<Item = PathBuf>) -> BTreeMap<String, PathBuf> {
    let objects = histories.into_iter().flat_map(|history| fs::list(&history.join("objects")));
    objects.filter_map(|path| Some((fs::file_name(&path).get(..8)?.to_owned(), path))).collect()
}

fn give_journal(from: &Path, to: &Path) -> Result<()> {
    for fact in fs::list(from).iter().filter(|path| fs::file_name(path).ends_with(".json")) {
        copy_into(fact, to)?;
    }
    for run in fs::list(&from.join("open")) {
        copy_into(&run, &to.join("open"))?;
    }
    let Some(log) = fs::read(&from.join("runs.jsonl"), u64::MAX)? else { return Ok(()) };
    fs::create_private_dir(to)?;
    let path = to.join("runs.jsonl");
    let append = || {
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path)?;
        // The last line there may have been cut short. The reader sorts the runs and drops repeats.
        let start: &[u8] = if file.metadata()?.len() > 0 { b"\n" } else { b"" };
        file.write_all(&[start, &log].concat())?;
        file.sync_data()
    };
    append().with_context(|| format!("cannot write {}", ui::path(&path)))?;
    // A run that was under way at an earlier find has ended since.
    for run in log.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok()) {
        let id = run["id"].as_str().unwrap_or_default().replace('/', "");
        fs::remove(&to.join("open").join(format!("{id}.json")))?;
    }
    Ok(())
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

/// With its time, which for an open run is its last heartbeat.
fn copy(file: &Path, target: &Path) -> Result<()> {
    let mut staged = fs::stage(target.parent().unwrap_or(target))?;
    std::io::copy(&mut fs_err::File::open(file)?, &mut staged)?;
    File::set_modified(staged.as_file(), file.metadata()?.modified()?)?;
    fs::commit(staged, target)
}
