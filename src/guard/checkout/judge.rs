//! Holds one loss against the checkout's history: is it this checkout's own doing, or is the checkout behind?

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};

use super::log::{Log, Logged, Mark, count_with, parts};
use super::questions::Answers;
use super::{Behind, Branch, Commit, Explanation};
use crate::guard::review::LossAction;
use crate::guard::review::levels::{Level, innermost_keyed};

/// After a fetch this recent, `git pull` is no advice to give.
const JUST_NOW: SignedDuration = SignedDuration::from_mins(10);

/// One change that loses something.
pub struct Suspect<'a> {
    pub action: LossAction,
    pub levels: Vec<Level<'a>>,
    /// For each level, the directory that declares it, if git tracks that.
    pub dirs: Vec<Option<&'a Path>>,
    pub project: &'a Path,
    /// Another key of the innermost block that has keys, which the plan leaves alone.
    pub staying_key: Option<&'a str>,
    /// For a deletion, the outermost level whose block is gone.
    pub undeclared: Option<usize>,
    /// For a deletion, the outermost level whose keys are written out, and lack this one.
    pub unlisted: Option<usize>,
    pub forced_by: &'a BTreeSet<String>,
    pub origin: Origin,
    /// It has an index above 0, and the state has nothing at the next one.
    pub is_end_of_a_list: bool,
    /// When this machine last saw it in the state.
    pub last_seen: Option<Timestamp>,
}

/// What the ledger knows of how a resource came into the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A plan in this checkout has had it in its configuration.
    Here,
    /// It has come since the last plan in this checkout, and not from here.
    Elsewhere,
    Unknown,
}

pub struct History<'a> {
    answers: &'a Answers,
    own: Log,
    incoming: Log,
}

impl<'a> History<'a> {
    pub fn new(answers: &'a Answers, parse: impl Fn(&str) -> Log) -> Self {
        Self { answers, own: parse(&answers.own), incoming: parse(&answers.incoming) }
    }

    pub fn explain(&self, suspect: &Suspect) -> Option<Explanation> {
        match suspect.action {
            LossAction::Destroy => self.explain_deletion(suspect),
            LossAction::Create => self.explain_creation(suspect),
            LossAction::Replace => match self.incoming_edit(suspect) {
                Some(commit) => Some(self.behind(Some(commit))),
                // The value may come through a variable, a local or a module's input.
                None => self.editing_on_main().map(|commit| Explanation::MayBeBehind(self.describe(commit))),
            },
            LossAction::Forget => None,
        }
    }

    fn explain_deletion(&self, suspect: &Suspect) -> Option<Explanation> {
        let is_from_elsewhere = suspect.origin == Origin::Elsewhere;
        if let Some(level) = suspect.undeclared
            && let Some(dir) = suspect.dirs[level]
        {
            return self.explain_missing_block(suspect.levels[level].block, dir, suspect);
        }
        // The block is there, and the instance is not. Its key is a weaker clue, as a word may stand for anything.
        let has_used = |word: &Mark| !self.own.touching(word, None).is_empty();
        let unused: Vec<Mark> = words(suspect).filter(|word| !has_used(word)).collect();
        let adding = || {
            let commits = words(suspect).filter(|word| is_from_elsewhere || unused.contains(word));
            commits.filter_map(|word| self.incoming_change(&word, None, 1)).max_by_key(|commit| commit.time)
        };
        match suspect.origin {
            Origin::Here => adding().filter(|_| self.answers.is_complete).map(|commit| self.behind(Some(commit))),
            Origin::Unknown => {
                let commit = adding().or_else(|| self.incoming_edit(suspect)).or_else(|| self.incoming_count(suspect));
                (commit.is_some() || self.has_never_had_key(suspect)).then(|| self.behind(commit))
            }
            Origin::Elsewhere => {
                if let Some(commit) = adding() {
                    return Some(self.behind(Some(commit)));
                }
                let may_have_had_it = match innermost_keyed(&suspect.levels).and_then(|level| level.word()) {
                    _ if self.answers.since_baseline.is_none() => true,
                    Some(key) if suspect.undeclared.is_none() => self.has_had_key_lately(key, suspect.staying_key),
                    // With no word to go by, whatever has been pulled since the last plan may have brought it.
                    _ => self.own.commits.iter().any(|commit| commit.is_in_scope && self.is_new(commit, None)),
                };
                (!may_have_had_it).then(|| self.behind(self.incoming_edit(suspect).or_else(|| self.newest_on_main())))
            }
        }
    }

    /// As it is, or in every piece that tells it from a key that stays.
    fn has_had_key_lately(&self, key: &str, staying_key: Option<&str>) -> bool {
        let has_had = |word: &str| self.has_touched_lately(&Mark::Word(word.to_owned()), None);
        let is_shared = |part: &&str| staying_key.into_iter().flat_map(parts).any(|other| other == *part);
        let telling: Vec<&str> = parts(key).filter(|part| !is_shared(part)).collect();
        has_had(key) || (!telling.is_empty() && telling.into_iter().all(has_had))
    }

