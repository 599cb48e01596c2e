//! What a run changes in the inventory. A resource that left the state unasked stays in it, so that every plan
//! which would create it again can say so.

use jiff::Timestamp;

use super::review::{Finding, Kind};
use crate::ledger::{Inventory, SnapshotId, StateLoss};
use crate::run::Transcript;
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::{Content, Summary};
use crate::terraform::{Call, Subcommand, address};

pub struct InventoryUpdate<'a> {
    pub now: Timestamp,
    pub call: &'a Call,
    pub succeeded: bool,
    pub may_have_acted: bool,
    pub before: StateSeen<'a>,
    pub after: StateSeen<'a>,
    pub transcript: &'a Transcript,
    /// Every resource in the state was printed as refreshed.
    pub refreshed_all: bool,
    pub is_watched: bool,
    /// The plan that it made or applied, and what its review found.
    pub reviewed: Option<(&'a Plan, &'a [Finding])>,
    /// What left the state although nobody asked for that, in order.
    pub lost: &'a [String],
}

/// The state at one moment, if it was read.
#[derive(Clone, Copy, Default)]
pub struct StateSeen<'a> {
    pub content: Option<&'a Content>,
    pub snapshot: Option<&'a SnapshotId>,
}

impl<'a> StateSeen<'a> {
    fn summary(self) -> Option<&'a Summary> {
        self.content?.summary().filter(|summary| !summary.is_encrypted)
    }
}

impl InventoryUpdate<'_> {
    pub fn apply_to(&self, inventory: &mut Inventory) {
        let replaces_state =
            matches!(self.call.command, Subcommand::StatePush | Subcommand::Init | Subcommand::WorkspaceDelete);
        let starts_over =
            self.succeeded && (replaces_state || (self.applies() && self.destroys() && !self.is_targeted()));
        let goes_on = self.succeeded && (self.applies() || self.call.command == Subcommand::Import);
        let loss = self.loss(inventory);
        if loss.is_some() && !starts_over && !goes_on {
            inventory.loss = loss;
            return;
        }
        inventory.loss = None;
        if starts_over || matches!(loss, Some(StateLoss::OtherLineage | StateLoss::Emptied)) {
            *inventory = Inventory::default();
        }
        if !starts_over {
            self.see_before(inventory);
            self.see_removals(inventory);
        }
        self.see_after(inventory);
        self.settle(inventory);
    }

    fn loss(&self, inventory: &Inventory) -> Option<StateLoss> {
        let mut findings = self.reviewed.into_iter().flat_map(|(_, findings)| findings);
        let found = findings.find_map(|it| if let Kind::LostState { loss, .. } = it.kind { Some(loss) } else { None });
        match (self.reviewed, self.before.content) {
            _ if found.is_some() => found,
            (Some(_), _) if !self.destroys() && !self.is_targeted() && self.succeeded => None,
            (_, Some(content)) => inventory.loss_in(content),
            (_, None) => inventory.loss,
        }
    }

    fn see_before(&self, inventory: &mut Inventory) {
        match self.before.summary() {
            Some(before) => inventory.see(before.instances.keys(), self.now, self.before.snapshot),
            None if self.call.command == Subcommand::Import && !self.succeeded => {}
            None => {
                let Transcript { refreshed, arriving, has_plan, has_error, .. } = self.transcript;
                // Only the plan tells which of them were merely to be imported.
                if *has_plan || !has_error {
                    inventory.see(refreshed.keys().filter(|address| !arriving.contains(*address)), self.now, None);
                }
            }
        }
    }

    fn see_removals(&self, inventory: &mut Inventory) {
        let resources = &mut inventory.resources;
        if let Some((before, after)) = self.before.summary().zip(self.after.summary()) {
            for address in before.missing_from(after).filter(|address| self.lost.binary_search(address).is_err()) {
                resources.remove(address);
            }
        } else if matches!(self.call.command, Subcommand::StateRm | Subcommand::StateMv) && self.succeeded {
            let named =
                |address: &str| self.call.positionals.iter().any(|it| address::covers(&it.to_string_lossy(), address));
            resources.retain(|address, _| self.call.is_on("dry-run") || !named(address));
        } else if self.applies() {
            resources.retain(|address, _| !self.transcript.destroying.contains(address));
            match self.plan() {
                Some(plan) if self.may_have_acted => {
                    let stays = |address: &String| {
                        plan.change(address).is_none_or(|it| matches!(it.action, Action::Create | Action::Update))
                    };
                    resources.retain(|address, _| stays(address) && !plan.moved.contains(address));
                }
                None if !self.is_watched => resources.clear(),
                _ => {}
            }
        }
    }

    fn see_after(&self, inventory: &mut Inventory) {
        if let Some(after) = self.after.summary() {
            inventory.see(after.instances.keys(), self.now, self.after.snapshot);
        } else if self.applies() && self.succeeded {
            let changes = self.plan().into_iter().flat_map(|plan| &plan.changes);
            let made = changes.filter(|it| matches!(it.action, Action::Create | Action::Replace)).map(|it| &it.address);
            inventory.see(made.chain(&self.transcript.done.created).chain(&self.transcript.arriving), self.now, None);
        }
        if let Some(summary) = self.after.content.or(self.before.content).and_then(Content::summary) {
            inventory.lineage.clone_from(&summary.lineage);
        }
    }

    /// Forgets what is neither in the state nor configured, and notes what the user means to remove.
    fn settle(&self, inventory: &mut Inventory) {
        let has_applied = self.applies() && self.succeeded;
        let is_whole = !self.is_targeted() && !self.destroys();
        if has_applied && is_whole && self.after.summary().is_some() {
            inventory.resources.retain(|_, sighting| sighting.time == self.now);
        }
        let Some((plan, findings)) = self.reviewed.filter(|(plan, _)| !plan.is_destroy && !plan.is_refresh_only) else {
            return;
        };
        let saw_all = self.before.summary().is_some() || self.refreshed_all;
        if is_whole && saw_all && self.transcript.has_plan && !self.transcript.has_error {
            let is_planned = |address: &String| plan.change(address).is_some() || plan.moved.contains(address);
            inventory.resources.retain(|address, sighting| sighting.time == self.now || is_planned(address));
        }
        // Such a plan is often applied elsewhere, unless it was a mistake.
        if !self.call.applies() && !findings.iter().any(Finding::is_sign_of_an_accident) {
            inventory.allow_removals(plan, &[Action::Delete, Action::Forget]);
        }
    }

    fn plan(&self) -> Option<&Plan> {
        self.reviewed.map(|(plan, _)| plan)
    }

    fn applies(&self) -> bool {
        self.call.applies() && !self.call.only_refreshes() && !self.plan().is_some_and(|plan| plan.is_refresh_only)
    }

    fn destroys(&self) -> bool {
        self.call.destroys() || self.plan().is_some_and(|plan| plan.is_destroy)
    }

    fn is_targeted(&self) -> bool {
        self.call.is_targeted() || self.plan().is_some_and(|plan| plan.is_targeted)
    }
}
