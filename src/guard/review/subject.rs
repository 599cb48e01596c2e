//! A plan, what its user asked for, and what could be seen of the state that it started from.

use std::collections::BTreeMap;

use super::Knowledge;
use super::levels::levels;
use crate::ledger::{Inventory, StateLoss};
use crate::terraform::plan::{Action, Change, Plan};
use crate::terraform::state::{Content, Instance};

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub request: &'a Request,
    /// With their IDs. `None` where Terraform does not print what it refreshes.
    pub refreshed: Option<&'a BTreeMap<String, Option<String>>>,
    /// Everything in the state was to be refreshed, so no refresh means no resources.
    pub refreshes_all: bool,
    pub state: Option<&'a Content>,
}

/// What the command line says, beyond the plan.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The values of `-replace`.
    pub replacing: Vec<String>,
    /// The values of `-target`.
    pub targets: Vec<String>,
    /// It has `-target` or `-exclude`, in any form.
    pub is_targeted: bool,
    pub applies_saved_plan: bool,
    /// Nobody will be asked before the plan is applied.
    pub is_unattended: bool,
}

impl<'a> Subject<'a> {
    /// For a plan whose output has not been seen.
    pub fn unseen(plan: &'a Plan, request: &'a Request, state: Option<&'a Content>) -> Self {
        Self { plan, request, refreshed: None, refreshes_all: false, state }
    }

    /// Whether a resource that vanished could be told from a new one.
    pub fn shows_vanishing(&self) -> bool {
        self.plan.knows_drift || self.refreshed.is_some() || self.instances().is_some()
    }

    pub fn is_targeted(&self) -> bool {
        self.request.is_targeted || self.plan.is_targeted
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = &'a Change> + use<'a> {
        self.plan.changes.iter().filter(move |change| change.action == action)
    }

    /// The creations of what was not in the state.
    pub fn additions(&self) -> impl Iterator<Item = &'a Change> {
        self.with_action(Action::Create).filter(|change| !self.had(change))
    }

    /// What a `destroy` refreshed and then found nothing to destroy of, with its ID.
    pub fn unfound(&self) -> impl Iterator<Item = (&'a String, &'a Option<String>)> {
        let refreshed = self.refreshed.filter(|_| self.plan.is_destroy && self.refreshes_all).into_iter().flatten();
        refreshed.filter(|(address, _)| self.plan.change(address).is_none() && !self.plan.moved.contains(*address))
    }

    /// Whether something that is to be created was in the state until the refresh.
    pub fn had(&self, change: &Change) -> bool {
        if change.vanished.is_some() || self.plan.knows_drift {
            return change.vanished.is_some();
        }
        // Terraform's word goes first: the state was read before it took the lock.
        match self.refreshed {
            Some(refreshed) => refreshed.contains_key(&change.address),
            None => self.instance(&change.address).is_some() && !self.plan.moved.contains(&change.address),
        }
    }

    /// What the state holds, as far as it was seen, or else what this machine last saw in it.
    pub fn held<'b>(&self, inventory: &'b Inventory) -> Vec<&'b str>
    where
        'a: 'b,
    {
        match (self.instances(), self.refreshed.filter(|_| self.refreshes_all)) {
            (Some(instances), _) => instances.keys().map(String::as_str).collect(),
            (None, Some(refreshed)) => refreshed.keys().map(String::as_str).collect(),
            (None, None) => inventory.resources.keys().map(String::as_str).collect(),
        }
    }

    /// Whether the state is known to hold no resource.
    pub fn starts_from_nothing(&self) -> bool {
        match self.state {
            Some(Content::Absent | Content::Empty) => true,
            Some(_) => self.instances().is_some_and(BTreeMap::is_empty),
            None => self.refreshes_all && self.refreshed.is_some_and(BTreeMap::is_empty),
        }
    }

    pub(super) fn instance(&self, address: &str) -> Option<&'a Instance> {
        self.instances()?.get(address)
    }

    fn instances(&self) -> Option<&'a BTreeMap<String, Instance>> {
        self.state?.summary().filter(|summary| !summary.is_encrypted).map(|summary| &summary.instances)
    }

    pub fn old_id(&self, change: &Change) -> Option<String> {
        let printed = || self.refreshed?.get(&change.address)?.clone();
        let stored = || self.instance(&change.address)?.id.clone();
        change.vanished.as_ref().and_then(|vanished| vanished.id.clone()).or_else(printed).or_else(stored)
    }

    /// Whether `-target` names this instance or its resource, rather than something that leads to it.
    pub(super) fn targets_very(&self, address: &str) -> bool {
        let is_target = |text: &str| self.request.targets.iter().chain(&self.plan.targets).any(|it| it == text);
        self.is_targeted() && levels(address).last().is_some_and(|it| is_target(it.instance) || is_target(it.call))
    }

    /// A state with nothing in it matters only if the plan creates again what it held: a directory can be reused.
    pub fn state_loss(&self, known: &Knowledge) -> Option<StateLoss> {
        let inventory = &known.inventory;
        let loss = match self.state {
            Some(content) => inventory.loss_in(content)?,
            None if self.starts_from_nothing() => StateLoss::GoneOrEmpty,
            None => return None,
        };
        let has_refreshed = self.refreshed.is_some_and(|refreshed| !refreshed.is_empty());
        let creates_known =
            || self.additions().any(|it| self.has_left(it, inventory) && !known.unsaved.explains(&it.address, None));
        (loss == StateLoss::OtherLineage || (!has_refreshed && creates_known())).then_some(loss)
    }

    /// For one of the `additions`: whether this machine saw it in the state, and expects it there still.
    pub fn has_left(&self, change: &Change, inventory: &Inventory) -> bool {
        inventory.expects(&change.address).is_some() && !self.plan.moved.contains(&change.address)
    }
}
