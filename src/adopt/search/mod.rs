//! The rounds. Each tries every object whose inputs are known, so their number grows with the depth of the graph.

mod candidate;
mod room;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};

use super::private::{Failure, PrivateState};
use super::schema::Schemas;
use super::{Adoption, Left, Losses, Progress, Reason, kind_of};
use crate::terraform::address::Address;
use crate::terraform::plan::Action;
use crate::terraform::plan::objects::Objects;
use crate::terraform::state::edit::{Object, State};
use crate::ui;
use candidate::{Attempt, Candidate, Patience};
use room::Room;

/// Each starts its providers, and a large one takes most of a gigabyte.
const IMPORTS_AT_ONCE: usize = 4;

/// Objects to put into the state together, each at its address.
type Batch = Vec<(String, Object)>;

pub struct Search<'a> {
    planner: Planner<'a>,
    schemas: Schemas,
    state: State,
    /// The last plan that succeeded.
    plan: Objects,
    /// `state` has changed in a way that `plan` does not show.
    is_plan_outdated: bool,
    candidates: BTreeMap<String, Candidate>,
    unimportable_kinds: BTreeSet<String>,
    /// The blocks that have made a second object at one of their addresses.
    duplicated: BTreeSet<String>,
}

struct Planner<'a> {
    private: &'a PrivateState<'a>,
    report: &'a dyn Fn(Progress),
    plans: usize,
}

impl Planner<'_> {
    fn plan(&mut self, state: &State, on_trial: usize, adopted: usize) -> Result<Result<Objects, Failure>> {
        self.plans += 1;
        (self.report)(Progress::Plan { number: self.plans, on_trial, adopted });
        self.private.plan(state)
    }
}

impl<'a> Search<'a> {
    pub fn run(
        private: &'a PrivateState<'a>,
        mut state: State,
        losses: &Losses,
        report: &'a dyn Fn(Progress),
    ) -> Result<Adoption> {
        let mut planner = Planner { private, report, plans: 0 };
        let mut plan = planner.plan(&state, 0, 0)??;
        // Terraform moves nothing into a module or a resource that has an object already, and would destroy it instead.
        if let Some(moved) = plan.after_moves.take() {
            state.replace_objects(moved);
        }
        let deleted_anyway = deletions(&plan);
        let schemas = private.schemas(&room::addresses(losses).map(kind_of).collect())?;
        let (mut room, candidates) = Room::make(&mut state, &plan, &schemas, losses);
        let is_plan_outdated = !room.removed.is_empty() || !room.deposed.is_empty();
        let duplicates = room.left.iter().filter(|left| left.reason == Reason::AddressTaken);
        let duplicated = duplicates.map(|left| without_keys(&left.address)).collect();
        let unimportable_kinds = BTreeSet::new();
        let mut search =
            Self { planner, schemas, state, plan, is_plan_outdated, candidates, unimportable_kinds, duplicated };
        search.adopt_all_that_can_be()?;

        for (address, key) in room.deposed.extract_if(.., |address, _| !search.candidates[address].is_in()) {
            search.state.reinstate(&address, &key);
            search.is_plan_outdated = true;
        }
        let unfinished = search.candidates.iter().filter(|(_, it)| it.is_in() && it.was_provisioning);
        let mut tainted: Vec<String> =
            unfinished.map(|(address, _)| address).chain(&losses.half_provisioned).cloned().collect();
        tainted.retain(|address| search.state.taint(address));
        search.is_plan_outdated |= !tainted.is_empty();
        search.update_plan()?;
        if let Some(address) = deletions(&search.plan).difference(&deleted_anyway).next() {
            bail!("the next plan would then destroy {}, which it does not now", ui::inline(address));
        }
        Ok(search.finish(room, tainted))
    }

    /// Ends, because a candidate is tried in the same way again only after more have been adopted.
    fn adopt_all_that_can_be(&mut self) -> Result<()> {
        let mut adopted_at_last_retry = 0;
        loop {
            self.update_plan()?;
            let mut batch = self.next_batch(Patience::WaitForInputs)?;
            if batch.is_empty() && self.adopted_count() > adopted_at_last_retry {
                // A provider's own settings can come from a lost resource, as a cluster's address does.
                adopted_at_last_retry = self.adopted_count();
                self.candidates.values_mut().for_each(Candidate::allow_another_reading);
                batch = self.next_batch(Patience::WaitForInputs)?;
            }
            if batch.is_empty() {
                // What these wait for will never be known, as when a database has a password that was lost.
                batch = self.next_batch(Patience::None)?;
            }
            if !batch.is_empty() {
                self.try_batch(batch)?;
            } else if !self.withdraw_unfit() {
                return Ok(());
            }
        }
    }

    fn update_plan(&mut self) -> Result<()> {
        if self.is_plan_outdated {
            let adopted = self.adopted_count();
            self.plan = self.planner.plan(&self.state, 0, adopted)?.context("a plan of the private copy failed")?;
            self.is_plan_outdated = false;
        }
        Ok(())
    }

