//! What is not settled at one address, and the rules by which a state settles it.

use super::tally::{Id, Object, RecordEntry};
use crate::terraform::state::is_real_id;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenSteps {
    /// Each list has the oldest first.
    pub attempts: Vec<Attempt>,
    pub created: Vec<Creation>,
    pub destroyed: Vec<Destruction>,
}

/// A creation that began and did not end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// What the state had at this address before.
    pub over: Option<Object>,
    pub progress: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Begun,
    /// So the object exists.
    Provisioning,
    /// Terraform puts an object into the state before its provisioners run, and taints it only if they fail. So after
    /// a kill the state can have it as if it were finished.
    SavedUnfinished(Object),
    /// The resource has been created again since, so this one may have left a duplicate. Only a person can tell.
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Creation {
    pub id: Id,
    /// The object that it was to replace.
    pub over: Option<Object>,
    /// A later creation printed the same ID, so no state can show which of the two it has.
    pub has_twin: bool,
    /// Of the state that its run began with.
    pub serial: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destruction {
    pub id: Id,
    /// Of the state that its run began with.
    pub serial: Option<u64>,
}

/// What a state has at the address.
#[derive(Clone, Copy)]
pub struct Held<'a> {
    pub id: &'a Id,
    pub is_tainted: bool,
    /// The state has been written by someone else, and not only by the runs on record.
    pub is_from_elsewhere: bool,
    /// `None` if the state was not read.
    pub serial: Option<u64>,
}

impl Creation {
    /// Whether the state still has the object that this one replaced under the same ID. That matters only where no
    /// refresh will mend it: the old one's taint would destroy the new one, and an old password would stay for good.
    fn is_mistaken_for(&self, held: Held) -> bool {
        let Some(id) = held.id.as_deref().filter(|_| self.id == *held.id && is(&self.over, held.id)) else {
            return false;
        };
        let is_unwritten = self.serial.is_some() && self.serial == held.serial;
        is_unwritten && (held.is_tainted || !is_real_id(id))
    }
}

impl Progress {
    pub fn is_begun(&self) -> bool {
        *self == Self::Begun
    }
}

impl OpenSteps {
    pub fn note_provisioning(&mut self) {
        if let Some(mut attempt) = self.attempts.pop() {
            self.attempts.iter_mut().for_each(|earlier| earlier.progress = Progress::Superseded);
            attempt.progress = Progress::Provisioning;
            self.attempts.push(attempt);
        }
    }

    pub fn note_created(&mut self, mut creation: Creation) {
        creation.over = self.attempts.pop().map_or(creation.over, |attempt| attempt.over);
        // A replacement that gets its predecessor's ID has a name that cannot be had twice.
        self.attempts.retain(|earlier| creation.id.is_none() || !is(&earlier.over, &creation.id));
        self.attempts.iter_mut().for_each(|earlier| earlier.progress = Progress::Superseded);
        self.destroyed.retain(|old| !may_be_same(&old.id, &creation.id));
        self.created.iter_mut().filter(|earlier| earlier.id == creation.id).for_each(|earlier| earlier.has_twin = true);
        self.created.push(creation);
    }

    pub fn note_destroyed(&mut self, destruction: Destruction) {
        let saved = Progress::SavedUnfinished(Object { id: destruction.id.clone() });
        self.attempts.retain(|attempt| attempt.progress != saved);
        self.created.retain(|creation| creation.has_twin || creation.id != destruction.id);
        self.destroyed.push(destruction);
    }

    /// Strikes out what the state shows.
    pub fn confirm(&mut self, held: Option<Held>) {
        let Some(held) = held else {
            self.attempts.retain(|attempt| !matches!(attempt.progress, Progress::SavedUnfinished(_)));
            if let [only] = &mut self.created[..] {
                only.has_twin = false;
            }
            return self.destroyed.clear();
        };
        self.created.retain(|creation| {
            creation.has_twin || !may_be_same(&creation.id, held.id) || creation.is_mistaken_for(held)
        });
        self.destroyed.retain(|old| may_be_same(&old.id, held.id));
        // Another apply has refreshed that ID and kept it, so the object is there again.
        if held.is_from_elsewhere && !self.destroyed.is_empty() && held.id.is_some() {
            self.destroyed.clear();
            self.attempts.retain(|attempt| !is(&attempt.over, held.id));
            self.created.iter_mut().for_each(|creation| creation.over = None);
        }
        // At most one of the attempts has made what the state has. A tainted object is what a failed one leaves.
        let mut may_be_its_own = !held.is_from_elsewhere || held.is_tainted;
        for Attempt { over, progress } in std::mem::take(&mut self.attempts).into_iter().rev() {
            let progress = match progress {
                Progress::SavedUnfinished(saved) if held.is_tainted || saved.id != *held.id => continue,
                Progress::SavedUnfinished(_) | Progress::Superseded => progress,
                _ if is(&over, held.id) => progress,
                _ if !std::mem::take(&mut may_be_its_own) => Progress::Superseded,
                Progress::Provisioning if !held.is_tainted => Progress::SavedUnfinished(Object { id: held.id.clone() }),
                Progress::Provisioning | Progress::Begun => continue,
            };
            self.attempts.insert(0, Attempt { over, progress });
        }
    }

    /// The fewest entries that add up to this again.
    pub fn entries(&self, address: &str) -> Vec<RecordEntry> {
        let address = || address.to_owned();
        let created = self.created.iter().cloned();
        let created = created.map(|Creation { id, over, has_twin, serial }| RecordEntry::Created {
            address: address(),
            id,
            over,
            has_twin,
            serial,
        });
        let destroyed = self.destroyed.iter().cloned();
        let destroyed =
            destroyed.map(|Destruction { id, serial }| RecordEntry::Destroyed { address: address(), id, serial });
        let attempts = self.attempts.iter().cloned();
        let attempts =
            attempts.map(|Attempt { over, progress }| RecordEntry::Creating { address: address(), over, progress });
        created.chain(destroyed).chain(attempts).collect()
    }
}

pub fn is(object: &Option<Object>, id: &Id) -> bool {
    object.as_ref().is_some_and(|object| object.id == *id)
}

fn may_be_same(one: &Id, other: &Id) -> bool {
    // Without colours, an ID of several lines reads as ending at the first that ends in a bracket.
    let is_cut_from = |cut: &str, whole: &str| whole.strip_prefix(cut).is_some_and(|rest| rest.starts_with("]\n"));
    let (Some(one), Some(other)) = (one, other) else { return true };
    one == other || is_cut_from(one, other) || is_cut_from(other, one)
}