    fn has_never_had(&self, word: &str) -> bool {
        self.answers.is_complete && self.own.touching(&Mark::Word(word.to_owned()), None).is_empty()
    }

    /// Whether its block's keys are written out, and no commit of the checkout's has had this one.
    fn has_never_had_key(&self, suspect: &Suspect) -> bool {
        // A file may spell an escape in another way than an address does.
        let key = suspect.unlisted.and_then(|level| suspect.levels[level].word()).filter(|key| !key.contains('\\'));
        self.answers.branches.has_remote && key.is_some_and(|key| self.has_never_had(key))
    }

    /// A commit on a main branch that the checkout lacks, and that changes a number to the count that would keep this
    /// instance. A number that the checkout has ever had says nothing: it may have lowered the count itself.
    fn incoming_count(&self, suspect: &Suspect) -> Option<&Logged> {
        let counts = suspect.levels.iter().filter_map(count_with).filter(|count| self.has_never_had(count));
        let mut commits = counts.filter_map(|count| self.incoming_change(&Mark::Word(count), None, 1));
        commits.find(|commit| commit.removes_a_line && self.is_on_main(commit))
    }

    fn explain_missing_block(&self, block: &str, dir: &Path, suspect: &Suspect) -> Option<Explanation> {
        let (mark, origin) = (Mark::Block(block.to_owned()), suspect.origin);
        if self.answers.committed.get(dir).is_some_and(|blocks| blocks.contains(block)) {
            return Some(Explanation::OwnChange);
        }
        if let Some(commit) = self.incoming_change(&mark, Some(dir), 1) {
            return Some(self.behind(Some(commit)));
        }
        // What has just come into the state is not explained by a deletion of long ago.
        let is_deleted_here = match origin {
            Origin::Elsewhere => self.has_touched_lately(&mark, Some(dir)),
            _ => !self.own.touching(&mark, Some(dir)).is_empty(),
        };
        if is_deleted_here {
            return Some(Explanation::OwnChange);
        }
        let Answers { is_complete, since_baseline, branches, .. } = self.answers;
        let has_never_had_it = match origin {
            // It was applied from here without ever being committed.
            Origin::Here => false,
            Origin::Elsewhere => *is_complete || since_baseline.is_some(),
            Origin::Unknown if !(*is_complete && branches.has_remote) => false,
            // The project may have moved here, but not from a directory that has kept the block.
            Origin::Unknown if dir == suspect.project && !self.own.deletes_a_link => {
                !self.own.was_dropped_anywhere(&mark)
            }
            // A module's source, or a link, may have led to any other directory.
            Origin::Unknown => self.own.touching(&mark, None).is_empty(),
        };
        match has_never_had_it {
            true => Some(self.behind(None)),
            false => (!is_complete).then_some(Explanation::BeyondHistory),
        }
    }

    /// For what has left the state, and would be created again.
    fn explain_creation(&self, suspect: &Suspect) -> Option<Explanation> {
        let blocks = suspect.levels.iter().zip(&suspect.dirs);
        let blocks = blocks.filter_map(|(level, dir)| Some((Mark::Block(level.block.to_owned()), Some((*dir)?))));
        let marks: Vec<(Mark, Option<&Path>)> = blocks.chain(words(suspect).map(|word| (word, None))).collect();
        let removing = marks.iter().find_map(|(mark, dir)| self.incoming_change(mark, *dir, -1));
        if let Some(commit) = removing.or_else(|| self.incoming_edit(suspect)) {
            return Some(self.behind(Some(commit)));
        }

        let is_new = |commit: &Logged| self.is_new(commit, suspect.last_seen);
        let mut touches = marks.iter().flat_map(|(mark, dir)| self.own.touching(mark, *dir));
        if touches.any(|(commit, balance)| balance < 0 && is_new(commit)) {
            return Some(Explanation::OwnChange);
        }
        // Nothing in the text stands for an index, nor for what lies in a downloaded module.
        let has_no_mark = suspect.levels.iter().any(|level| level.index().is_some()) || suspect.dirs.contains(&None);
        if let Some(commit) = self.editing_on_main().filter(|_| has_no_mark) {
            return Some(self.behind(Some(commit)));
        }
        if suspect.is_end_of_a_list && self.own.commits.iter().any(|commit| commit.removes_a_line && is_new(commit)) {
            return Some(Explanation::OwnChange);
        }
        let is_recent = |fetched: Timestamp| {
            Some(fetched) > suspect.last_seen && Timestamp::now().duration_since(fetched) < JUST_NOW
        };
        (self.answers.branches.has_remote && !self.answers.fetched.is_some_and(is_recent)).then(|| self.behind(None))
    }

