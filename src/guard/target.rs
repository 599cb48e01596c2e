//! Signs that a plan is for the wrong state, from what the ledger knows of other directories and other states.

use std::path::{Path, PathBuf};

use super::review::{Subject, WrongState};
use crate::context::Context;
use crate::ledger::{Journal, Milestone, Run};
use crate::project::StateRef;
use crate::terraform::{Flavor, module};
use crate::{fs, git, terragrunt};

/// No more addresses than this are looked up in other states.
const LOOKUP_LIMIT: usize = 1000;

pub fn wrong_state(ctx: &Context, state: &StateRef, journal: &Journal, subject: Subject) -> Option<WrongState> {
    let project = fs::resolve(ctx.project_dir());
    if subject.starts_from_nothing() {
        held_elsewhere(ctx, state, &project, subject)
    } else {
        // Where CI applies, a plan with nothing to do is the only sign of whose state it is.
        let last = journal.last(&Milestone::Applied).or_else(|| journal.last(&Milestone::Agreed))?;
        let dir = PathBuf::from(last.project);
        is_another_project(&dir, &project, !subject.plan.changes.is_empty())
            .then_some(WrongState::OtherDirectory { dir })
    }
}

/// A directory that was copied with its backend key is another project. A second clone or worktree is the same one,
/// and so is a directory that was moved.
fn is_another_project(other: &Path, own: &Path, has_changes: bool) -> bool {
    if other == own || !holds_a_project(other) {
        return false;
    }
    let in_checkout = |dir: &Path| Some(dir.strip_prefix(git::top_of(dir)?).ok()?.to_owned());
    match (in_checkout(other), in_checkout(own)) {
        (Some(other), Some(own)) => other != own,
        _ => has_changes && other.file_name() != own.file_name(),
    }
}

/// For an empty state: another one that has most of what the plan creates, and that this project has left behind.
/// A second environment has the same addresses too, but the first one's directory still leads to its own state.
fn held_elsewhere(ctx: &Context, state: &StateRef, project: &Path, subject: Subject) -> Option<WrongState> {
    let created: Vec<&str> = subject.additions().take(LOOKUP_LIMIT).map(|change| change.address.as_str()).collect();
    let mut candidates = Vec::new();
    for (holder, held) in ctx.ledger.holders_of(created.iter().copied()) {
        if holder == state.id || 2 * held.len() <= created.len() {
            continue;
        }
        let journal = ctx.ledger.journal(&holder, None);
        let Some(run) = journal.last(&Milestone::Ran).filter(|run| run.workspace == state.workspace) else { continue };
        let dir = PathBuf::from(&run.project);
        let is_left_behind = match local_file(&run) {
            Some(file) => dir == project && state.path().is_none() && file.metadata().is_ok_and(|file| file.len() > 0),
            None => !holds_a_project(&dir) && was_beside(&dir, project),
        };
        if is_left_behind {
            let sign =
                WrongState::HeldElsewhere { label: run.state, held: held.len(), is_dir_gone: dir != project, dir };
            candidates.push(((held.len(), run.seq), sign));
        }
    }
    candidates.into_iter().max_by_key(|(rank, _)| *rank).map(|(_, sign)| sign)
}

fn local_file(run: &Run) -> Option<PathBuf> {
    Some(Path::new(&run.project).join(run.state_file.as_ref()?))
}

/// `git mv` leaves a directory behind if it has untracked files, such as `.terraform`.
fn holds_a_project(dir: &Path) -> bool {
    dir.is_absolute() && (terragrunt::is_unit(dir) || !module::config_files(dir, Flavor::Tofu).is_empty())
}

/// Whether a directory that is gone may have become this one. A deleted clone or worktree has not.
fn was_beside(gone: &Path, project: &Path) -> bool {
    match git::top_of(project) {
        Some(top) => gone.starts_with(top) && git::top_of(gone) == Some(top),
        None => gone.is_absolute() && gone.parent() == project.parent(),
    }
}
