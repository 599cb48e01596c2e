//! Puts findings into words: what the plan does, why that looks like an accident, and what to type.

mod markdown;
mod paste;
mod state;

use std::collections::BTreeSet;

pub use markdown::markdown;
pub use paste::{BLOCK_LIMIT, import_block, import_id, set_in, with_id};
pub use state::LossReport;

use super::checkout::{Behind, Branch, Commit};
use super::review::{Finding, Kind, Loss, LossAction, Stake, is_local_file};
use super::versions::Upgrade;
use crate::context::Context;
use crate::driver::Binary;
use crate::project::StateRef;
use crate::run::{self, LINE_LIMIT, Notice, Unsaved};
use crate::{terragrunt, ui};

/// Of what holds data or is protected, a list shows this many.
const AT_STAKE_LIMIT: usize = 30;
/// More `-replace` options than this are not spelt out.
const OPTION_LIMIT: usize = 3;

#[derive(Clone, Copy)]
pub struct Wording<'a> {
    pub ctx: &'a Context,
    pub binary: &'a Binary,
    pub state: &'a StateRef,
    pub unsaved: &'a Unsaved,
    /// No list is cut short.
    pub is_in_full: bool,
}

impl Wording<'_> {
    pub fn notice(&self, finding: &Finding) -> Notice {
        let losses = &finding.losses[..];
        let mut notice = match &finding.kind {
            Kind::Data { is_targeted, lacking } => {
                self.data(losses, finding.is_destroy && *is_targeted, lacking.as_ref())
            }
            Kind::Protected => self.protected(losses),
            Kind::LostState { loss, resources, last_seen } => self.lost_state(*loss, *resources, last_seen, losses),
            Kind::WrongVarFiles { files } => self.wrong_var_files(files, losses),
            Kind::WrongState { sign } => self.wrong_state(sign, losses),
            Kind::StaleCheckout { behind } => self.stale_checkout(behind, losses),
            Kind::Unsaved { addresses } => {
                self.unsaved.warning(addresses, &self.state.tfshim(self.ctx, "recover --adopt"))
            }
            Kind::Vanished { out_of } => self.vanished(losses, *out_of, finding.is_destroy),
            Kind::Missing { last_seen } => self.missing(losses, last_seen),
            Kind::Upgrade { upgrade } => self.upgrade(upgrade, losses),
            Kind::Renamed { renames, blocks } => self.renamed(renames, blocks, losses),
            Kind::Shifted { moves } => self.shifted(moves, losses),
            Kind::Recap => Notice::note("these changes have scrolled off the screen:")
                .with_evidence(self.list(losses, |loss| loss.line([]))),
        };
        if finding.is_destroy && losses.iter().any(|loss| loss.is_at_stake() && loss.action == LossAction::Destroy) {
            let (workspace, name) = (ui::inline(&self.state.workspace), &self.state.name);
            notice.remedy.insert(0, format!("This is a destroy in workspace {workspace}, of the state {name}."));
        }
        notice
    }

    fn data(&self, losses: &[Loss], is_targeted_destroy: bool, lacking: Option<&Commit>) -> Notice {
        let mut notice = Notice::warning("this plan destroys data:")
            .with_evidence(self.list(losses, |loss| loss.line(loss.reason())));
        if let Some(Commit { id, branch, .. }) = lacking {
            notice = notice.with_remedy(format_args!(
                "Your checkout lacks commit {id} on {}, which edits this project. First run `{}`, and plan again.",
                ui::inline(branch.name()),
                catch_up(branch)
            ));
        }
        let (replaced, destroyed): (Vec<&Loss>, Vec<&Loss>) =
            losses.iter().partition(|it| it.action == LossAction::Replace);
        let options: Vec<String> =
            replaced.iter().map(|loss| format!("-replace={}", ui::quote(&loss.address))).collect();
        // With `run --all`, the option would replace what every other unit has at that address too.
        let place =
            if terragrunt::is_unit(self.ctx.project_dir()) { " for this unit alone, never with --all" } else { "" };
        let notice = match options.len() {
            0 => notice,
            1 => {
                notice.with_remedy(format_args!("The new one starts empty. If you mean it, add{place}: {}", options[0]))
            }
            2..=OPTION_LIMIT => notice.with_remedy(format_args!(
                "The new ones start empty. If you mean it, add{place}: {}",
                options.join(" ")
            )),
            _ => notice
                .with_remedy(format_args!("The new ones start empty. If you mean it, name each with -replace{place}.")),
        };
        match destroyed.len() {
            0 => notice,
            _ if is_targeted_destroy => notice.with_remedy("-target takes along all that depends on what it names."),
            _ => notice.with_remedy("No apply brings the data back. If you still need it, make a backup first."),
        }
    }

    fn protected(&self, losses: &[Loss]) -> Notice {
        let mut notice = Notice::warning(format!("this plan {}:", effect(losses, "protected resource")))
            .with_evidence(self.losses(losses));
        if losses.iter().any(|loss| loss.had_prevent_destroy) {
            notice = notice
                .with_remedy("The last apply here had prevent_destroy in a block that has since been deleted.")
                .with_remedy("If you mean it, put the block back without prevent_destroy, and apply that first.");
        }
        if losses.iter().any(|loss| !loss.had_prevent_destroy) {
            let source = self.ctx.config.source("guard.protect");
            notice = notice.with_remedy(format_args!("guard.protect ({source}) asks that a person decides this."));
        }
        notice
    }

    fn stale_checkout(&self, behind: &Behind, losses: &[Loss]) -> Notice {
        let all_are = |action| losses.iter().all(|loss| loss.action == action);
        let (count, them) = (ui::count(losses.len(), "resource"), if losses.len() == 1 { "it" } else { "them" });
        let (problem, deed) = if all_are(LossAction::Destroy) {
            (format!("this plan destroys {count} that your checkout has never had:"), format!("added {them}"))
        } else if all_are(LossAction::Create) {
            (format!("this plan creates {count} that someone else took out of the state:"), format!("removed {them}"))
        } else {
            ("this plan undoes a change that your checkout lacks:".to_owned(), "made it".to_owned())
        };
        let notice = Notice::warning(problem).with_evidence(self.losses(losses));
        let Some(Commit { id, time, branch }) = &behind.commit else {
            let is = if all_are(LossAction::Create) { "may be" } else { "is" };
            return notice.with_remedy(match behind.has_git {
                true => format!("Your checkout {is} behind the state. Run `git pull`, and plan again."),
                false => "Your checkout is behind the state. Get the latest configuration, and plan again.".to_owned(),
            });
        };
        notice.with_remedy("Your checkout is behind the state.").with_remedy(format_args!(
            "Commit {id} on {} {deed}, {}. Run `{}`, and plan again.",
            ui::inline(branch.name()),
            ui::ago(*time),
            catch_up(branch)
        ))
    }

    fn vanished(&self, losses: &[Loss], out_of: Option<usize>, is_destroy: bool) -> Notice {
        let (count, them) = (losses.len(), if losses.len() == 1 { "it" } else { "them" });
        let which = match out_of {
            Some(size) => format!("{count} of {size} resources no longer exist"),
            None if count == 1 => "1 resource no longer exists".to_owned(),
            None => format!("{count} resources no longer exist"),
        };
        let fate = if is_destroy { "only forgets them".to_owned() } else { format!("creates {them} again, empty") };
        let remedy = match out_of {
            _ if losses.iter().all(|loss| is_local_file(&loss.address)) => {
                format!("If nobody deleted or edited {them}, check the directory before you go on.")
            }
            Some(_) => "The account, region or credentials are probably wrong. Check them before you go on.".to_owned(),
            None => format!("If nobody deleted {them}, check your account and region before you go on."),
        };
        let line = |loss: &Loss| with_stakes(with_id(&loss.address, loss.old_id.as_deref()), loss);
        Notice::warning(format!("{which}, and this plan {fate}:"))
            .with_evidence(self.list(losses, line))
            .with_remedy(remedy)
    }

    fn upgrade(&self, upgrade: &Upgrade, losses: &[Loss]) -> Notice {
        let (condition, lines) = if losses.iter().all(|loss| loss.action == LossAction::Replace) {
            let line = |loss: &Loss| with_stakes(with_cause(&loss.address, &loss.forced_by), loss);
            ("If you did not change those attributes", self.list(losses, line))
        } else {
            ("If you changed nothing else", self.losses(losses))
        };
        Notice::warning(format!("{upgrade}\nThis plan {}:", effect(losses, "resource")))
            .with_evidence(lines)
            .with_remedy(format_args!("{condition}, the new version is the cause. Go back to the old one."))
    }

    /// Each with what happens to it, what is at stake, and why.
    fn losses(&self, losses: &[Loss]) -> Vec<String> {
        self.list(losses, Loss::to_string)
    }

    /// What is at stake comes first, and never makes way for anything lesser.
    fn list(&self, losses: &[Loss], line: impl Fn(&Loss) -> String) -> Vec<String> {
        let at_stake = losses.iter().take_while(|loss| loss.stake >= Stake::Data).count();
        self.cut(losses.iter().map(line), at_stake.clamp(LINE_LIMIT, AT_STAKE_LIMIT))
    }

    fn cut(&self, items: impl IntoIterator<Item = String>, limit: usize) -> Vec<String> {
        run::at_most(if self.is_in_full { usize::MAX } else { limit }, items, || {
            Some(self.state.tfshim(self.ctx, "guard show"))
        })
    }
}

