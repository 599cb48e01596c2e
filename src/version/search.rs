//! The `terraform` and `tofu` entries on PATH.

use std::path::PathBuf;

use serde::Serialize;

use crate::context::Context;
use crate::driver::{Binary, Handoff, Nature};
use crate::terraform::Flavor;

#[derive(Clone, Debug, Serialize)]
pub struct PathEntry {
    pub path: PathBuf,
    pub nature: Nature,
}

/// Every executable of the flavor's name, in PATH order.
pub fn path_entries(ctx: &Context, flavor: Flavor) -> impl Iterator<Item = PathEntry> {
    // A relative entry would let a cloned repository supply the program.
    let dirs = ctx.env.get("PATH").into_iter().flat_map(std::env::split_paths).filter(|dir| dir.is_absolute());
    let found = dirs.filter_map(move |dir| which::which_in(flavor.command(), Some(dir), "/").ok());
    found.map(|path| PathEntry { nature: Nature::of(&path), path })
}

/// What a call can be handed to, best first: the entries after our own, and then those before it.
/// Those come last, because one of them may be a wrapper that called us.
pub(super) fn candidates(ctx: &Context, flavor: Flavor, handoff: &Handoff) -> impl Iterator<Item = Binary> {
    let mut entries = path_entries(ctx, flavor);
    let before: Vec<PathEntry> = entries.by_ref().take_while(|entry| entry.nature != Nature::Ours).collect();
    let others = entries.chain(before).filter(|entry| entry.nature != Nature::Ours && !handoff.has_tried(&entry.path));
    others.map(move |entry| Binary::found(flavor, entry.path, entry.nature, handoff))
}
