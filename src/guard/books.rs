//! What the guard has the ledger remember of a run, for the reviews of later ones.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::abandoned::{abandoned, was_copy_declined};
use super::checkout::Memory;
use super::configuration::Configuration;
use super::inventory_update::{InventoryUpdate, StateSeen};
use super::review::{Finding, Kind, LossAction, WrongState, is_local_file};
use super::versions::Versions;
use crate::backup::History;
use crate::fs;
use crate::ledger::{Effect, Inventory, Milestone, Note, Run, RunEntry, StateLoss};
use crate::run::{Ending, Facts, Transcript};
use crate::terraform::Subcommand;
use crate::terraform::plan::Action;
use crate::terraform::state::Content;

/// What the guard knows of a run that has ended.
pub struct Books<'a> {
    pub facts: &'a Facts<'a>,
    pub ending: &'a Ending<'a>,
    /// The state from before the run, if it was read.
    pub before: Option<&'a Content>,
    /// `None` if no plan was reviewed.
    pub findings: Option<&'a [Finding]>,
    /// What left the state although nobody asked for that, in order.
    pub lost: &'a [String],
}

/// For the sake of an apply that is killed: what it was to remove may be gone, and nothing else.
pub fn note_removals(facts: &Facts, transcript: &Transcript, known: &Inventory) {
    let printed = (transcript.has_plan && transcript.adds_up()).then_some(&transcript.plan);
    let (Some(plan), Some(run)) = (facts.plan().or(printed), facts.journal().run_by_id(&facts.id)) else { return };
    let mut inventory = Inventory { run: run.seq, ..known.clone() };
    if let Some(before) = facts.before.summary() {
        inventory.see(before.instances.keys(), Timestamp::now(), facts.before.id());
    }
    inventory.allow_removals(plan, &[Action::Delete, Action::Forget, Action::Replace]);
    if !inventory.resources.is_empty() {
        facts.journal().note(Note::Inventory(inventory));
    }
}