    fn next_batch(&mut self, patience: Patience) -> Result<Batch> {
        let (mut batch, mut imports) = (Batch::new(), Vec::new());
        for (address, candidate) in &mut self.candidates {
            match candidate.next_attempt(address, &self.state, &self.plan, &self.schemas, patience)? {
                Some(Attempt::Put(object)) => batch.push((address.clone(), object)),
                Some(Attempt::Import(id)) => imports.push((address.clone(), id)),
                None => {}
            }
        }
        batch.extend(self.import(imports)?);
        Ok(batch)
    }

    /// Each address with its ID, into a copy of its own, so that one failure spoils nothing else.
    fn import(&mut self, mut wanted: Vec<(String, String)>) -> Result<Batch> {
        let state = if wanted.is_empty() { Vec::new() } else { self.state.to_bytes()? };
        let at_once = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(IMPORTS_AT_ONCE));
        let (private, mut batch) = (self.planner.private, Batch::new());
        loop {
            wanted.retain(|(address, _)| !self.unimportable_kinds.contains(kind_of(address)));
            let group: Vec<_> = wanted.drain(..at_once.min(wanted.len())).collect();
            let Some((first, _)) = group.first() else { return Ok(batch) };
            (self.planner.report)(Progress::Import { address: first });
            let results: Vec<_> = std::thread::scope(|scope| {
                let threads: Vec<_> =
                    group.iter().map(|(address, id)| scope.spawn(|| private.import(&state, address, id))).collect();
                threads.into_iter().map(|thread| thread.join()).collect()
            });
            for ((address, _), result) in group.into_iter().zip(results) {
                match result.ok().context("an import could not be run")?? {
                    Ok(object) => batch.extend(object.map(|object| (address, object))),
                    Err(failure) if failure.is_import_unsupported() => {
                        self.unimportable_kinds.insert(kind_of(&address).to_owned());
                    }
                    Err(_) => {}
                }
            }
        }
    }

    /// Plans with the batch in the state. If that fails, it finds the objects at fault and goes on with the others.
    fn try_batch(&mut self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut trial = self.state.clone();
        batch.iter().for_each(|(_, object)| trial.put(object.clone()));
        let adopted = self.adopted_count();
        let failure = match self.planner.plan(&trial, batch.len(), adopted)? {
            Ok(plan) => {
                (self.plan, self.is_plan_outdated) = (plan, false);
                batch.iter().for_each(|(address, _)| self.judge(address));
                return Ok(());
            }
            Err(failure) => failure,
        };
        let named = failure.addresses();
        let (mut at_fault, mut others): (Batch, Batch) =
            batch.into_iter().partition(|(address, _)| named.contains(address));
        if at_fault.is_empty() {
            if let Some(half) = split_off_half(&mut others) {
                self.try_batch(half)?;
            } else {
                at_fault = std::mem::take(&mut others);
            }
        }
        for (address, _) in at_fault {
            self.candidates.entry(address).and_modify(Candidate::broke_the_plan);
        }
        self.try_batch(others)
    }

    fn judge(&mut self, address: &str) {
        let (Some(candidate), refreshed) = (self.candidates.get_mut(address), self.plan.refreshed.get(address)) else {
            return;
        };
        match refreshed.filter(|_| self.plan.action(address) != Some(Action::Create)) {
            Some(refreshed) if candidate.confirm(refreshed) => self.state.put(refreshed.clone()),
            // The plan has taken its nulls for values, and passed them on.
            Some(_) => {
                self.state.remove(address);
                self.is_plan_outdated = true;
            }
            None => {
                self.state.remove(address);
                candidate.was_not_found();
            }
        }
    }

    /// Returns whether there were any.
    fn withdraw_unfit(&mut self) -> bool {
        for (address, candidate) in self.candidates.iter_mut().filter(|(_, candidate)| candidate.is_in()) {
            // No provider checks what the configuration gave such an object.
            let is_unchecked = self.schemas.is_local(kind_of(address)) && candidate.is_from_seed();
            let dependencies = || self.state.get(address).map(Object::dependencies).unwrap_or_default();
            let reason = match self.plan.changes.get(address).map(|change| (change.action, &change.forced_by)) {
                Some((Action::Replace, causes)) => Reason::Replaced(causes.clone()),
                Some((Action::Create, _)) => Reason::NotFound,
                // Under `ignore_changes`, no apply would fill the nulls in.
                None if is_unchecked && candidate.lacked_an_input() && !candidate.was_amended() => Reason::NotRead,
                _ if is_unchecked && dependencies().iter().any(|it| self.duplicated.contains(it)) => {
                    Reason::MadeFromDuplicate
                }
                _ => continue,
            };
            candidate.give_up(reason, self.state.remove(address));
            self.is_plan_outdated = true;
        }
        self.is_plan_outdated
    }

    fn adopted_count(&self) -> usize {
        self.candidates.values().filter(|candidate| candidate.is_in()).count()
    }

    fn finish(self, room: Room, tainted: Vec<String>) -> Adoption {
        let Self { schemas, state, plan, candidates, unimportable_kinds, .. } = self;
        // A new random name would give a second bucket, and a database that ignores changes to its password would never
        // get the new one. Only importing the old value prevents that.
        let mut needed = BTreeSet::new();
        for (address, candidate) in candidates.iter().filter(|(address, _)| !schemas.is_local(kind_of(address))) {
            needed.extend(candidate.depends_on.iter().cloned());
            if candidate.is_in() && candidate.lacked_an_input() && plan.action(address).is_none() {
                needed.extend(state.get(address).into_iter().flat_map(Object::dependencies));
            }
        }
        let Room { removed, kept, deposed, mut left } = room;
        let mut adopted = Vec::new();
        for (address, candidate) in &candidates {
            match candidate.reason() {
                None => adopted.push(candidate.as_adopted(address, &state, &schemas)),
                Some(reason) => {
                    let is_id_untried = !candidate.has_tried_import;
                    left.push(Left { is_id_untried, ..Left::new(address, candidate.id.clone(), reason) });
                }
            }
        }
        // What an object depends on is known only if it was read, so any of the others may be named by a random value.
        let may_need_any = left.iter().any(|it| {
            let is_created = plan.action(&it.address).is_some() && !it.reason.is_duplicate();
            is_created && !matches!(it.reason, Reason::Replaced(_)) && !schemas.is_local(kind_of(&it.address))
        });
        for it in &mut left {
            if plan.action(&it.address).is_none() && plan.refreshed.get(&it.address).is_none() {
                it.reason = Reason::NoBlock;
            }
            it.has_no_import = unimportable_kinds.contains(kind_of(&it.address));
            it.is_address_taken = state.get(&it.address).is_some();
            let is_created_again = matches!(plan.action(&it.address), Some(Action::Create | Action::Replace));
            it.is_safe_to_repeat = is_created_again
                && !it.reason.is_duplicate()
                && schemas.is_local(kind_of(&it.address))
                && !(may_need_any && it.id.is_some())
                && !needed.contains(&without_keys(&it.address));
        }
        left.sort_by(|one, other| one.address.cmp(&other.address));
        let changes = plan.changes.into_iter().map(|(address, change)| (change.action, address));
        let old_objects =
            plan.deposed.into_iter().map(|address| (Action::Delete, format!("{address} (the old object)")));
        let (deposed, next_plan) = (deposed.into_keys().collect(), changes.chain(old_objects).collect());
        Adoption { state, adopted, left, removed, kept, deposed, tainted, next_plan }
    }
}

