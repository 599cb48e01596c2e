//! Gathers what a review needs to know: of the state before the run, and then of the changes in its plan.

use std::cell::LazyCell;
use std::path::Path;

use super::checkout::{self, Explanation, Inquiry, Memory};
use super::configuration::Configuration;
use super::review::{self, Evidence, Knowledge, LossAction, Review, Rules, Subject, is_local_file, vanishes_by_design};
use super::var_files::VarFiles;
use super::versions::Versions;
use super::wording::Wording;
use super::{inventory, target};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::{Journal, Milestone, Run};
use crate::project::StateRef;
use crate::terraform::plan::{self, Action, Change};
use crate::terraform::state::{Content, Summary};
use crate::{fs, git};

pub struct Reviewer<'a> {
    ctx: &'a Context,
    binary: &'a Binary,
    state: &'a StateRef,
    journal: Journal,
    var_files: Vec<String>,
    pub known: Knowledge,
    pub memory: Memory,
}

impl<'a> Reviewer<'a> {
    /// `content` is the state as it is now, if that has been read. `var_files` is `None` for a plan that was made
    /// elsewhere. Nothing is started.
    pub fn gather(
        ctx: &'a Context,
        binary: &'a Binary,
        state: &'a StateRef,
        content: Option<&Content>,
        versions: &Versions,
        var_files: Option<Vec<String>>,
    ) -> Self {
        let (journal, inventory) = (state.journal(ctx), inventory::load(ctx, state));
        let last_apply = journal.last(&Milestone::Applied);
        let summary = content.and_then(Content::summary);
        let has_resources = summary.map_or(inventory.expects_any(), |summary| !summary.instances.is_empty());
        let given = var_files.as_deref().map(VarFiles::named);
        let known = Knowledge {
            rules: rules(ctx, state, last_apply.as_ref()),
            wrong_var_files: given.as_ref().and_then(|given| given.mismatch(ctx, state, has_resources)),
            forgotten_var_file: given.and_then(|given| given.forgotten(ctx, state, last_apply)),
            upgrade: versions.upgrade(&journal, state.path().and(summary)),
            unsaved: crate::recorder::unsaved(ctx, state),
            inventory,
        };
        let memory = journal.checkout(&fs::resolve(ctx.project_dir()).to_string_lossy()).unwrap_or_default();
        Self { ctx, binary, state, journal, var_files: var_files.unwrap_or_default(), known, memory }
    }

    pub fn review(&self, subject: Subject) -> Review {
        // With the guard off, the review only keeps the books, and is not worth a question to git.
        let evidence =
            if self.ctx.config.guard.mode == GuardMode::Off { Evidence::default() } else { self.evidence(subject) };
        review::review(subject, &self.known, &evidence)
    }

    /// A saved plan is judged by the state inside it where the real one has not been read.
    pub fn review_saved(&self, path: &Path, subject: Subject) -> Review {
        let inside = || plan::prior_state(fs_err::File::open(path).ok()?).ok().map(Content::Whole);
        let needs_it = self.known.inventory.expects_any() || subject.refreshed.is_none();
        let inside = if subject.state.is_none() && needs_it { inside() } else { None };
        self.review(Subject { state: subject.state.or(inside.as_ref()), ..subject })
    }

    /// Of the resources that have left `before` unasked, those that are worth a word, with what holds data first.
    pub fn worth_naming(&self, mut addresses: Vec<String>, before: &Summary) -> Vec<String> {
        let rules = &self.known.rules;
        let id = |address: &str| before.instances.get(address)?.id.as_deref();
        addresses.retain(|it| !rules.ignores(it) && !vanishes_by_design(it) && !self.is_file_of_another(it, id(it)));
        let has_data_attribute = |address: &str| before.instances.get(address).is_some_and(|it| it.has_data_attribute);
        addresses.sort_by_cached_key(|it| rules.data_rank(it, has_data_attribute(it)).unwrap_or(usize::MAX));
        addresses
    }

