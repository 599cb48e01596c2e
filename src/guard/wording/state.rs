//! The words for a state that is lost, or is not the one that was meant.

use super::{Wording, effect, set_in};
use crate::backup::History;
use crate::context::Context;
use crate::guard::review::{LeftBehind, Loss, WrongState};
use crate::guard::var_files::Mismatch;
use crate::ledger::{Sighting, SnapshotId, StateLoss};
use crate::project::{StateRef, advice, datadir};
use crate::run::Notice;
use crate::ui;

/// A lost state, and how to get it back.
pub struct LossReport {
    pub problem: String,
    pub restore: Option<String>,
}

impl LossReport {
    pub fn new(ctx: &Context, state: &StateRef, loss: StateLoss, resources: usize, last_seen: &Sighting) -> Self {
        let (what, force) = match loss {
            StateLoss::Gone => ("is gone", ""),
            StateLoss::Empty => ("is empty", ""),
            StateLoss::Emptied => ("was emptied elsewhere", ""),
            StateLoss::GoneOrEmpty => ("is gone or empty", ""),
            StateLoss::OtherLineage => ("has been replaced by one of another lineage", " --force"),
        };
        let (resources, when) = (ui::count(resources, "resource"), ui::ago(last_seen.time));
        let snapshot = kept_snapshot(ctx, state, last_seen);
        Self {
            problem: format!("the state {} {what}, but this machine saw {resources} in it {when}", state.name),
            restore: snapshot.map(|id| state.tfshim(ctx, &format!("backup restore {id}{force}"))),
        }
    }
}

