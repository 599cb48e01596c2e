//! Teammates are normal: what changed elsewhere is held against this checkout's git history. If the checkout has
//! the matching change there is nothing to say, and if it lacks it, the checkout is behind.

mod judge;
mod log;
mod memory;
mod questions;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
pub use memory::Memory;
use serde::{Deserialize, Serialize};

use self::judge::{History, Origin, Suspect};
use self::log::{Log, Scope, Wanted};
use self::questions::{Answers, Questions};
use super::configuration::{Configuration, module_key};
use super::review::levels::{Level, innermost_keyed, levels};
use super::review::{Evidence, LossAction};
use crate::context::Context;
use crate::env::Env;
use crate::git::Git;
use crate::ledger::{Inventory, Journal};
use crate::project::StateRef;
use crate::terraform::plan::Change;
use crate::{fs, ui};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Explanation {
    /// The checkout's history or its working tree has the change that leads to this.
    OwnChange,
    /// Its block is gone, and the history is too short to show who deleted it, as in a shallow clone.
    BeyondHistory,
    Behind(Behind),
    /// The checkout lacks a commit that edits the project, and nothing shows whether that matters here.
    MayBeBehind(Commit),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Behind {
    /// The commit that the checkout lacks, if it has been fetched.
    pub commit: Option<Commit>,
    pub has_git: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    pub time: Timestamp,
    pub branch: Branch,
}

/// By its short name, such as `origin/main`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Branch {
    /// The one that a plain `git pull` merges.
    Upstream(String),
    Remote(String),
    Local(String),
}

impl Branch {
    pub fn name(&self) -> &str {
        let (Self::Upstream(name) | Self::Remote(name) | Self::Local(name)) = self;
        name
    }
}

pub struct Inquiry<'a> {
    pub ctx: &'a Context,
    pub state: &'a StateRef,
    pub journal: &'a Journal,
    pub inventory: &'a Inventory,
    pub memory: &'a Memory,
    pub configuration: &'a Configuration,
    /// By their names in the project.
    pub var_files: &'a [String],
}

