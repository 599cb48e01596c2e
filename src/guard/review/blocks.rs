//! The fewest `moved` blocks that make a set of renames: one for a whole module, or for all instances of a resource.

use foldhash::{HashMap, HashSet};

use super::levels::{Level, levels};
use super::{Evidence, Kind, Loss, Move};
use crate::terraform::plan::{Action, Plan};

/// The finding for the `renames` of these losses, in the order of the losses. `held` is what the state holds.
pub(super) fn renamed(losses: &[Loss], renames: &[Move], plan: &Plan, held: &[&str], evidence: &Evidence) -> Kind {
    let by_origin: HashMap<&str, &Move> = renames.iter().map(|rename| (rename.from.as_str(), rename)).collect();
    let renames: Vec<&Move> = losses.iter().filter_map(|loss| by_origin.get(loss.address.as_str()).copied()).collect();
    let candidates: Vec<Option<(&str, &str)>> = renames.iter().map(|rename| widest(rename, evidence)).collect();

    // A wide block must agree with every rename that it covers, and may move nothing that is to stay.
    let mut destinations: HashMap<&str, &str> = HashMap::default();
    let mut origins: HashMap<&str, &str> = HashMap::default();
    let mut refused: HashSet<&str> = HashSet::default();
    for (from, to) in candidates.iter().flatten() {
        destinations.entry(from).or_insert(to);
        if *origins.entry(to).or_insert(from) != *from {
            refused.extend([*from, origins[to]]);
        }
    }
    for (rename, candidate) in renames.iter().zip(&candidates).filter(|_| !destinations.is_empty()) {
        let covering = prefixes(&rename.from).filter_map(|from| Some((from, *destinations.get(from)?)));
        refused.extend(covering.filter(|wide| Some(*wide) != *candidate).map(|(from, _)| from));
    }
    for address in held.iter().filter(|_| !destinations.is_empty()) {
        let stays = || plan.change(address).is_none_or(|change| change.action != Action::Delete);
        for prefix in prefixes(address) {
            refused.extend(destinations.get_key_value(prefix).filter(|_| stays()).map(|(from, _)| *from));
            refused.extend(origins.get(prefix));
        }
    }

    let mut uses: HashMap<&str, usize> = HashMap::default();
    candidates.iter().flatten().for_each(|(from, _)| *uses.entry(from).or_default() += 1);
    let mut written = HashSet::default();
    let mut blocks = Vec::new();
    for (rename, candidate) in renames.iter().zip(candidates) {
        let is_module = |from: &str| levels(from).is_empty();
        let wide = candidate.filter(|(from, _)| !refused.contains(from) && (uses[from] > 1 || is_module(from)));
        let (from, to) = wide.unwrap_or((&rename.from, &rename.to));
        if written.insert(from) {
            blocks.push(Move::new(from, to));
        }
    }
    Kind::Renamed { renames: renames.into_iter().cloned().collect(), blocks }
}

/// The two addresses without the end that they have in common, if Terraform would take what is left in a block.
fn widest<'a>(rename: &'a Move, evidence: &Evidence) -> Option<(&'a str, &'a str)> {
    let (mut old, mut new) = (levels(&rename.from), levels(&rename.to));
    let is_same = |old: &[Level], new: &[Level]| {
        old.last().zip(new.last()).is_some_and(|(old, new)| (old.block, old.key) == (new.block, new.key))
    };
    while is_same(&old, &new) {
        old.pop();
        new.pop();
    }
    let (from, to) = (old.last()?, new.last()?);
    // Terraform refuses to move what is still declared.
    let is_undeclared = evidence.undeclared.get(&rename.from).is_some_and(|level| *level < old.len());
    if is_undeclared && from.key == to.key {
        Some((from.call, to.call))
    } else {
        (is_undeclared || from.call == to.call).then_some((from.instance, to.instance))
    }
}

/// Each address that a `moved` block could take this one away by.
fn prefixes(address: &str) -> impl Iterator<Item = &str> {
    levels(address).into_iter().flat_map(|level| [level.call, level.instance])
}
