//! The resources that this machine last saw in a state: addresses, and no values. It is kept apart from the
//! snapshots, which may be encrypted or turned off.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Sequence, SnapshotId};
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::Content;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    /// It takes account of this run, and of all before it.
    pub run: Sequence,
    /// It takes account of this snapshot, and of all before it.
    pub snapshot: Option<SnapshotId>,
    /// Empty if it is not known.
    pub lineage: String,
    /// What the last run found wrong with the state as a whole.
    pub loss: Option<StateLoss>,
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
pub enum StateLoss {
    Gone,
    Empty,
    /// It is the same state still, with nothing left in it, as after a `destroy`.
    Emptied,
    /// All that a plan's output can tell.
    GoneOrEmpty,
    OtherLineage,
}

impl Inventory {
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
    pub fn loss_in(&self, content: &Content) -> Option<StateLoss> {
        match content {
            _ if !self.expects_any() => None,
            Content::Absent => Some(StateLoss::Gone),
            Content::Empty => Some(StateLoss::Empty),
            Content::Whole(now) if !now.is_encrypted && now.instances.is_empty() => {
                // A backend that puts an empty state in the place of a lost one has written it only once.
                let is_the_same = if self.lineage.is_empty() { now.serial > 1 } else { now.lineage == self.lineage };
                Some(if is_the_same { StateLoss::Emptied } else { StateLoss::Empty })
            }
            Content::Whole(now) => {
                let are_known = !now.lineage.is_empty() && !self.lineage.is_empty();
                (are_known && now.lineage != self.lineage).then_some(StateLoss::OtherLineage)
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

/// Most resources share one sighting, so each sighting is stored once, with its addresses.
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