impl Inquiry<'_> {
    /// `held` is what the state holds. `evidence` must have the blocks that are undeclared.
    pub fn explain(
        &self,
        losses: &[(&Change, LossAction)],
        held: &[&str],
        evidence: &Evidence,
    ) -> BTreeMap<String, Explanation> {
        let project = fs::resolve(self.ctx.project_dir());
        let (origin, is_shared) = (self.origins(&project), is_shared(self.ctx, self.state));
        let explained = |explain: &dyn Fn(&Change, LossAction) -> Option<Explanation>| {
            let all =
                losses.iter().filter_map(|(change, action)| Some((change.address.clone(), explain(change, *action)?)));
            all.filter(|(_, explanation)| {
                is_shared || !matches!(explanation, Explanation::Behind(_) | Explanation::MayBeBehind(_))
            })
            .collect()
        };
        let without_git = || explained(&|change, action| judge::explain_without_git(action, origin(&change.address)));

        let Some(git) = Git::containing(&self.ctx.env, &project) else { return without_git() };
        let relative = |dir: &Path| Some(fs::resolve(dir).strip_prefix(git.top()).ok()?.to_owned());
        let (unit, is_copy) = (relative(&project).unwrap_or_default(), self.ctx.unit().is_some());
        let own_dirs: BTreeMap<&str, PathBuf> =
            self.configuration.dirs().filter_map(|(key, dir)| Some((key, relative(dir)?))).collect();
        let modules = (!is_copy).then(|| Vec::from_iter(BTreeSet::from_iter(own_dirs.values().cloned())));
        let questions = Questions {
            git: &git,
            project: &unit,
            modules,
            baseline: self.memory.commit.as_deref(),
            was_dirty: self.memory.was_dirty,
        };
        let Some(answers) = questions.ask() else {
            ui::debug(|| "git gave no answer, so the plan is not held against the checkout's history".to_owned());
            return BTreeMap::new();
        };
        let dirs = self.tracked_dirs(own_dirs, &answers, &unit);
        // As where a project lies somewhere in a home directory that is a repository.
        if dirs.is_empty() && !is_copy && !answers.branches.has_remote {
            return without_git();
        }

        let var_dirs = self.var_files.iter().filter_map(|file| relative(project.join(file).parent()?));
        // Terragrunt reads the files of the directories above a unit.
        let above = unit.ancestors().filter(|_| is_copy).map(Path::to_owned);
        let scope =
            Scope { others: dirs.values().cloned().chain(var_dirs).chain(above).collect(), project: unit.clone() };
        let staying = staying_keys(losses, held);
        let mut wanted = Wanted::default();
        for level in losses.iter().flat_map(|(change, _)| levels(&change.address)) {
            wanted.add(&level);
        }
        let history = History::new(&answers, |patches| Log::parse(patches, &wanted, &scope));
        let has_left = losses.iter().filter(|(_, action)| *action == LossAction::Create);
        let has_left: BTreeSet<&str> = has_left.map(|(change, _)| change.address.as_str()).collect();
        let is_held = |address: &str| self.inventory.resources.contains_key(address) && !has_left.contains(address);
        explained(&|change, action| {
            let levels = levels(&change.address);
            let dir = |depth: usize| dirs.get(module_key(&levels[..depth]).as_str()).map(PathBuf::as_path);
            let next = |level: &Level| {
                Some(format!(
                    "{}[{}]{}",
                    level.call,
                    level.index().filter(|index| *index > 0)?.checked_add(1)?,
                    &change.address[level.instance.len()..]
                ))
            };
            let dirs: Vec<Option<&Path>> = (0..levels.len()).map(dir).collect();
            let is_tracked_deletion = action == LossAction::Destroy && !dirs.contains(&None);
            let suspect = Suspect {
                is_end_of_a_list: levels.iter().filter_map(next).any(|next| !is_held(&next)),
                action,
                staying_key: innermost_keyed(&levels).and_then(|level| staying.get(level.call).copied()),
                project: &unit,
                dirs,
                unlisted: is_tracked_deletion.then(|| self.configuration.unlisted(&change.address)).flatten(),
                undeclared: evidence.undeclared.get(&change.address).copied(),
                forced_by: &change.forced_by,
                origin: if action == LossAction::Destroy { origin(&change.address) } else { Origin::Unknown },
                last_seen: self.inventory.expects(&change.address).map(|sighting| sighting.time),
                levels,
            };
            // No variable can have changed a `count` or a `for_each` that is written out.
            history.explain(&suspect).or_else(|| suspect.unlisted.map(|_| Explanation::OwnChange))
        })
    }

    fn origins(&self, project: &Path) -> impl Fn(&str) -> Origin {
        // What a killed apply created looks as if it came from elsewhere.
        let is_in_doubt = self.journal.dead_runs().iter().any(|dead| dead.run.writes_state);
        let project = project.to_string_lossy().into_owned();
        move |address| match self.memory.origin(address, self.inventory, &self.ctx.ledger, self.journal, &project) {
            Origin::Elsewhere if is_in_doubt => Origin::Here,
            origin => origin,
        }
    }

    /// By module key, the directories in which git can show what blocks there were.
    fn tracked_dirs<'a>(
        &'a self,
        own: BTreeMap<&'a str, PathBuf>,
        answers: &Answers,
        unit: &Path,
    ) -> BTreeMap<&'a str, PathBuf> {
        let readable = self.configuration.dirs().map(|(key, _)| key).filter(|key| !self.configuration.has_json(key));
        let tracked = |key: &'a str| match self.ctx.unit() {
            Some(_) => {
                Some((key, judge::original_of(&self.configuration.blocks(key), &answers.committed, unit)?.to_owned()))
            }
            None => Some((key, own.get(key).filter(|dir| answers.committed.contains_key(*dir))?.clone())),
        };
        readable.filter_map(tracked).collect()
    }
}

/// For each block with `for_each`, one of its keys in the state that the plan does not touch.
fn staying_keys<'a>(losses: &[(&Change, LossAction)], held: &[&'a str]) -> BTreeMap<&'a str, &'a str> {
    let lost = losses.iter().flat_map(|(change, _)| levels(&change.address)).filter(|level| level.word().is_some());
    let lost: BTreeSet<&str> = lost.map(|level| level.instance).collect();
    let others = held.iter().filter(|_| !lost.is_empty()).flat_map(|address| levels(address));
    others.filter(|level| !lost.contains(level.instance)).filter_map(|it| Some((it.call, it.word()?))).collect()
}

/// Nobody else writes a state file that lies in the project, or else it comes with their configuration.
pub fn is_shared(ctx: &Context, state: &StateRef) -> bool {
    state.path().is_none_or(|file| !fs::resolve(file).starts_with(fs::resolve(ctx.project_dir())))
}

/// Whether two repositories are known to have no recent commit in common, as two clones of one would.
pub fn are_unrelated(env: &Env, one: &Path, other: &Path) -> bool {
    let Some((one, other)) = Git::containing(env, one).zip(Git::containing(env, other)) else { return false };
    questions::lacks_all_of(&one, &other) == Some(true) && questions::lacks_all_of(&other, &one) == Some(true)
}
