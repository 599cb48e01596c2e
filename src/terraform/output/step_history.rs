//! What is remembered of each address during an apply, to tell Terraform's own steps from imitations.

use std::hash::BuildHasher;

use foldhash::HashSet;

use super::color_words;
use super::event::{Event, Operation};
use super::totals::Totals;

/// More created instances than this are not remembered.
const CREATED_LIMIT: usize = 400_000;

/// Addresses are kept as hashes, so that memory does not grow with their length.
#[derive(Default)]
pub(super) struct StepHistory {
    planned: HashSet<u64>,
    /// Their next destruction is that of a deposed object.
    superseded: HashSet<u64>,
    /// Their creation was reported while no action ran, so by Terraform itself.
    created: HashSet<u64>,
    running_actions: usize,
    /// The steps that are done, counted as Terraform does.
    pub done: Totals,
}

impl StepHistory {
    pub fn allow(&mut self, address: &str) {
        self.planned.insert(self.hash(&color_words::removed(address)));
    }

    pub fn is_planned(&self, address: &str) -> bool {
        self.planned.contains(&self.hash(&color_words::removed(address)))
    }

    pub fn expect_deposed(&mut self, address: &str) {
        self.superseded.insert(self.hash(address));
    }

    pub fn action_started(&mut self) {
        self.running_actions += 1;
    }

    pub fn action_ended(&mut self) {
        self.running_actions = self.running_actions.saturating_sub(1);
    }

    /// Whether a report that this address was created is an action's, because Terraform has already made its own.
    pub fn is_repeated_by_action(&self, address: &str) -> bool {
        self.running_actions > 0 && self.created.contains(&self.hash(address))
    }

    /// Counts a step, and marks it if it destroys a deposed object. Terraform says that only in text, only from
    /// 0.15 on and often only in the first line. But nothing else is destroyed after its address was created.
    pub fn record(&mut self, event: &mut Event) {
        let is_done = matches!(event, Event::Done(_));
        let (Event::Began(step) | Event::Done(step)) = event else { return };
        let (hash, is_create) = (self.hash(&step.address), step.operation == Operation::Create);
        if (is_create || step.is_deposed) && self.superseded.len() < CREATED_LIMIT {
            self.superseded.insert(hash);
        }
        if is_create && !is_done {
            self.created.remove(&hash);
        } else if is_create && self.running_actions == 0 && self.created.len() < CREATED_LIMIT {
            self.created.insert(hash);
        }
        if step.operation == Operation::Destroy {
            step.is_deposed |= if is_done { self.superseded.remove(&hash) } else { self.superseded.contains(&hash) };
        }
        if is_done {
            match step.operation {
                Operation::Create => self.done.add += 1,
                Operation::Update => self.done.change += 1,
                Operation::Destroy => self.done.destroy += 1,
                Operation::Import => self.done.import += 1,
            }
        }
    }

    fn hash(&self, address: &str) -> u64 {
        self.planned.hasher().hash_one(address)
    }
}
