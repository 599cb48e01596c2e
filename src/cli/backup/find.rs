//! From what the user typed to one snapshot.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::backup::{Alias, History, StateBackup};
use crate::cli::Session;
use crate::ledger::SnapshotId;
use crate::run::Notices;
use crate::ui;

/// This state's history is searched first, then every other: a project may have moved.
pub fn snapshot(session: &Session, wanted: &str) -> Result<(History, SnapshotId)> {
    let paths = &session.ctx.paths;
    let own = session.state().map(|state| (History::of(paths, &state.id), state));
    if let Some(alias) = Alias::parse(wanted) {
        let (history, state) = own?;
        let read_lineage = || {
            let binary = session.binary_for(&state).ok()?;
            let now = StateBackup { ctx: &session.ctx, binary: &binary, state: &state, command: "" }.look().ok()?;
            Some(now.content.summary()?.lineage.clone())
        };
        return Ok((history, Notices::printing(|notices| alias.resolve(&session.ctx, &state, read_lineage, notices))?));
    }
    // A snapshot that a wrong clock dated may have been renamed, but its ending stays.
    let ending = SnapshotId::parse(wanted).map(|id| id.hash().to_owned());
    for wanted in [wanted].into_iter().chain(ending.as_deref()) {
        for histories in [own.iter().map(|(history, _)| history.clone()).collect(), History::all(paths)] {
            if let Some(found) = only_match(histories, wanted)? {
                return Ok(found);
            }
        }
    }
    bail!("no snapshot has the ID {}; see: {}", ui::inline(wanted), session.ctx.tfshim("backup list --all"))
}

fn only_match(histories: Vec<History>, wanted: &str) -> Result<Option<(History, SnapshotId)>> {
    let matches =
        |id: &SnapshotId| wanted.len() >= 4 && (id.as_str().starts_with(wanted) || id.as_str().ends_with(wanted));
    let mut found = Vec::new();
    for history in histories {
        found.extend(history.ids().into_iter().filter(matches).map(|id| (history.clone(), id)));
    }
    // Snapshots with the same ending have the same content, so any of them will do.
    let contents: BTreeSet<&str> = found.iter().map(|(_, id)| id.hash()).collect();
    ensure!(contents.len() <= 1, "{} snapshots match {}; give more of the ID", contents.len(), ui::inline(wanted));
    Ok(found.pop())
}