impl Wording<'_> {
    pub(super) fn lost_state(
        &self,
        loss: StateLoss,
        resources: usize,
        last_seen: &Sighting,
        losses: &[Loss],
    ) -> Notice {
        let LossReport { problem, restore } = LossReport::new(self.ctx, self.state, loss, resources, last_seen);
        let mut notice = match loss {
            StateLoss::Emptied => {
                return Notice::note(problem).with_remedy("A destroy leaves it so. This plan creates them again.");
            }
            StateLoss::GoneOrEmpty => {
                let apply = advice::terraform(self.ctx, self.binary.flavor, "apply");
                return Notice::note(problem)
                    .with_remedy("Either someone ran destroy, or the state is lost. This plan creates them again.")
                    .with_remedy(format_args!("A plan cannot tell which. `{apply}` tells, above its question."));
            }
            StateLoss::OtherLineage => self
                .warning(problem, losses)
                .with_remedy("This plan is for that other state. Check the backend and the workspace."),
            StateLoss::Gone | StateLoss::Empty => Notice::warning(problem)
                .with_remedy("This plan creates them again. Unless someone ran destroy, they still exist."),
        };
        let Some(restore) = restore else {
            return notice.with_remedy("There is no snapshot of it here. Look for an older version in your backend.");
        };
        // A plan sees what teammates have added, and takes no snapshot.
        let history = History::of(&self.ctx.paths, &self.state.id);
        let kept = last_seen.snapshot.as_ref().and_then(|id| history.describe(id, &self.ctx.config).resources);
        if let Some(kept) = kept.filter(|kept| *kept < resources) {
            notice = notice.with_remedy(format_args!(
                "The last snapshot here has only {kept}. Your backend may keep a later version."
            ));
        }
        notice.with_remedy(format_args!("To put the old state back, run: {restore}"))
    }

    pub fn wrong_var_files(&self, files: &Mismatch, losses: &[Loss]) -> Notice {
        let place = match self.state.workspace.as_str() {
            datadir::DEFAULT_WORKSPACE => self.state.name.clone(),
            workspace => format!("workspace {}", ui::inline(workspace)),
        };
        let given = ui::inline(&files.given);
        let problem = match files.expected.as_deref().map(ui::inline) {
            Some(expected) if files.is_forgotten() && files.is_from_history => {
                format!("this run lacks {expected}, which {place} was last applied with")
            }
            Some(expected) if files.is_forgotten() => {
                format!("this run lacks {expected}, which seems to go with {place}")
            }
            Some(expected) if files.is_from_history => {
                format!("this run uses {given}, but {place} was last applied with {expected}")
            }
            Some(expected) => format!("this run uses {given} on {place}, although {expected} exists"),
            None => format!("this run uses {given} on {place}"),
        };
        let mut notice = self.warning(problem, losses);
        if let Some(owner) = &files.owner {
            notice = notice.with_remedy(format_args!("{given} was last applied to {}.", ui::inline(owner)));
        }
        notice.with_remedy(match files.expected.as_deref().map(ui::quote) {
            Some(expected) if files.is_forgotten() => {
                format!("Unless its values now come another way, add: -var-file={expected}")
            }
            Some(expected) => format!("Check the workspace and the backend, or use -var-file={expected}"),
            None => "Check the workspace, the backend and -var-file.".to_owned(),
        })
    }

    pub(super) fn wrong_state(&self, sign: &WrongState, losses: &[Loss]) -> Notice {
        match sign {
            WrongState::OtherDirectory { dir, is_last } => {
                // By its address, which is what the two directories share.
                let when = if *is_last { "last" } else { "also" };
                let problem = format!("the state {} was {when} applied from {}", self.state.label, ui::path(dir));
                let mut notice = self.warning(problem, losses);
                if !is_last {
                    notice = notice
                        .with_remedy("If the project has moved here, delete the configuration that is left there.");
                }
                notice
                    .with_remedy("If this directory is a copy of that one, give it a backend key of its own, and run:")
                    .with_remedy(format_args!(
                        "  {}",
                        advice::terraform(self.ctx, self.binary.flavor, "init -reconfigure")
                    ))
            }
            WrongState::HeldElsewhere { held, place } => self.held_elsewhere(*held, place),
            WrongState::MostOfItGoes { destroyed, out_of } => {
                let share = if destroyed == out_of { "all".to_owned() } else { format!("{destroyed} of the") };
                Notice::warning(format!("this plan destroys {share} {out_of} resources in the state:"))
                    .with_evidence(self.losses(losses))
                    .with_remedy("Check the directory, the workspace, the variables and each module's source.")
            }
        }
    }

    fn held_elsewhere(&self, held: usize, place: &LeftBehind) -> Notice {
        let notice = Notice::warning(format!(
            "this plan creates {} that another state already holds:",
            ui::count(held, "resource")
        ));
        let command = |arguments: &str| advice::terraform(self.ctx, self.binary.flavor, arguments);
        match place {
            LeftBehind::Directory { dir, label } => notice
                .with_evidence([label])
                .with_remedy(format_args!("That state belongs to {}, which is gone.", ui::path(dir)))
                .with_remedy("If this directory is that one under a new name, set its backend key back, and run:")
                .with_remedy(set_in(&command("init -reconfigure"))),
            LeftBehind::LocalFile(file) => notice.with_evidence([ui::path(file)]).with_remedy(format_args!(
                "It was not copied to the backend. To do that now, run: {}",
                command(&format!("state push {}", ui::quote(file)))
            )),
        }
    }

    /// A problem with the whole plan, and then what the plan loses by it.
    fn warning(&self, problem: String, losses: &[Loss]) -> Notice {
        if losses.is_empty() {
            return Notice::warning(problem);
        }
        Notice::warning(format!("{problem}\nThis plan {}:", effect(losses, "resource")))
            .with_evidence(self.losses(losses))
    }
}

pub(super) fn kept_snapshot<'a>(ctx: &Context, state: &StateRef, sighting: &'a Sighting) -> Option<&'a SnapshotId> {
    sighting.snapshot.as_ref().filter(|id| History::of(&ctx.paths, &state.id).ids().contains(id))
}
