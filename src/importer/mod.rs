//! Moves what formats 1 and 2 stored into the ledger. The entry points call it, and no lookup does.
//!
//! ```text
//! released/v1/NAME/N/journal/     the Nth journal that was found under that name, as it was
//! released/v1/NAME/N/backups/     the files of its history that the ledger has replaced
//! released/v1/NAME/N/given/STATE  an empty file for each state that has inherited it
//! ```
//!
//! Nothing is deleted, and every step can be repeated, so a kill leaves work that the next call finishes.

mod histories;
mod journals;
mod old_address;

use std::path::{Path, PathBuf};

use anyhow::Result;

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

/// Whether `run` has work to do.
pub fn is_pending(ctx: &Context) -> bool {
    ctx.paths.store(JOURNAL).is_dir() || (!ctx.ledger.path().exists() && !History::all(&ctx.paths).is_empty())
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
    // The ledger has its own line to say why not.
    if !ctx.ledger.import(|import| states.iter().try_for_each(|state| files_of(state).import(ctx, import, state))) {
        return Ok(());
    }
    for state in &states {
        let (old, find) = (files_of(state), new_find(ctx, state));
        for name in journals::IN_HISTORY {
            move_if_there(&old.backups.join(name), &find.join(BACKUPS).join(name))?;
        }
        move_if_there(&old.journal, &find.join(JOURNAL))?;
    }
    // With whatever else was in it, such as a file of the Finder's.
    move_if_there(&journals, &new_find(ctx, Path::new("rest")))?;
    let _ = std::fs::remove_dir(ctx.paths.data.join(JOURNAL));
    Ok(())
}

fn inherit(ctx: &Context, old: &StateId, heir: &StateId) -> Result<()> {
    let old_history = ctx.paths.store(BACKUPS).join(old);
    let receipt = |find: &Path| find.join("given").join(heir);
    let unclaimed = || finds(ctx, old).into_iter().filter(|find| !receipt(find).exists()).collect::<Vec<_>>();
    if !old_history.is_dir() && unclaimed().is_empty() {
        return Ok(());
    }
    let _lock = lock(ctx)?;
    move_if_there(&old_history, &new_find(ctx, old).join(BACKUPS))?;
    let (finds, history) = (unclaimed(), History::of(&ctx.paths, heir));
    finds.iter().try_for_each(|find| histories::give(&ctx.paths, &find.join(BACKUPS), history.dir()))?;
    let is_imported = ctx.ledger.import(|import| {
        import.forget(old)?;
        let files_in = |find: &PathBuf| OldFiles { journal: find.join(JOURNAL), backups: find.join(BACKUPS) };
        finds.iter().try_for_each(|find| files_in(find).import(ctx, import, heir))
    });
    if is_imported { finds.iter().try_for_each(|find| fs::write_private(&receipt(find), b"")) } else { Ok(()) }
}

fn finds(ctx: &Context, name: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::list(&ctx.paths.store("released").join(name)).into_iter().filter(|path| path.is_dir()).collect()
}

fn new_find(ctx: &Context, name: impl AsRef<Path>) -> PathBuf {
    ctx.paths.store("released").join(&name).join(format!("{:06}", finds(ctx, &name).len()))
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
