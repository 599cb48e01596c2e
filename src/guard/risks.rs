//! What is risky in a saved plan, though Terraform shows it as routine.

use serde::Serialize;

use super::{listed, with_id};
use crate::run::{Notice, Notices};
use crate::terraform::plan::{Change, Plan};
use crate::ui;

#[derive(Debug, Default, Serialize)]
pub struct Risks {
    /// Each with its old ID.
    pub vanished: Vec<String>,
    /// Forced replacements after a version change, each with the attributes behind it.
    pub replaced: Vec<String>,
}

impl Risks {
    pub fn of(plan: &Plan, versions_changed: bool) -> Self {
        let vanished = |change: &Change| Some(with_id(&change.address, change.vanished.as_ref()?.id.as_deref()));
        let forced = plan.changes.iter().filter(|change| versions_changed && change.is_forced_replacement());
        Self {
            vanished: plan.changes.iter().filter_map(vanished).collect(),
            replaced: forced.map(|change| format!("{}{}", change.address, cause(change))).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.vanished.is_empty() && self.replaced.is_empty()
    }

    pub fn report(&self, notices: &mut Notices) {
        if !self.vanished.is_empty() {
            notices.push(Notice::warning(format!(
                "{} vanished during the refresh and will be created again:{}\n\
                 if nobody deleted them, the provider may be wrong: check that they are gone before you apply",
                ui::count(self.vanished.len(), "resource"),
                listed(&self.vanished)
            )));
        }
        if !self.replaced.is_empty() {
            notices.push(Notice::warning(format!(
                "after that version change, this plan replaces {}:{}\n\
                 if you did not change those attributes, the upgrade is the cause: go back to the old version",
                ui::count(self.replaced.len(), "resource"),
                listed(&self.replaced)
            )));
        }
    }
}

fn cause(change: &Change) -> String {
    let attributes: Vec<&str> = change.forced_by.iter().map(String::as_str).collect();
    if attributes.is_empty() { String::new() } else { format!(" (forced by {})", attributes.join(", ")) }
}