impl Left {
    fn new(address: &str, id: Option<String>, reason: Reason) -> Self {
        Self {
            address: address.to_owned(),
            id,
            reason,
            is_id_untried: false,
            is_safe_to_repeat: false,
            is_address_taken: false,
            has_no_import: false,
        }
    }
}

fn deletions(plan: &Objects) -> BTreeSet<String> {
    plan.changes
        .iter()
        .filter(|(_, change)| change.action == Action::Delete)
        .map(|(address, _)| address.clone())
        .collect()
}

/// Halves a batch by type, and one type by block. The instances of one block stay together: they nearly always fail
/// alike, and there may be thousands.
fn split_off_half(batch: &mut Batch) -> Option<Batch> {
    let groupings: [fn(&str) -> String; 2] = [|address| kind_of(address).to_owned(), without_keys];
    groupings.into_iter().find_map(|group_of| {
        let groups: BTreeSet<String> = batch.iter().map(|(address, _)| group_of(address)).collect();
        let middle = groups.iter().nth(groups.len() / 2).filter(|_| groups.len() > 1)?;
        Some(batch.extract_if(.., |(address, _)| group_of(address) < *middle).collect())
    })
}

/// The address of the block, as a state lists it among an object's dependencies.
fn without_keys(address: &str) -> String {
    let Some(Address { modules, kind, resource }) = Address::parse(address) else { return address.to_owned() };
    let modules: String = modules.iter().map(|module| format!("module.{}.", module.name)).collect();
    format!("{modules}{kind}.{}", resource.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_halved_by_type_then_by_block_and_no_further() {
        for (addresses, expected) in [
            ("a.x a.y module.m.b.x c.x d.x", Some("a.x a.y module.m.b.x")),
            ("a.x[0] a.x[1] a.y", Some("a.x[0] a.x[1]")),
            ("module.m[0].a.x[0] module.m[1].a.x[1]", None),
        ] {
            let entry = |address: &str| (address.to_owned(), Object::new(address, "p").unwrap());
            let half = split_off_half(&mut addresses.split(' ').map(entry).collect());
            let half = half.map(|half| Vec::from_iter(half.into_iter().map(|(address, _)| address)).join(" "));
            assert_eq!(half.as_deref(), expected);
        }
    }
}
