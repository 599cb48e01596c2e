//! Signs that a plan is for the wrong state, from what the ledger knows of other directories and other states.

use std::path::{Path, PathBuf};

use super::checkout;
use super::review::{LeftBehind, Subject, WrongState};
use crate::context::Context;
use crate::ledger::{Journal, Milestone, Run};
use crate::project::StateRef;
use crate::terraform::plan::{Action, Plan};
use crate::terraform::{Flavor, module, state};
use crate::{fs, git, terragrunt};

/// No more addresses than this are looked up in other states.
const LOOKUP_LIMIT: usize = 1000;

pub fn wrong_state(ctx: &Context, state: &StateRef, journal: &Journal, subject: Subject) -> Option<WrongState> {
    let project = fs::resolve(ctx.project_dir());
    if subject.starts_from_nothing() {
        held_elsewhere(ctx, state, &project, subject).filter(|_| journal.last(&Milestone::Applied).is_none())
    } else {
        // Where CI applies, a plan with nothing to do is the only sign of whose state it is.
        let last = journal.last(&Milestone::Applied).or_else(|| journal.last(&Milestone::Agreed))?;
        // A copy does not become the owner by going on after the warning.
        let is_displaced = |owner: &Run| Path::new(&last.project) == project && owner.project != last.project;
        let owner = journal.last(&Milestone::Owned).filter(|owner| is_displaced(owner) && !has_moved_on(ctx, owner));
        let (is_last, dir) = (owner.is_none(), PathBuf::from(owner.unwrap_or(last).project));
        is_another_project(ctx, &dir, &project, subject.plan).then_some(WrongState::OtherDirectory { dir, is_last })
    }
}

/// Whether this run's directory has since been used with another state in its place.
fn has_moved_on(ctx: &Context, run: &Run) -> bool {
    let later = ctx.ledger.milestones_of_project(&run.project, &Milestone::Ran);
    later.iter().any(|it| it.seq > run.seq && it.workspace == run.workspace && it.state_id != run.state_id)
}

/// A directory that was copied with its backend key is another project. A second clone or worktree is the same one,
/// and so is a directory that was moved.
fn is_another_project(ctx: &Context, other: &Path, own: &Path, plan: &Plan) -> bool {
    if other == own || !holds_a_project(other) {
        return false;
    }
    let Some((other_top, own_top)) = git::top_of(other).zip(git::top_of(own)) else {
        return !plan.changes.is_empty() && other.file_name() != own.file_name();
    };
    // One checkout that has both shows that they are two. Otherwise it may only be from before a move.
    let has_both = |top: &Path, dir: &Path, twin: &Path, twin_top: &Path| {
        twin.strip_prefix(twin_top).map(|path| top.join(path)).is_ok_and(|twin| twin != dir && holds_a_project(&twin))
    };
    let loses_something = plan.changes.iter().any(|change| matches!(change.action, Action::Delete | Action::Replace));
    has_both(own_top, own, other, other_top)
        || has_both(other_top, other, own, own_top)
        || (loses_something && checkout::are_unrelated(&ctx.env, own, other))
}

/// For a new state: another one that has most of what the plan creates, and that this project has left behind.
/// A second environment has the same addresses too, but the first one's directory still leads to its own state.
fn held_elsewhere(ctx: &Context, state: &StateRef, project: &Path, subject: Subject) -> Option<WrongState> {
    let created: Vec<&str> = subject.additions().take(LOOKUP_LIMIT).map(|change| change.address.as_str()).collect();
    let mut candidates = Vec::new();
    for (holder, held) in ctx.ledger.holders_of(created.iter().copied()) {
        if holder == state.id || 2 * held.len() <= created.len() {
            continue;
        }
        let journal = ctx.ledger.journal(&holder, None);
        let last = journal.last(&Milestone::Applied).or_else(|| journal.last(&Milestone::Ran));
        let Some(run) = last.filter(|run| run.workspace == state.workspace) else { continue };
        if let Some(place) = left_behind(ctx, project, &run) {
            candidates.push(((held.len(), run.seq), WrongState::HeldElsewhere { held: held.len(), place }));
        }
    }
    candidates.into_iter().max_by_key(|(rank, _)| *rank).map(|(_, sign)| sign)
}

/// `run` is the last that applied or planned the other state.
fn left_behind(ctx: &Context, project: &Path, run: &Run) -> Option<LeftBehind> {
    let (dir, label) = (PathBuf::from(&run.project), run.state.clone());
    let has_content = |file: &PathBuf| file.metadata().is_ok_and(|file| file.len() > 0);
    if dir != project {
        let exists = run.state_file.is_none() || has_content(&PathBuf::from(&label));
        return (exists && !holds_a_project(&dir) && was_beside(&dir, project))
            .then_some(LeftBehind::Directory { dir, label });
    }
    // Terraform chose that name itself, for want of a backend. `init` empties the file even if the answer is no.
    let name = run
        .state_file
        .as_ref()
        .filter(|name| *name == "terraform.tfstate" || name.starts_with("terraform.tfstate.d/"))?;
    module::backend_block(&ctx.dir, Flavor::Tofu)?;
    let file = ctx.dir.join(name);
    [file.clone(), state::backup_path(&file)].into_iter().find(has_content).map(LeftBehind::LocalFile)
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
