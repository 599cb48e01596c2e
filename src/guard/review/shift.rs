//! Finds a shift in `count`: an element has left or joined the middle of a list, so each instance after it is planned
//! to become its neighbour.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Move;
use super::levels::{Level, levels};
use crate::terraform::plan::{Action, Change, Fingerprint};

#[derive(Debug)]
pub(super) struct Shift<'a> {
    /// Every change that follows from it.
    pub addresses: Vec<&'a str>,
    /// The `state mv` commands that end it. `moved` blocks cannot, since the old addresses are still declared.
    pub moves: Vec<Move>,
}

/// The changes to the instances of one counted resource or module call.
struct Counted<'a> {
    /// The module that declares it.
    parent: &'a str,
    changes: Vec<Member<'a>>,
}

struct Member<'a> {
    index: usize,
    /// The rest of the address, which tells the resources in a counted module apart.
    rest: &'a str,
    change: &'a Change,
}

/// Where each old index belongs now.
type Destinations = BTreeMap<usize, usize>;

/// `held` is what the state holds. For `interchangeable`, see `Evidence`.
pub(super) fn find<'a>(changes: &'a [Change], held: &[&str], interchangeable: &BTreeSet<String>) -> Vec<Shift<'a>> {
    if changes.iter().all(|change| change.rewrites.is_empty()) {
        return Vec::new();
    }
    let mut lists: BTreeMap<&str, Counted> = BTreeMap::new();
    for change in changes {
        for (level, index) in indexes(&change.address) {
            let list = lists.entry(level.call).or_insert(Counted { parent: level.parent(), changes: Vec::new() });
            list.changes.push(Member { index, rest: &change.address[level.instance.len()..], change });
        }
    }
    let mut shifted: BTreeMap<&str, Destinations> =
        lists.iter().filter_map(|(call, list)| Some((*call, list.destinations()?))).collect();

    // What is counted along with a shifted list, such as each bucket's policy, refers to values that are not known
    // yet. It shows only in that the same instances change.
    let by_outline: HashMap<_, Destinations> =
        shifted.iter().map(|(call, destinations)| (lists[call].outline(), destinations.clone())).collect();
    // One that is the same for every index, such as each user's password, shows only in losing the same last ones.
    let by_tail: HashMap<_, Destinations> =
        shifted.iter().map(|(call, destinations)| (lists[call].tail(), destinations.clone())).collect();
    for (call, list) in &lists {
        let is_interchangeable = list.changes.iter().all(|member| interchangeable.contains(&member.change.address));
        let by_tail = || by_tail.get(&list.tail()).filter(|_| is_interchangeable);
        if let Some(destinations) = by_outline.get(&list.outline()).or_else(by_tail) {
            shifted.entry(call).or_insert_with(|| destinations.clone());
        }
    }

    let mut lengths: HashMap<&str, usize> = HashMap::default();
    for (level, index) in held.iter().flat_map(|address| indexes(address)) {
        let length = lengths.entry(level.call).or_default();
        *length = index.saturating_add(1).max(*length);
    }
    let shift = |(call, destinations): (&str, Destinations)| {
        let list = &lists[call];
        let planned = list.changes.iter().map(|member| member.index.saturating_add(1));
        let length = planned.chain(lengths.get(call).copied()).max().unwrap_or_default();
        let involved: BTreeSet<usize> = destinations.iter().flat_map(|(from, to)| [*from, *to]).collect();
        let members = list.changes.iter().filter(|member| involved.contains(&member.index));
        let at = |index: usize| format!("{call}[{index}]");
        let moves = in_order(destinations, &list.created(), length);
        Shift {
            addresses: members.map(|member| member.change.address.as_str()).collect(),
            moves: moves.into_iter().map(|(from, to)| Move { from: at(from), to: at(to) }).collect(),
        }
    };
    shifted.into_iter().map(shift).collect()
}