/// Such as "destroys or replaces 2 resources".
fn effect(losses: &[Loss], noun: &str) -> String {
    let verbs =
        [(LossAction::Destroy, "destroys"), (LossAction::Replace, "replaces"), (LossAction::Create, "re-creates")];
    let verbs = verbs.into_iter().filter(|(action, _)| losses.iter().any(|loss| loss.action == *action));
    format!("{} {}", verbs.map(|(_, verb)| verb).collect::<Vec<_>>().join(" or "), ui::count(losses.len(), noun))
}

pub fn with_cause(address: &str, forced_by: &BTreeSet<String>) -> String {
    let attributes: Vec<&str> = forced_by.iter().map(String::as_str).collect();
    if attributes.is_empty() { address.to_owned() } else { format!("{address} (forced by {})", attributes.join(", ")) }
}

fn with_stakes(line: String, loss: &Loss) -> String {
    if loss.is_at_stake() { format!("{line}  ({})", loss.stakes().join(", ")) } else { line }
}

/// The command that brings a branch's commits into the checkout.
fn catch_up(branch: &Branch) -> String {
    // Anyone who can push can name a branch like an option.
    let word = |name: &str| {
        ui::quote(if name.starts_with(['-', '+']) { format!("refs/heads/{name}") } else { name.to_owned() })
    };
    match branch {
        Branch::Upstream(_) => "git pull".to_owned(),
        Branch::Remote(name) => match name.split_once('/') {
            Some((remote, name)) => format!("git pull {} {}", ui::quote(remote), word(name)),
            None => "git pull".to_owned(),
        },
        Branch::Local(name) => format!("git merge {}", word(name)),
    }
}
