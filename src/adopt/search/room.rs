//! Decides which lost object gets each address, and clears the address for it.

use std::collections::{BTreeMap, BTreeSet};

use super::candidate::Candidate;
use crate::adopt::schema::Schemas;
use crate::adopt::{Destroyed, InFlight, Left, Losses, Lost, Reason, kind_of};
use crate::terraform::plan::Action;
use crate::terraform::plan::objects::Objects;
use crate::terraform::state::edit::State;

#[derive(Default)]
pub struct Room {
    pub removed: Vec<String>,
    pub kept: Vec<String>,
    /// With the key of the deposed object.
    pub deposed: BTreeMap<String, String>,
    /// What is not even tried.
    pub left: Vec<Left>,
}

pub fn addresses(losses: &Losses) -> impl Iterator<Item = &str> {
    let created = losses.created.iter().map(|lost| lost.address.as_str());
    let in_flight = losses.in_flight.iter().map(|attempt| attempt.address.as_str());
    created.chain(in_flight).chain(losses.destroyed.iter().map(|old| old.address.as_str()))
}

impl Room {
    /// `plan` is of the state as it is given.
    pub fn make(
        state: &mut State,
        plan: &Objects,
        schemas: &Schemas,
        losses: &Losses,
    ) -> (Self, BTreeMap<String, Candidate>) {
        let (mut room, mut candidates) = (Self::default(), BTreeMap::new());
        let is_gone = |address: &str| plan.refreshed.get(address).is_none() && !plan.moved.contains(address);
        for Destroyed { address, is_certain } in &losses.destroyed {
            // A local provider has nothing to ask, and says of any object that it is there.
            if is_gone(address) || (*is_certain && schemas.is_local(kind_of(address))) {
                room.removed.extend(state.remove(address).map(|_| address.clone()));
            } else {
                room.kept.push(address.clone());
            }
        }
        let kept: BTreeSet<&String> = room.kept.iter().collect();
        // What was created last is what other resources refer to.
        for Lost { address, id, is_successor } in losses.created.iter().rev() {
            // An object that was reported as destroyed and is there may be a teammate's, and is not ours to doom.
            let may_depose =
                *is_successor && (!kept.contains(address) || plan.action(address) == Some(Action::Replace));
            let obstacle = match state.get(address) {
                _ if candidates.contains_key(address) => Some(Reason::AddressTaken),
                None => None,
                Some(_) if plan.action(address) == Some(Action::Delete) => Some(Reason::NoBlock),
                // Deposed under the same ID, the old object would take the new one with it.
                Some(old) if may_depose && (is_gone(address) || (id.is_some() && old.id() == *id)) => {
                    room.removed.extend(state.remove(address).map(|_| address.clone()));
                    None
                }
                Some(_) if may_depose => {
                    room.deposed.extend(state.depose(address).map(|key| (address.clone(), key)));
                    None
                }
                Some(_) => Some(Reason::AddressTaken),
            };
            match obstacle {
                Some(reason) => room.left.push(Left::new(address, id.clone(), reason)),
                None => drop(candidates.insert(address.clone(), Candidate::created(id.clone()))),
            }
        }
        for InFlight { address, reason } in &losses.in_flight {
            if *reason == Reason::Provisioning && state.get(address).is_none() && !candidates.contains_key(address) {
                candidates.insert(address.clone(), Candidate::half_provisioned());
            } else {
                room.left.push(Left::new(address, None, reason.clone()));
            }
        }
        (room, candidates)
    }
}