impl<'a> Counted<'a> {
    /// An instance belongs where its old value is planned to be, if no other instance has that value.
    fn destinations(&self) -> Option<Destinations> {
        let mut owners: HashMap<(&str, u64), Option<usize>> = HashMap::default();
        for member in &self.changes {
            for mark in member.old_marks() {
                owners.entry((member.rest, mark)).and_modify(|owner| *owner = None).or_insert(Some(member.index));
            }
        }
        let mut pairs = BTreeSet::new();
        for member in &self.changes {
            let origins = member.new_marks().filter_map(|mark| *owners.get(&(member.rest, mark))?);
            pairs.extend(origins.filter(|origin| *origin != member.index).map(|origin| (origin, member.index)));
        }
        let destinations: Destinations = pairs.iter().copied().collect();
        let is_one_to_one = BTreeSet::from_iter(destinations.values()).len() == pairs.len();
        // With the length unchanged, a value that moves on by one index may be a version that is being rolled out.
        let changes_length = self.changes.iter().any(|it| matches!(it.change.action, Action::Create | Action::Delete));
        let is_reordered = destinations.values().all(|to| destinations.contains_key(to));
        let renames = self.changes.iter().flat_map(|it| &it.change.forced_by).any(|name| Fingerprint::is_a_name(name));
        (is_one_to_one && !pairs.is_empty() && (changes_length || is_reordered || renames)).then_some(destinations)
    }

    /// The indexes that have nothing in the state yet.
    fn created(&self) -> BTreeSet<usize> {
        let old: BTreeSet<usize> =
            self.changes.iter().filter(|it| it.change.action != Action::Create).map(|it| it.index).collect();
        self.changes.iter().map(|member| member.index).filter(|index| !old.contains(index)).collect()
    }

    /// The module, and the indexes that are deleted.
    fn tail(&self) -> (&'a str, BTreeSet<usize>) {
        (self.parent, self.changes.iter().filter(|it| it.change.action == Action::Delete).map(|it| it.index).collect())
    }

    /// The module, and each index that changes with whether it exists before and after.
    fn outline(&self) -> (&'a str, BTreeSet<(usize, bool, bool)>) {
        let outline = |Member { index, change, .. }: &Member| {
            (*index, change.action != Action::Create, change.action != Action::Delete)
        };
        (self.parent, self.changes.iter().map(outline).collect())
    }
}

impl Member<'_> {
    fn old_marks(&self) -> impl Iterator<Item = u64> {
        let whole = self.change.fingerprint.marks().filter(|_| self.change.action == Action::Delete);
        whole.chain(self.change.rewrites.iter().map(|rewrite| rewrite.old))
    }

    fn new_marks(&self) -> impl Iterator<Item = u64> {
        let whole = self.change.fingerprint.marks().filter(|_| self.change.action == Action::Create);
        whole.chain(self.change.rewrites.iter().map(|rewrite| rewrite.new))
    }
}

/// Orders the moves so that each finds its destination free. What is in the way and belongs nowhere has left the
/// list. It goes past the end, where the next plan destroys it and nothing else.
fn in_order(mut destinations: Destinations, created: &BTreeSet<usize>, length: usize) -> Vec<(usize, usize)> {
    let mut spare = length;
    let mut moves = Vec::new();
    let mut vacated = BTreeSet::new();
    while let Some((first, mut to)) = destinations.pop_first() {
        // Each of these waits for the next to make room.
        let mut chain = vec![(first, to)];
        while let Some(further) = destinations.remove(&to) {
            chain.push((to, further));
            to = further;
        }
        if !created.contains(&to) && !vacated.contains(&to) {
            moves.push((to, spare));
            // In a circle, the one that made way is the first, which then goes on to its own place.
            if to == first {
                chain[0].0 = spare;
            }
            spare = spare.saturating_add(1);
        }
        vacated.insert(first);
        moves.extend(chain.into_iter().rev());
    }
    moves
}

fn indexes(address: &str) -> impl Iterator<Item = (Level<'_>, usize)> {
    levels(address).into_iter().filter_map(|level| Some((level, level.index()?)))
}
