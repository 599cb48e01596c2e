//! The inventory as it stands now.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::backup::{History, Phase};
use crate::context::Context;
use crate::ledger::{Inventory, SnapshotId};
use crate::project::StateRef;
use crate::terraform::state::Summary;

/// The ledger's, with what was done here since and left only a snapshot, such as a restore.
pub fn load(ctx: &Context, state: &StateRef) -> Inventory {
    let (journal, history) = (state.journal(ctx), History::of(&ctx.paths, &state.id));
    let (kept, mut ids) = (journal.inventory(), history.ids());
    let is_first = kept.is_none();
    let mut inventory = kept.unwrap_or_default();
    let newer = ids.iter().rev().take_while(|id| Some(*id) > inventory.snapshot.as_ref());
    let mut described = newer.map(|id| history.describe(id, &ctx.config));
    let lineages = journal.lineages();
    let written = described.find(|it| {
        let is_foreign = it.lineage.as_ref().is_some_and(|lineage| lineages.is_foreign(lineage));
        !is_foreign && (it.phase == Phase::After || (is_first && it.phase == Phase::Manual))
    });
    if let Some(written) = written {
        // After a loss, what the restored snapshot lacks is missing still.
        let resources = if inventory.loss.is_some() { inventory.resources } else { BTreeMap::new() };
        inventory = Inventory { run: inventory.run, resources, ..Inventory::default() };
        if let Ok(summary) = read_snapshot(ctx, state, &written.id) {
            inventory.see(summary.instances.keys(), written.created, Some(&written.id));
            inventory.lineage = summary.lineage;
        }
    }
    inventory.snapshot = ids.pop();
    // A writer that has not ended, and has not noted what its plan removes, may have removed anything.
    if journal.open_runs().iter().any(|open| open.run.writes_state && open.run.seq > inventory.run) {
        inventory.resources.values_mut().for_each(|sighting| sighting.may_go = true);
    }
    inventory
}

/// It fails if the snapshot has been pruned, or if its key is not here.
pub fn read_snapshot(ctx: &Context, state: &StateRef, id: &SnapshotId) -> Result<Summary> {
    Summary::read(History::of(&ctx.paths, &state.id).open(id, &ctx.config)?)
}
