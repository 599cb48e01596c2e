//! From what the user typed to one snapshot.

use anyhow::{Context as _, Result, bail};

use crate::backup::{Crashes, History};
use crate::cli::Session;
use crate::run::SnapshotId;
use crate::ui;

/// This state's history is searched first, then every other: a project may have moved.
pub fn snapshot(session: &Session, wanted: &str) -> Result<(History, SnapshotId)> {
    let paths = &session.ctx.paths;
    let own = session.state().map(|state| (History::of(paths, &state.key), state));
    if wanted == "latest" || wanted == "previous" {
        let (history, state) = own?;
        let ids = history.ids();
        let id = match wanted {
            "latest" => ids.last().cloned(),
            _ => Crashes::of(&session.ctx, &state).previous_snapshot(None)?.filter(|id| ids.contains(id)),
        };
        let id =
            id.with_context(|| format!("{} has no {wanted} snapshot; see: tfshim backup list --all", state.label))?;
        return Ok((history, id));
    }
    for histories in [own.into_iter().map(|(history, _)| history).collect(), History::all(paths)] {
        let mut found = Vec::new();
        for history in histories {
            let ids = history
                .ids()
                .into_iter()
                .filter(|id| wanted.len() >= 4 && (id.as_str().starts_with(wanted) || id.as_str().ends_with(wanted)));
            found.extend(ids.map(|id| (history.clone(), id)));
        }
        // Snapshots with the same ending have the same content, so any of them will do.
        found.reverse();
        found.dedup_by(|(_, a), (_, b)| a.hash() == b.hash());
        match found.len() {
            0 => {}
            1 => return Ok(found.swap_remove(0)),
            count => bail!("{count} snapshots match {}; give more of the ID", ui::inline(wanted)),
        }
    }
    bail!("no snapshot has the ID {}; see: tfshim backup list --all", ui::inline(wanted))
}
