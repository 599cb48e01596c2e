//! Decides what is worth a word in a plan. It reads nothing and prints nothing.

mod recap;
mod rename;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use recap::recap;
pub use rename::Rename;

use super::var_files::Mismatch;
use super::versions::Upgrade;
use crate::ledger::{Inventory, Loss, Sighting};
use crate::run::Unsaved;
use crate::terraform::address::Address;
use crate::terraform::plan::{Action, Change, Plan};
use crate::terraform::state::{Content, Instance};

/// Fewer resources than this vanishing together is no sign of the wrong account.
const MANY: usize = 3;
/// It reports itself gone whenever its time is up.
const VANISHES_BY_DESIGN: &str = "time_rotating";

/// What is known apart from the plan.
#[derive(Debug, Default)]
pub struct Knowledge {
    pub inventory: Inventory,
    pub unsaved: Unsaved,
    pub wrong_var_files: Option<Mismatch>,
    pub upgrade: Option<Upgrade>,
}

/// A plan, and what could be seen of the state that it started from.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub plan: &'a Plan,
    /// `None` where Terraform does not print what it refreshes.
    pub refreshed: Option<&'a BTreeMap<String, Option<String>>>,
    /// Everything in the state was to be refreshed, so no refresh means no resources.
    pub refreshes_all: bool,
    pub state: Option<&'a Content>,
    /// The values of `-replace`.
    pub replacing: &'a [String],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    LostState {
        loss: Loss,
        resources: usize,
        last_seen: Sighting,
    },
    WrongVarFiles {
        files: Mismatch,
        destroyed: Vec<String>,
    },
    /// `tfshim recover` lists them.
    Unsaved {
        addresses: Vec<String>,
    },
    /// `out_of` is the size of the state, if most of it has vanished.
    Vanished {
        resources: Vec<Lost>,
        out_of: Option<usize>,
    },
    /// In the state when this machine last looked, and no longer.
    Missing {
        addresses: Vec<String>,
        last_seen: Sighting,
    },
    Upgrade {
        upgrade: Upgrade,
        replaced: Vec<Forced>,
    },
    Renamed {
        renames: Vec<Rename>,
    },
    Recap {
        destroyed: Vec<String>,
        replaced: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lost {
    pub address: String,
    /// IDs can be secrets, so they are never stored.
    #[serde(skip)]
    pub id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forced {
    pub address: String,
    pub forced_by: BTreeSet<String>,
}

/// The findings, gravest first, but for the recap, which depends on how much room these take. Each change is
/// put down to one cause.
pub fn review(subject: Subject, known: &Knowledge) -> Vec<Finding> {
    let plan = subject.plan;
    let wrong_var_files = known.wrong_var_files.clone().map(|files| {
        let destroyed = plan.changes.iter().filter(|change| !plan.is_destroy && destroys_unasked(change));
        Finding::WrongVarFiles { files, destroyed: addresses(destroyed) }
    });
    if plan.is_destroy {
        return Vec::from_iter(wrong_var_files);
    }

    let (unsaved, changes): (Vec<&Change>, Vec<&Change>) = plan.changes.iter().partition(|change| {
        matches!(change.action, Action::Create | Action::Replace)
            && known.unsaved.explains(&change.address, subject.old_id(change).as_deref())
    });
    let with_action = |action| changes.iter().copied().filter(move |change: &&Change| change.action == action);
    let (vanished, new): (Vec<&Change>, Vec<&Change>) = with_action(Action::Create).partition(|it| subject.had(it));
    let is_missing =
        |change: &&Change| known.inventory.expects(&change.address).is_some() && !plan.moved.contains(&change.address);

    let mut findings = Vec::new();
    let loss = subject.loss(&known.inventory, new.iter().any(is_missing));
    if let Some(loss) = loss {
        let (resources, last_seen) = (known.inventory.resources.len(), known.inventory.last_sighting());
        findings.push(Finding::LostState { loss, resources, last_seen });
    }
    findings.extend(wrong_var_files);
    if !unsaved.is_empty() {
        findings.push(Finding::Unsaved { addresses: addresses(unsaved) });
    }
    if loss.is_some() {
        return findings;
    }

    // Another environment's variables name other accounts, and other resources.
    let has_own_variables = known.wrong_var_files.is_none();
    let resources = subject.unexpected(&vanished);
    let size = subject.size(&known.inventory);
    let out_of = (resources.len() >= MANY && 2 * resources.len() > size).then_some(size.max(resources.len()));
    if !resources.is_empty() && (has_own_variables || out_of.is_none()) {
        findings.push(Finding::Vanished { resources, out_of });
    }

    let renames =
        if has_own_variables { rename::find(&Vec::from_iter(with_action(Action::Delete)), &new) } else { Vec::new() };
    let renamed: BTreeSet<&String> = renames.iter().map(|rename| &rename.to).collect();
    let missing = addresses(new.iter().copied().filter(is_missing).filter(|it| !renamed.contains(&it.address)));
    // The earliest, because its snapshot is the likeliest to have them all.
    if let Some(last_seen) = missing.iter().filter_map(|address| known.inventory.expects(address)).min().cloned() {
        findings.push(Finding::Missing { addresses: missing, last_seen });
    }

    let forced = changes.iter().filter(|change| has_own_variables && change.is_forced_replacement());
    let replaced: Vec<Forced> =
        forced.map(|change| Forced { address: change.address.clone(), forced_by: change.forced_by.clone() }).collect();
    if let Some(upgrade) = &known.upgrade
        && !replaced.is_empty()
    {
        findings.push(Finding::Upgrade { upgrade: upgrade.clone(), replaced });
    }
    if !renames.is_empty() {
        findings.push(Finding::Renamed { renames });
    }
    findings
}

impl Finding {
    /// The resources that it names.
    pub fn addresses(&self) -> Vec<&String> {
        match self {
            Self::LostState { .. } => Vec::new(),
            Self::WrongVarFiles { destroyed: addresses, .. }
            | Self::Unsaved { addresses }
            | Self::Missing { addresses, .. } => addresses.iter().collect(),
            Self::Vanished { resources, .. } => resources.iter().map(|lost| &lost.address).collect(),
            Self::Upgrade { replaced, .. } => replaced.iter().map(|forced| &forced.address).collect(),
            Self::Renamed { renames } => renames.iter().flat_map(|rename| [&rename.from, &rename.to]).collect(),
            Self::Recap { destroyed, replaced } => destroyed.iter().chain(replaced).collect(),
        }
    }
}

impl Subject<'_> {
    /// Whether a resource that vanished could be told from a new one.
    pub fn shows_vanishing(&self) -> bool {
        self.plan.knows_drift || self.refreshed.is_some() || self.instances().is_some()
    }

    fn instances(&self) -> Option<&BTreeMap<String, Instance>> {
        self.state?.summary().filter(|summary| !summary.is_encrypted).map(|summary| &summary.instances)
    }

    /// Whether something that is to be created was in the state until the refresh.
    fn had(&self, change: &Change) -> bool {
        if change.vanished.is_some() || self.plan.knows_drift {
            return change.vanished.is_some();
        }
        // Terraform's word goes first: the state was read before it took the lock.
        match self.refreshed {
            Some(refreshed) => refreshed.contains_key(&change.address),
            None => {
                self.instances().is_some_and(|instances| instances.contains_key(&change.address))
                    && !self.plan.moved.contains(&change.address)
            }
        }
    }

    fn old_id(&self, change: &Change) -> Option<String> {
        let printed = || self.refreshed?.get(&change.address)?.clone();
        let stored = || self.instances()?.get(&change.address)?.id.clone();
        change.vanished.as_ref().and_then(|vanished| vanished.id.clone()).or_else(printed).or_else(stored)
    }

    /// Without those that would have been made anew in any case.
    fn unexpected(&self, vanished: &[&Change]) -> Vec<Lost> {
        let is_expected = |address: &String| {
            self.replacing.contains(address)
                || self.instances().and_then(|instances| instances.get(address)).is_some_and(|old| old.is_tainted)
                || Address::parse(address).is_some_and(|address| address.kind == VANISHES_BY_DESIGN)
        };
        let unexpected = vanished.iter().filter(|change| !is_expected(&change.address));
        unexpected.map(|change| Lost { address: change.address.clone(), id: self.old_id(change) }).collect()
    }

    fn size(&self, inventory: &Inventory) -> usize {
        let refreshed = if self.refreshes_all { self.refreshed.map(BTreeMap::len) } else { None };
        self.instances().map(BTreeMap::len).or(refreshed).unwrap_or(inventory.resources.len())
    }

    /// A state with nothing in it matters only if the plan creates again what it held: a directory can be reused.
    fn loss(&self, inventory: &Inventory, creates_known: bool) -> Option<Loss> {
        let refreshed_any = self.refreshed.map(|refreshed| !refreshed.is_empty());
        let loss = match self.state {
            Some(content) => inventory.loss_in(content)?,
            None if self.refreshes_all && refreshed_any == Some(false) => Loss::GoneOrEmpty,
            None => return None,
        };
        (loss == Loss::OtherLineage || (creates_known && refreshed_any != Some(true))).then_some(loss)
    }
}

fn destroys_unasked(change: &Change) -> bool {
    change.action == Action::Delete || (change.action == Action::Replace && !change.is_requested)
}

fn addresses<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<String> {
    changes.into_iter().map(|change| change.address.clone()).collect()
}
