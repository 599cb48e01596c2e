//! Pairs a deletion with the creation of the same thing under another address.

// There is a lookup for each attribute of each change, and the standard hash is slow at that.
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::terraform::address::{Address, Step};
use crate::terraform::plan::Change;

/// A creation is compared with no more deletions than this for each clue, which keeps the search linear.
const COMPARISON_LIMIT: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: String,
    pub to: String,
}

impl Move {
    pub fn new(from: &str, to: &str) -> Self {
        Self { from: from.to_owned(), to: to.to_owned() }
    }
}

struct Side<'a> {
    change: &'a Change,
    address: Address<'a>,
}

/// Something that a deletion and a creation of one type can have in common.
#[derive(PartialEq, Eq, Hash)]
enum Clue<'a> {
    /// The value of an attribute.
    Mark(u64),
    /// The name and all keys: it has changed modules.
    Name(&'a str, Vec<&'a str>),
    /// All keys: a resource with many instances has another name.
    Keys(Vec<&'a str>),
    /// All names: `count` or `for_each` has come or gone.
    Path(Vec<&'a str>),
}

struct Deletions<'a> {
    sides: Vec<Side<'a>>,
    by_clue: HashMap<(&'a str, Clue<'a>), Vec<usize>>,
}

/// The old and the new address of each pair in which either is the other's one match.
pub fn find<'a>(deletions: &[&'a Change], creations: &[&'a Change]) -> Vec<(&'a str, &'a str)> {
    if deletions.is_empty() {
        return Vec::new();
    }
    let deletions = Deletions::index(deletions);
    let creations: Vec<Side> = creations.iter().copied().filter_map(Side::of).collect();
    let mut claims: Vec<Vec<&Side>> = vec![Vec::new(); deletions.sides.len()];
    let mut unpaired = Vec::new();
    for new in &creations {
        match deletions.only_match(new) {
            Some(at) => claims[at].push(new),
            None => unpaired.push(new),
        }
    }

    // Where one named object goes and another comes, what has no name of its own is likely to belong to those two,
    // as a bucket's versioning does.
    let unclaimed = deletions.sides.iter().zip(&claims).filter(|(_, claims)| claims.is_empty()).map(|(old, _)| old);
    let (leaving, arriving) = (named_types(unclaimed), named_types(unpaired.into_iter()));
    let is_rename = |old: &Side, new: &Side| {
        let (old_print, new_print) = (&old.change.fingerprint, &new.change.fingerprint);
        let types = leaving.get(old.module()).zip(arriving.get(new.module()));
        let has_other_owner = types.is_some_and(|(leaving, arriving)| !leaving.is_disjoint(arriving));
        if new.is_sibling_of(old) {
            // Bob must not be given Alice's password, nor her role's policy, although that has the same name.
            new_print.is_named_like(old_print) && !has_other_owner
        } else if new_print.is_named_like(old_print) {
            true
        } else {
            let belongs_to_another = has_other_owner && (old.module() != new.module() || old_print.is_named());
            !belongs_to_another && !new.may_be_another_call_than(old)
        }
    };

    let mut pairs = Vec::new();
    for (old, claims) in deletions.sides.iter().zip(&claims) {
        if let [new] = claims[..]
            && is_rename(old, new)
        {
            pairs.push((old.change.address.as_str(), new.change.address.as_str()));
        }
    }
    pairs
}

/// Of the deletions that `find` has not paired, those that have no name, and whose block gets new instances with
/// another kind of key. That is a change between `count` and `for_each`, in which nothing tells which becomes which.
pub fn rekeyed<'a>(deletions: &[&'a Change], creations: &[&'a Change]) -> Vec<&'a str> {
    let arriving = creations.iter().copied().filter_map(Side::of).map(|new| ((new.address.kind, new.path()), new));
    let arriving: HashMap<_, Side> = arriving.collect();
    let is_rekeyed =
        |old: &Side| arriving.get(&(old.address.kind, old.path())).is_some_and(|new| !new.is_sibling_of(old));
    let unnamed = deletions.iter().copied().filter(|change| !change.fingerprint.is_named()).filter_map(Side::of);
    unnamed.filter(|old| is_rekeyed(old)).map(|old| old.change.address.as_str()).collect()
}

/// For each module, the types of those that have a name.
fn named_types<'a: 'b, 'b>(sides: impl Iterator<Item = &'b Side<'a>>) -> HashMap<&'a str, HashSet<&'a str>> {
    let mut types: HashMap<&str, HashSet<&str>> = HashMap::default();
    for side in sides.filter(|side| side.change.fingerprint.is_named()) {
        types.entry(side.module()).or_default().insert(side.address.kind);
    }
    types
}