impl Books<'_> {
    /// `inventory` and `memory` are as they stood before the run.
    pub fn enter(&self, inventory: Inventory, memory: &Memory, entry: &mut RunEntry) {
        let outcome = self.ending.outcome;
        if outcome.succeeded() {
            let milestones = self.milestones(entry);
            if milestones.contains(&Milestone::Applied) && !milestones.contains(&Milestone::Destroyed) {
                entry.run.prevent_destroy =
                    Configuration::load(self.facts.ctx, self.facts.binary.flavor).prevent_destroy();
            }
            milestones.into_iter().for_each(|milestone| entry.note(Note::Reached(milestone)));
            // A state that is out of use would pass for another environment of its project.
            for state in abandoned(self.facts, self.ending) {
                entry.note_on(&state.id, Note::Withdrawn(Milestone::AppliedVarFiles));
            }
        }
        if self.facts.makes_or_applies_a_plan() {
            let is_whole = self.facts.is_guarded() && self.has_read_the_whole_plan();
            entry.note(super::stored::note(self.findings.filter(|findings| is_whole || !findings.is_empty())));
        }
        self.enter_memory(memory, entry);
        if outcome.had_the_last_word() {
            self.enter_movements(&inventory, entry);
            self.enter_inventory(inventory, entry);
        }
    }

    /// Of a run that succeeded.
    fn milestones(&self, entry: &RunEntry) -> Vec<Milestone> {
        let (facts, call, plan) = (self.facts, self.facts.call, self.facts.plan());
        let mut reached = Vec::new();
        if facts.writes_state() && facts.surely_uses_state() {
            reached.push(Milestone::Wrote);
        }
        let only_refreshes = call.only_refreshes() || plan.is_some_and(|plan| plan.is_refresh_only);
        // What a partial apply left out has yet to meet the new versions.
        let is_partial = call.is_targeted() || plan.is_some_and(|plan| plan.is_targeted);
        if call.applies() && !only_refreshes && !is_partial && self.ending.outcome.is_complete {
            reached.extend([Milestone::Applied, Milestone::Agreed]);
            let is_borrowed =
                |it: &Finding| matches!(it.kind, Kind::WrongState { sign: WrongState::OtherDirectory { .. } });
            reached.extend((!self.findings.into_iter().flatten().any(is_borrowed)).then_some(Milestone::Owned));
            reached.extend((!facts.given_var_files.is_empty()).then_some(Milestone::AppliedVarFiles));
            reached
                .extend((call.destroys() || plan.is_some_and(|plan| plan.is_destroy)).then_some(Milestone::Destroyed));
        }
        // Where CI applies, a plan with nothing to do is all that this machine ever sees of new versions and files.
        let is_news = |last: Run| {
            let has_other_files = last.command == "plan" && last.given_var_files != facts.given_var_files;
            has_other_files || Versions::of_run(&last) != Versions::of_run(&entry.run)
        };
        if call.command == Subcommand::Plan
            && self.is_empty_plan()
            && facts.journal().last(&Milestone::Agreed).is_none_or(is_news)
        {
            reached.push(Milestone::Agreed);
        }
        let lacks_var_files =
            self.findings.into_iter().flatten().any(|it| matches!(it.kind, Kind::WrongVarFiles { .. }));
        let has_variables = !facts.given_var_files.is_empty() || !entry.run.given_variables.is_empty();
        if let Some(out) = facts.plan_saved_to().filter(|_| has_variables || lacks_var_files) {
            reached.extend(fs::sha256_of_file(&out).ok().map(Milestone::SavedPlan));
        }
        reached
    }

    fn is_empty_plan(&self) -> bool {
        let transcript @ Transcript { plan, has_plan, refreshed, .. } = self.ending.transcript;
        let is_whole = self.facts.refreshes_all() && !plan.is_destroy && !plan.is_refresh_only && !refreshed.is_empty();
        *has_plan && is_whole && plan.changes.is_empty() && transcript.adds_up()
    }

    fn has_read_the_whole_plan(&self) -> bool {
        let transcript = self.ending.transcript;
        self.facts.plan().is_some() || (transcript.adds_up() && (!transcript.has_error || transcript.has_begun()))
    }

    fn enter_memory(&self, known: &Memory, entry: &mut RunEntry) {
        let (facts, transcript) = (self.facts, self.ending.transcript);
        let plan = facts.plan().unwrap_or(&transcript.plan);
        let has_applied = facts.call.applies() && self.ending.outcome.succeeded();
        let creations = plan.changes.iter().filter(|it| matches!(it.action, Action::Create | Action::Replace));
        let made = creations.clone().map(|change| &change.address).filter(|_| has_applied);
        let mut memory = known.clone();
        for address in made.chain(&transcript.done.created).filter(|address| is_local_file(address)) {
            let after = self.ending.after.summary().and_then(|after| after.instances.get(address));
            memory.note_file(address, after.and_then(|file| file.id.as_deref()));
        }

        let is_partial = facts.call.is_targeted() || plan.is_targeted || plan.is_destroy || plan.is_refresh_only;
        let is_complete = self.has_read_the_whole_plan();
        // A plan for the wrong target says nothing of what this checkout has.
        let is_misdirected = |it: &Finding| {
            matches!(it.kind, Kind::LostState { .. } | Kind::WrongState { .. } | Kind::WrongVarFiles { .. })
        };
        if let Some(findings) = self.findings.filter(|it| !is_partial && is_complete && !it.iter().any(is_misdirected))
        {
            let stale = findings.iter().filter(|finding| matches!(finding.kind, Kind::StaleCheckout { .. }));
            let foreign = stale.flat_map(|finding| &finding.losses).filter(|loss| loss.action == LossAction::Destroy);
            let losses = findings.iter().flat_map(|finding| &finding.losses);
            let warned: BTreeSet<&String> = losses.map(|loss| &loss.address).collect();
            let coming =
                creations.filter(|it| it.action == Action::Create).map(|it| &it.address).chain(&transcript.arriving);
            let awaited =
                coming.filter(|it| !has_applied && !warned.contains(it) && !transcript.done.created.contains(*it));
            memory = Memory {
                run: Some(entry.run.seq),
                commit: entry.run.git_commit.clone(),
                was_dirty: entry.run.git_dirty == Some(true),
                awaited: awaited.cloned().collect(),
                foreign: foreign.filter(|_| !has_applied).map(|loss| loss.address.clone()).collect(),
                ..memory
            };
        }
        if memory != *known {
            entry.note(Note::Checkout(serde_json::to_value(memory).unwrap_or_default()));
        }
    }

    /// What the state had at the start that this machine did not put there, and what it lacked.
    fn enter_movements(&self, known: &Inventory, entry: &mut RunEntry) {
        let (facts, transcript) = (self.facts, self.ending.transcript);
        let is_other_state = self.before.is_some_and(|before| known.loss_in(before) == Some(StateLoss::OtherLineage));
        let is_ours_too = || facts.journal().open_runs().iter().any(|it| it.run.writes_state && it.run.id != facts.id);
        if known.resources.is_empty() || is_other_state || !self.ending.outcome.was_alone() || is_ours_too() {
            return;
        }
        let (found, is_all): (BTreeSet<&String>, bool) = match self.before.and_then(Content::summary) {
            Some(before) if !before.is_encrypted => (before.instances.keys().collect(), true),
            // A resource that the plan moves or imports is refreshed under its new address.
            _ if transcript.has_plan && !transcript.has_error => {
                let stayed = transcript.refreshed.keys().filter(|address| !transcript.arriving.contains(*address));
                (stayed.collect(), facts.refreshes_all())
            }
            _ => return,
        };
        for address in found.iter().filter(|address| !known.resources.contains_key(**address)) {
            entry.note(Note::MovedElsewhere((*address).clone(), Effect::Added));
        }
        let is_gone =
            |address: &&String| is_all && !found.contains(address) && !transcript.plan.moved.contains(*address);
        for address in known.resources.keys().filter(is_gone) {
            entry.note(Note::MovedElsewhere(address.clone(), Effect::Removed));
        }
    }

    fn enter_inventory(&self, mut inventory: Inventory, entry: &mut RunEntry) {
        let Self { facts, ending, .. } = *self;
        let (was_empty, newest_known) = (inventory.resources.is_empty(), inventory.snapshot.clone());
        let update = InventoryUpdate {
            now: Timestamp::now(),
            call: facts.call,
            succeeded: ending.outcome.is_complete,
            may_have_acted: ending.outcome.may_have_changed_resources(),
            before: StateSeen { content: self.before, snapshot: facts.before.id() },
            after: StateSeen { content: ending.after.content(), snapshot: ending.after.id() },
            transcript: ending.transcript,
            refreshed_all: facts.refreshes_all() && !ending.transcript.refreshed.is_empty(),
            is_watched: ending.exit.is_watched,
            reviewed: self.findings.map(|findings| (facts.plan().unwrap_or(&ending.transcript.plan), findings)),
            lost: self.lost,
        };
        update.apply_to(&mut inventory);
        // A later snapshot is another run's, which may have overlapped with a plan.
        (inventory.run, inventory.snapshot) = (entry.run.seq, newest_known.max(ending.after.id().cloned()));
        if !(was_empty && inventory.resources.is_empty()) {
            entry.note(Note::Inventory(inventory));
        }
        // A migration empties its sources, and `state mv -state-out` fills another state. What `init` did not copy
        // exists still, and the plans for the new state must know of it.
        let is_left_behind = facts.call.command == Subcommand::Init && was_copy_declined(facts, ending);
        for (other, _) in facts.others.iter().filter(|_| update.succeeded && !is_left_behind) {
            let snapshot = History::of(&facts.ctx.paths, &other.id).ids().pop();
            entry.note_on(
                &other.id,
                Note::Inventory(Inventory { run: entry.run.seq, snapshot, ..Inventory::default() }),
            );
        }
    }
}
