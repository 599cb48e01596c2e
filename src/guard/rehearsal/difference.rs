//! What one plan has that another lacks.

use serde::Serialize;

use super::Trial;
use crate::terraform::plan::{Action, Change};

/// What the candidate does that today's versions do not.
#[derive(Debug, Default, Serialize)]
pub struct Difference {
    pub changes: Vec<NewChange>,
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct NewChange {
    pub address: String,
    pub action: Action,
    /// The attributes that force a replacement, or that an update changes.
    pub attributes: Vec<String>,
    pub vanished: bool,
}

impl Difference {
    pub fn between(today: &Trial, candidate: &Trial) -> Self {
        let mut errors = candidate.errors.clone();
        errors.retain(|error| !today.errors.contains(error));
        errors.dedup();
        let attributes = |change: &Change| change.forced_by.union(&change.updated).cloned().collect::<Vec<_>>();
        let new_part = |change: &Change| {
            let known = today.plan.as_ref()?.change(&change.address).filter(|known| known.action == change.action);
            let mut attributes = attributes(change);
            if let Some(known) = known {
                // Before 0.15.4 a plan does not say what forces a replacement.
                let says_nothing = known.forced_by.is_empty() && known.updated.is_empty();
                attributes
                    .retain(|name| !says_nothing && !known.forced_by.contains(name) && !known.updated.contains(name));
            }
            (known.is_none() || !attributes.is_empty()).then(|| NewChange {
                address: change.address.clone(),
                action: change.action,
                attributes,
                vanished: change.vanished.is_some(),
            })
        };
        Self { changes: candidate.plan.iter().flat_map(|plan| &plan.changes).filter_map(new_part).collect(), errors }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.errors.is_empty()
    }
}