    pub fn wording(&self) -> Wording<'_> {
        let Self { ctx, binary, state, .. } = *self;
        Wording { ctx, binary, state, unsaved: &self.known.unsaved, is_in_full: false }
    }

    fn evidence(&self, subject: Subject) -> Evidence {
        let Self { ctx, state, journal, known, memory, .. } = self;
        let mut evidence =
            Evidence { wrong_state: target::wrong_state(ctx, state, journal, subject), ..Evidence::default() };
        let vanished = subject.with_action(Action::Create).filter(|change| subject.had(change));
        let vanished = vanished.map(|change| (&change.address, subject.old_id(change)));
        for (address, id) in vanished.chain(subject.unfound().map(|(address, id)| (address, id.clone()))) {
            evidence.files_of_others.extend(self.is_file_of_another(address, id.as_deref()).then(|| address.clone()));
        }
        let configuration = LazyCell::new(|| Configuration::load(ctx, self.binary.flavor));
        for Change { address, .. } in subject.with_action(Action::Delete) {
            if !subject.plan.is_destroy || known.rules.had_prevent_destroy(address) {
                evidence.undeclared.extend(configuration.undeclared(address).map(|level| (address.clone(), level)));
            }
        }
        if subject.plan.is_destroy || subject.state_loss(known).is_some() {
            return evidence;
        }
        if subject.plan.changes.iter().any(|change| !change.rewrites.is_empty()) {
            let deleted = subject.with_action(Action::Delete).map(|change| change.address.clone());
            evidence.interchangeable = deleted.filter(|address| configuration.is_interchangeable(address)).collect();
        }

        let has_left = subject.additions().filter(|change| subject.has_left(change, &known.inventory));
        let (awaited, has_left): (Vec<&Change>, Vec<&Change>) =
            has_left.partition(|it| memory.awaited.contains(&it.address));
        let is_forced = |change: &&Change| {
            let is_routine =
                change.creates_first && !known.rules.is_at_stake(&change.address, change.has_data_attribute);
            change.is_forced_replacement() && !is_routine
        };
        let mut losses: Vec<(&Change, LossAction)> = has_left.into_iter().map(|it| (it, LossAction::Create)).collect();
        losses.extend(subject.with_action(Action::Delete).map(|change| (change, LossAction::Destroy)));
        losses.extend(subject.plan.changes.iter().filter(is_forced).map(|change| (change, LossAction::Replace)));
        losses.retain(|(change, _)| !known.rules.ignores(&change.address));
        if !losses.is_empty() {
            let (inventory, configuration, var_files) = (&known.inventory, &*configuration, &self.var_files);
            let inquiry = Inquiry { ctx, state, journal, inventory, memory, configuration, var_files };
            evidence.explanations = inquiry.explain(&losses, &subject.held(inventory), &evidence);
        }
        // An earlier plan here has found these explained, and the commit that explained them is no longer new.
        evidence.explanations.extend(awaited.iter().map(|change| (change.address.clone(), Explanation::OwnChange)));
        evidence
    }

    /// A local file that this checkout did not write, and so cannot have lost. A project with a state file of its own
    /// that no clone has copied is the only one that can have written it.
    fn is_file_of_another(&self, address: &str, id: Option<&str>) -> bool {
        is_local_file(address)
            && !self.memory.has_written(address, id)
            && (checkout::is_shared(self.ctx, self.state) || git::top_of(self.ctx.project_dir()).is_some())
    }
}

pub fn rules(ctx: &Context, state: &StateRef, last_apply: Option<&Run>) -> Rules {
    let prevent_destroy = last_apply.map(|run| run.prevent_destroy.clone()).unwrap_or_default();
    Rules::new(&ctx.config.guard, &state.workspace, prevent_destroy)
}

/// `None` unless the plan was made here, with variable files or with a warning that it lacks one.
pub fn var_files_of_saved_plan(journal: &Journal, sha256: Option<String>) -> Option<Vec<String>> {
    Some(journal.last(&Milestone::SavedPlan(sha256?))?.given_var_files)
}