impl<'a> Deletions<'a> {
    fn index(deletions: &[&'a Change]) -> Self {
        let sides: Vec<Side> = deletions.iter().copied().filter_map(Side::of).collect();
        let mut by_clue: HashMap<_, Vec<usize>> = HashMap::default();
        for (at, side) in sides.iter().enumerate() {
            for clue in side.change.fingerprint.marks().map(Clue::Mark).chain([side.name(), side.keys(), side.path()]) {
                by_clue.entry((side.address.kind, clue)).or_default().push(at);
            }
        }
        Self { sides, by_clue }
    }

    fn only_match(&self, new: &Side<'a>) -> Option<usize> {
        let sharing = |clue| self.by_clue.get(&(new.address.kind, clue)).map_or(&[][..], Vec::as_slice);
        let only = |candidates: &[usize]| {
            if candidates.len() > COMPARISON_LIMIT {
                return None;
            }
            let is_alike = |at: &&usize| new.change.fingerprint.could_be(&self.sides[**at].change.fingerprint);
            let mut alike = candidates.iter().filter(is_alike);
            match (alike.next(), alike.next()) {
                (Some(only), None) => Some(*only),
                _ => None,
            }
        };
        let by_address = || only(sharing(new.name())).or_else(|| only(sharing(new.path())));
        match new.marks().map(sharing).min_by_key(|candidates| candidates.len()) {
            Some([]) => None,
            Some(rarest) => only(rarest).or_else(by_address).or_else(|| only(sharing(new.keys()))),
            // With no attribute or label to go by, a new name alone is as likely to be a new resource.
            None => {
                let mut labels = new.change.fingerprint.marks().map(Clue::Mark);
                labels.find_map(|mark| only(sharing(mark))).or_else(by_address)
            }
        }
    }
}

impl<'a> Side<'a> {
    /// Only for an address that is safe to write into a `moved` block.
    fn of(change: &'a Change) -> Option<Self> {
        Some(Self { change, address: Address::parse(&change.address)? })
    }

    fn steps(&self) -> impl Iterator<Item = &Step<'a>> {
        self.address.modules.iter().chain([&self.address.resource])
    }

    fn marks(&self) -> impl Iterator<Item = Clue<'a>> {
        self.change.fingerprint.identifying_marks().map(Clue::Mark)
    }

    /// The address up to the resource's type.
    fn module(&self) -> &'a str {
        let Address { kind, resource, .. } = self.address;
        let address = &self.change.address;
        &address[..address.len() - kind.len() - ".".len() - resource.name.len() - resource.key.len()]
    }

    fn name(&self) -> Clue<'a> {
        Clue::Name(self.address.resource.name, self.key_list())
    }

    fn keys(&self) -> Clue<'a> {
        Clue::Keys(self.key_list())
    }

    fn path(&self) -> Clue<'a> {
        Clue::Path(self.steps().map(|step| step.name).collect())
    }

    fn key_list(&self) -> Vec<&'a str> {
        self.steps().map(|step| step.key).filter(|key| !key.is_empty()).collect()
    }

    /// Two calls of one module have the same resources, and only their attributes tell them apart.
    fn may_be_another_call_than(&self, other: &Self) -> bool {
        let is_as_deep = self.address.modules.len() == other.address.modules.len();
        self.change.fingerprint.is_unseen() && is_as_deep && self.path() != other.path()
    }

    /// One member of a `for_each` leaves and another joins.
    fn is_sibling_of(&self, other: &Self) -> bool {
        let shape = |step: &Step<'a>| (step.name, step.key.is_empty(), step.key.starts_with("[\""));
        self.steps().map(shape).eq(other.steps().map(shape))
    }
}
