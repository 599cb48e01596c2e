//! Moves what formats 1 and 2 stored into the ledger. The entry points call it, and no lookup does.
//!
//! ```text
//! released/v1/NAME/N/             a shelf, one for each time that old files were found under that name
//! released/v1/NAME/N/journal/     the journal, as it was
//! released/v1/NAME/N/backups/     the files of its history that the ledger has replaced
//! released/v1/NAME/N/given/STATE  an empty file for each state that has inherited it
//! ```
//!
//! Nothing is deleted, and every step can be repeated, so a kill leaves work that the next call finishes.

mod findings;
mod histories;
mod journals;
mod old_address;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::backup::History;
use crate::context::Context;
use crate::fs;
use crate::ledger::StateId;
use crate::process::check_interrupt;
use crate::project::StateRef;
use crate::run::Notices;
use journals::OldFiles;

const BACKUPS: &str = "backups";
const JOURNAL: &str = "journal";
const NOT_IMPORTED: &str = "what an earlier tfshim stored has not been carried over";

/// Whether an earlier release's runs are yet to be imported.
pub fn has_journals(ctx: &Context) -> bool {
    ctx.paths.store(JOURNAL).is_dir()
}

/// A release may also have left snapshots and no journal, under names that `claim` has to look for.
fn is_pending(ctx: &Context) -> bool {
    has_journals(ctx) || (!ctx.ledger.path().exists() && !History::all(&ctx.paths).is_empty())
}

/// Whether a journal that is yet to be imported has a run that did not end.
pub fn has_unfinished_run(ctx: &Context) -> bool {
    fs::list(&ctx.paths.store(JOURNAL)).iter().any(|journal| !fs::list(&journal.join("open")).is_empty())
}

/// Imports every state's journal, under the name that it has.
pub fn run(ctx: &Context, notices: &mut Notices) {
    if is_pending(ctx) {
        notices.tolerate(NOT_IMPORTED, import_all(ctx));
    }
}

/// Gives a remote state what format 1 filed under its older name, which only its backend's settings can tell.
///
/// That name may have stood for several states, and nothing stored says which snapshot is whose. So each state that
/// had it inherits everything, and lineages keep them apart from there on.
pub fn claim(ctx: &Context, state: &StateRef, notices: &mut Notices) {
    if has_imported(ctx) && state.backend().is_some() {
        notices.tolerate(NOT_IMPORTED, inherit(ctx, &format_1_id(ctx, state), &state.id));
    }
}

/// Only then can there be anything to claim.
pub fn has_imported(ctx: &Context) -> bool {
    ctx.paths.store("released").is_dir()
}

pub fn format_1_id(ctx: &Context, state: &StateRef) -> StateId {
    match state.backend() {
        Some(backend) => StateId::of_address(old_address::address(backend, &ctx.env, &state.workspace).as_bytes()),
        None => state.id.clone(),
    }
}

fn import_all(ctx: &Context) -> Result<()> {
    let (journals, backups) = (ctx.paths.store(JOURNAL), ctx.paths.store(BACKUPS));
    let _lock = lock(ctx)?;
    if !is_pending(ctx) {
        return Ok(());
    }
    // Until this directory is gone again, the import counts as pending.
    fs::create_private_dir(&journals)?;
    let dirs = fs::list(&journals).into_iter().chain(fs::list(&backups)).filter(|dir| dir.is_dir());
    let mut states: Vec<StateId> = dirs.map(|dir| StateId::of_dir(&dir)).collect();
    states.sort();
    states.dedup();
    let files_of = |state: &StateId| OldFiles { journal: journals.join(state), backups: backups.join(state) };
    // One that cannot be opened stays where it is, for a later call.
    let mut refusals = Vec::new();
    states.retain(|state| files_of(state).check_access().map_err(|error| refusals.push(error)).is_ok());
    // The ledger has its own line to say why not.
    if !ctx.ledger.import(|import| states.iter().try_for_each(|state| files_of(state).import(ctx, import, state))) {
        return Ok(());
    }
    for state in &states {
        let (old, shelf) = (files_of(state), new_shelf(ctx, state));
        for name in journals::IN_HISTORY {
            move_if_there(&old.backups.join(name), &shelf.join(BACKUPS).join(name))?;
        }
        move_if_there(&old.journal, &shelf.join(JOURNAL))?;
    }
    if let Some(error) = refusals.first() {
        bail!("{error:#}; make it readable, or move it away");
    }
    // With whatever else was in it, such as a file of the Finder's.
    move_if_there(&journals, &new_shelf(ctx, Path::new("rest")))?;
    let _ = std::fs::remove_dir(ctx.paths.data.join(JOURNAL));
    Ok(())
}

fn inherit(ctx: &Context, old: &StateId, heir: &StateId) -> Result<()> {
    let old_history = ctx.paths.store(BACKUPS).join(old);
    let receipt = |shelf: &Path| shelf.join("given").join(heir);
    let unclaimed = || shelves(ctx, old).into_iter().filter(|shelf| !receipt(shelf).exists()).collect::<Vec<_>>();
    if !old_history.is_dir() && unclaimed().is_empty() {
        return Ok(());
    }
    let _lock = lock(ctx)?;
    move_if_there(&old_history, &new_shelf(ctx, old).join(BACKUPS))?;
    let (shelves, history) = (unclaimed(), History::of(&ctx.paths, heir));
    shelves.iter().try_for_each(|shelf| histories::give(&ctx.paths, &shelf.join(BACKUPS), history.dir()))?;
    let is_imported = ctx.ledger.import(|import| {
        import.forget(old)?;
        let files_in = |shelf: &PathBuf| OldFiles { journal: shelf.join(JOURNAL), backups: shelf.join(BACKUPS) };
        shelves.iter().try_for_each(|shelf| files_in(shelf).import(ctx, import, heir))
    });
    if is_imported { shelves.iter().try_for_each(|shelf| fs::write_private(&receipt(shelf), b"")) } else { Ok(()) }
}

fn shelves(ctx: &Context, name: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::list(&ctx.paths.store("released").join(name)).into_iter().filter(|path| path.is_dir()).collect()
}

fn new_shelf(ctx: &Context, name: impl AsRef<Path>) -> PathBuf {
    ctx.paths.store("released").join(&name).join(format!("{:06}", shelves(ctx, &name).len()))
}

fn move_if_there(from: &Path, to: &Path) -> Result<()> {
    if let Some(dir) = to.parent().filter(|_| from.exists()) {
        fs::create_private_dir(dir)?;
        fs_err::rename(from, to)?;
    }
    Ok(())
}

fn lock(ctx: &Context) -> Result<fs::Lock> {
    fs::Lock::wait(&ctx.paths.store("released").with_file_name("lock"), check_interrupt)
}
