//! The states that are out of use once a run has succeeded.

use crate::project::{Backend, StateRef};
use crate::run::{Ending, Facts};
use crate::terraform::Subcommand;

pub fn abandoned<'a>(facts: &'a Facts, ending: &Ending) -> Vec<&'a StateRef> {
    match facts.call.command {
        Subcommand::WorkspaceDelete => vec![&facts.state],
        Subcommand::Init if !was_copy_declined(facts, ending) => {
            let Ok(backend) = Backend::recorded(facts.ctx) else { return Vec::new() };
            let is_in_use =
                |state: &StateRef| StateRef::new(facts.ctx, backend.as_ref(), &state.workspace).id == state.id;
            facts.states().map(|(state, _)| state).filter(|state| !is_in_use(state)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether `init` changed the backend without copying the state, as some people do to change environments.
/// It compares the selected workspace's new state, which is the run's own, with its old one.
pub fn was_copy_declined(facts: &Facts, ending: &Ending) -> bool {
    let source = facts.others.iter().find(|(state, _)| state.workspace == facts.state.workspace);
    match (source.and_then(|(_, before)| before.summary()), ending.after.summary_or_nothing()) {
        // What these hold is unknown, but a copy changes the destination's serial or lineage.
        (Some(source), Some(destination)) if source.is_encrypted || destination.is_encrypted => {
            ending.before.summary_or_nothing() == Some(destination)
        }
        (Some(source), Some(destination)) => !source.instances.is_empty() && source.instances != destination.instances,
        _ => false,
    }
}
