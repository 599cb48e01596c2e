//! The resources that this machine last saw in a state: addresses, and no values. It is kept apart from the
//! snapshots, which may be encrypted or turned off.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backup::{History, Phase};
use crate::context::Context;
use crate::project::StateRef;
use crate::run::SnapshotId;
use crate::run::journal::Journal;
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::{Content, Summary};

const FACT: &str = "inventory";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub updated: Timestamp,
    /// Empty if it is not known.
    pub lineage: String,
    /// What the last run found wrong with the state as a whole.
    pub loss: Option<Loss>,
    #[serde(with = "grouped")]
    pub resources: BTreeMap<String, Sighting>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sighting {
    pub time: Timestamp,
    /// The last one that has the resource.
    pub snapshot: Option<SnapshotId>,
    /// Its removal was planned here, or a run that was killed may have removed it, so its absence is no news.
    pub may_go: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Gone,
    Empty,
    /// All that a plan's output can tell.
    GoneOrEmpty,
    OtherLineage,
}

impl Inventory {
    /// Brought up to date with what was done here without a word to the inventory: a restore, a killed run, or
    /// the runs of an older tfshim.
    pub fn load(ctx: &Context, state: &StateRef) -> Self {
        let (journal, history) = (Journal::of(&ctx.paths, &state.key), History::of(&ctx.paths, &state.key));
        let mut inventory: Self = journal.fact(FACT).unwrap_or_default();
        let is_first = inventory.updated == Timestamp::default();
        let newer = history.ids().into_iter().rev().take_while(|id| id.time() > Some(inventory.updated));
        let mut described = newer.map(|id| history.describe(&id, &ctx.config));
        if let Some(written) = described.find(|it| it.phase == Phase::After || (is_first && it.phase == Phase::Manual))
        {
            // After a loss, what the restored snapshot lacks is missing still.
            let resources = if inventory.loss.is_some() { inventory.resources } else { BTreeMap::new() };
            inventory = Self { updated: written.created, resources, ..Self::default() };
            if let Some(summary) = read_snapshot(ctx, state, &written.id) {
                inventory.see(summary.instances.keys(), written.created, Some(&written.id));
                inventory.lineage = summary.lineage;
            }
        }
        // One that got as far as `allow_removals` is older than the inventory. Of any other, nothing is known.
        if journal.open_runs().iter().any(|open| open.run.writes_state && open.run.started > inventory.updated) {
            inventory.resources.values_mut().for_each(|sighting| sighting.may_go = true);
        }
        inventory
    }

    pub fn keep(&self, journal: &Journal) -> Result<()> {
        journal.keep_fact(FACT, self)
    }

    /// The sighting of a resource that ought to be in the state still.
    pub fn expects(&self, address: &str) -> Option<&Sighting> {
        self.resources.get(address).filter(|sighting| !sighting.may_go)
    }

    pub fn expects_any(&self) -> bool {
        self.resources.values().any(|sighting| !sighting.may_go)
    }

    /// Notes that what the plan moves, or does one of these to, may leave the state.
    pub fn allow_removals(&mut self, plan: &Plan, actions: &[Action]) {
        let removals = plan.changes.iter().filter(|change| actions.contains(&change.action));
        for address in removals.map(|change| &change.address).chain(&plan.moved) {
            if let Some(sighting) = self.resources.get_mut(address) {
                sighting.may_go = true;
            }
        }
    }

    /// Without a snapshot, each keeps the one that it had.
    pub fn see<'a>(
        &mut self,
        addresses: impl IntoIterator<Item = &'a String>,
        time: Timestamp,
        snapshot: Option<&SnapshotId>,
    ) {
        for address in addresses {
            let sighting = self.resources.entry(address.clone()).or_default();
            *sighting = Sighting { time, snapshot: snapshot.cloned().or(sighting.snapshot.take()), may_go: false };
        }
    }

    /// What is wrong with a state that holds this. A torn one is for Terraform to refuse.
    pub fn loss_in(&self, content: &Content) -> Option<Loss> {
        match content {
            _ if !self.expects_any() => None,
            Content::Absent => Some(Loss::Gone),
            Content::Empty => Some(Loss::Empty),
            Content::Whole(now) if !now.is_encrypted && now.instances.is_empty() => Some(Loss::Empty),
            Content::Whole(now) => {
                let are_known = !now.lineage.is_empty() && !self.lineage.is_empty();
                (are_known && now.lineage != self.lineage).then_some(Loss::OtherLineage)
            }
            _ => None,
        }
    }

    /// When anything was last seen, and the newest snapshot of it.
    pub fn last_sighting(&self) -> Sighting {
        Sighting {
            time: self.resources.values().map(|sighting| sighting.time).max().unwrap_or_default(),
            snapshot: self.resources.values().filter_map(|sighting| sighting.snapshot.as_ref()).max().cloned(),
            may_go: false,
        }
    }
}

/// `None` if it has been pruned, or if its key is not here.
pub fn read_snapshot(ctx: &Context, state: &StateRef, id: &SnapshotId) -> Option<Summary> {
    Summary::read(History::of(&ctx.paths, &state.key).open(id, &ctx.config).ok()?).ok()
}

/// Most resources share one sighting, so the file has each sighting once, with its addresses.
mod grouped {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{BTreeMap, Sighting};

    pub fn serialize<S: Serializer>(resources: &BTreeMap<String, Sighting>, to: S) -> Result<S::Ok, S::Error> {
        let mut groups: BTreeMap<&Sighting, Vec<&String>> = BTreeMap::new();
        for (address, sighting) in resources {
            groups.entry(sighting).or_default().push(address);
        }
        to.collect_seq(groups)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Sighting>, D::Error> {
        let mut resources = BTreeMap::new();
        for (sighting, addresses) in Vec::<(Sighting, Vec<String>)>::deserialize(from)? {
            resources.extend(addresses.into_iter().map(|address| (address, sighting.clone())));
        }
        Ok(resources)
    }
}