    /// The newest commit that the checkout lacks, and that adds (`sign` 1) or removes (-1) the mark. It must be later
    /// than all that the checkout did to it: a branch that was squashed into the history still has its own commits.
    fn incoming_change(&self, mark: &Mark, dir: Option<&Path>, sign: i64) -> Option<&Logged> {
        let own = self.own.touching(mark, dir).into_iter().map(|(commit, _)| commit.time).max();
        let horizon = || self.own.commits.last().map_or(Timestamp::MAX, |oldest| oldest.time);
        let is_later = |commit: &Logged| match own {
            _ if self.is_on_main(commit) => own.is_none_or(|own| own <= commit.time),
            Some(own) => own < commit.time,
            None => self.answers.is_complete || horizon() <= commit.time,
        };
        let changing = self.incoming.touching(mark, dir).into_iter().filter(|(_, balance)| balance.signum() == sign);
        let changing = changing.map(|(commit, _)| commit).filter(|commit| is_later(commit));
        changing.max_by_key(|commit| (self.is_on_main(commit), commit.time))
    }

    /// A commit that the checkout lacks, and that edits what forces this replacement or counts these instances. Only a
    /// main branch counts, since most edits on the others have not been applied.
    fn incoming_edit(&self, suspect: &Suspect) -> Option<&Logged> {
        let mut edited = Vec::new();
        for (at, (level, dir)) in suspect.levels.iter().zip(&suspect.dirs).enumerate() {
            let names: Vec<&str> = match suspect.action {
                LossAction::Replace if at + 1 == suspect.levels.len() => {
                    suspect.forced_by.iter().map(String::as_str).collect()
                }
                LossAction::Destroy | LossAction::Create if level.index().is_some() => vec!["count"],
                _ => Vec::new(),
            };
            for name in names.into_iter().filter(|_| dir.is_some()) {
                edited.extend(self.incoming.touching(&Mark::Attribute(level.block.to_owned(), name.to_owned()), *dir));
            }
        }
        edited.into_iter().map(|(commit, _)| commit).filter(|commit| self.is_on_main(commit)).max_by_key(|it| it.time)
    }

    /// Whether a commit since the last plan, or any if that is not known, has added or removed the mark.
    fn has_touched_lately(&self, mark: &Mark, dir: Option<&Path>) -> bool {
        let is_late = |commit: &Logged| self.answers.since_baseline.as_ref().is_none_or(|new| new.contains(&commit.id));
        self.own.touching(mark, dir).into_iter().any(|(commit, _)| is_late(commit))
    }

    /// The newest commit that the checkout lacks, and that does more than add to the project.
    fn editing_on_main(&self) -> Option<&Logged> {
        self.incoming.commits.iter().find(|commit| commit.removes_a_line && self.is_on_main(commit))
    }

    fn newest_on_main(&self) -> Option<&Logged> {
        self.incoming.commits.iter().find(|commit| commit.is_in_scope && self.is_on_main(commit))
    }

    fn is_on_main(&self, commit: &Logged) -> bool {
        let branches = &self.answers.branches;
        [&branches.upstream, &branches.main].into_iter().flatten().any(|name| *name == commit.source)
    }

    /// Whether one of the checkout's own commits may be behind a change that this machine has not seen before.
    fn is_new(&self, commit: &Logged, last_seen: Option<Timestamp>) -> bool {
        let has_come_since = match &self.answers.since_baseline {
            Some(new) => new.contains(&commit.id),
            None => last_seen.is_none_or(|seen| seen.as_second() <= commit.time.as_second()),
        };
        has_come_since && !self.answers.harmless.contains(&commit.id)
    }

    fn behind(&self, commit: Option<&Logged>) -> Explanation {
        Explanation::Behind(Behind { commit: commit.map(|commit| self.describe(commit)), has_git: true })
    }

    fn describe(&self, Logged { id, time, source, .. }: &Logged) -> Commit {
        let branch = match (source.strip_prefix("refs/remotes/"), source.trim_start_matches("refs/heads/")) {
            (remote, local) if self.answers.branches.upstream.as_ref() == Some(source) => {
                Branch::Upstream(remote.unwrap_or(local).to_owned())
            }
            (Some(remote), _) => Branch::Remote(remote.to_owned()),
            (None, local) => Branch::Local(local.to_owned()),
        };
        Commit { id: id.chars().take(7).collect(), time: *time, branch }
    }
}

/// With no history to hold it against, only what came from elsewhere and was never configured here is telling.
pub fn explain_without_git(action: LossAction, origin: Origin) -> Option<Explanation> {
    let behind = Behind { commit: None, has_git: false };
    (action == LossAction::Destroy && origin == Origin::Elsewhere).then_some(Explanation::Behind(behind))
}

/// The directory of `HEAD` that a copy with these blocks was most likely made from, as Terragrunt makes them.
pub fn original_of<'a>(
    blocks: &BTreeSet<String>,
    committed: &'a BTreeMap<PathBuf, BTreeSet<String>>,
    unit: &Path,
) -> Option<&'a Path> {
    let shared = committed.iter().map(|(dir, theirs)| (theirs.intersection(blocks).count(), theirs.len(), dir));
    let alike = shared.filter(|(shared, theirs, _)| 2 * shared >= blocks.len().max(*theirs));
    alike.max_by_key(|(shared, _, dir)| (*dir == unit, *shared)).map(|(.., dir)| dir.as_path())
}

fn words<'a>(suspect: &'a Suspect) -> impl Iterator<Item = Mark> + 'a {
    suspect.levels.iter().filter_map(Level::word).map(|word| Mark::Word(word.to_owned()))
}
