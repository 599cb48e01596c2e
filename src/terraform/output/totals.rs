//! Terraform's own counts of a plan and of an apply.

use crate::terraform::plan::{Action, Change};

/// A replacement counts as one added and one destroyed. What Terraform does not print is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub import: usize,
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
    pub forget: usize,
}

impl Totals {
    pub(super) fn count(&mut self, change: &Change) {
        let is_replaced = change.action == Action::Replace;
        self.add += usize::from(change.action == Action::Create || is_replaced);
        self.change += usize::from(change.action == Action::Update);
        self.destroy += usize::from(change.action == Action::Delete || (is_replaced && !change.keeps_old));
    }

    /// Compares the counts that every version prints.
    pub(super) fn matches(self, other: Self) -> bool {
        (self.add, self.change, self.destroy) == (other.add, other.change, other.destroy)
    }

    pub(super) fn has_steps(self) -> bool {
        !self.matches(Self::default())
    }

    /// `Plan: 1 to import, 2 to add, 0 to change, 3 to destroy.`
    pub(super) fn of_plan(line: &str) -> Option<Self> {
        let text = line.strip_prefix("Plan: ")?;
        Some(Self {
            import: count_before(text, " to import").unwrap_or(0),
            add: count_before(text, " to add")?,
            change: count_before(text, " to change")?,
            destroy: count_before(text, " to destroy")?,
            forget: count_before(text, " to forget").unwrap_or(0),
        })
    }

    /// `Apply complete! Resources: 2 added, 0 changed, 3 destroyed.` or `Destroy complete! Resources: 3 destroyed.`
    pub(super) fn of_apply(line: &str) -> Option<Self> {
        let text = line.strip_prefix("Apply").or_else(|| line.strip_prefix("Destroy"))?;
        let text = text.strip_prefix(" complete! Resources: ")?;
        Some(Self {
            import: count_before(text, " imported").unwrap_or(0),
            add: count_before(text, " added").unwrap_or(0),
            change: count_before(text, " changed").unwrap_or(0),
            destroy: count_before(text, " destroyed")?,
            forget: count_before(text, " forgotten").unwrap_or(0),
        })
    }
}

fn count_before(text: &str, word: &str) -> Option<usize> {
    text.split_once(word)?.0.rsplit(' ').next()?.parse().ok()
}
