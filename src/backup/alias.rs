//! What `latest` and `previous` mean.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};

use super::{Crashes, History};
use crate::context::Context;
use crate::ledger::SnapshotId;
use crate::project::StateRef;
use crate::run::{Notice, Notices};
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    /// The newest snapshot.
    Latest,
    /// The state before the last command that changed it.
    Previous,
}

/// What a history says, as far as the aliases care.
struct Candidates {
    /// Each snapshot's lineage, where it is known.
    snapshots: BTreeMap<SnapshotId, Option<String>>,
    /// The state's own, as far as can be told.
    lineage: Option<String>,
    previous: Option<SnapshotId>,
    /// The snapshots before and after each run that changed the state, oldest first.
    changes: Vec<(Option<SnapshotId>, SnapshotId)>,
}

impl Alias {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Latest, Self::Previous].into_iter().find(|alias| alias.name() == text)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Latest => "latest",
            Self::Previous => "previous",
        }
    }

    /// `read_lineage` gives the state's lineage now. A remote state is read only if its history holds several.
    pub fn resolve(
        self,
        ctx: &Context,
        state: &StateRef,
        read_lineage: impl FnOnce() -> Option<String>,
        notices: &mut Notices,
    ) -> Result<SnapshotId> {
        let candidates = gather(ctx, state, read_lineage);
        let id = candidates.choose(self).with_context(|| {
            format!("{} has no {} snapshot; see: {}", state.name, self.name(), ctx.tfshim("backup list --all"))
        })?;
        let list = state.tfshim(ctx, "backup list");
        if candidates.is_foreign(&id) {
            let problem = format!("`{}` is snapshot {id}, of another lineage than {} has now", self.name(), state.name);
            let meaning = "The state was lost or replaced since, or the snapshot is of another state.";
            notices.push(Notice::warning(problem).with_remedy(format!("{meaning} See: {list}")));
        } else if self == Self::Latest && candidates.snapshots.keys().next_back() != Some(&id) {
            notices.push(Notice::note(format!("`latest` is snapshot {id}; newer ones are of another lineage: {list}")));
        } else if candidates.lineage.is_none() && candidates.is_mixed() {
            let lineage = ui::inline(candidates.lineage_of(&id).unwrap_or("?"));
            let problem = format!("`{}` is snapshot {id}, of lineage {lineage}", self.name());
            let doubt = format!("This history holds several lineages, and which one {} had is unknown.", state.name);
            notices.push(Notice::warning(problem).with_remedy(format!("{doubt} See: {list}")));
        }
        if self == Self::Latest
            && let Some(full) = last_before_replacement(ctx, state, &candidates, &id)
        {
            let restore = state.tfshim(ctx, &format!("backup restore {full}"));
            let warning = Notice::warning(format_args!("`latest` is snapshot {id}, which holds no resources"));
            notices.push(warning.with_remedy(format_args!("To put back the state that it replaced, run: {restore}")));
        }
        Ok(id)
    }
}

/// Where an empty state has taken the place of a lost one: the last snapshot of that one.
fn last_before_replacement(
    ctx: &Context,
    state: &StateRef,
    candidates: &Candidates,
    id: &SnapshotId,
) -> Option<SnapshotId> {
    if !candidates.is_mixed() {
        return None;
    }
    let history = History::of(&ctx.paths, &state.id);
    let reader = history.reader(&ctx.config);
    let full = candidates
        .snapshots
        .range(..=id)
        .rev()
        .map(|(id, _)| id)
        .find(|id| reader.describe(id).resources != Some(0))?;
    (candidates.lineage_of(full) != candidates.lineage_of(id)).then(|| full.clone())
}

fn gather(ctx: &Context, state: &StateRef, read_lineage: impl FnOnce() -> Option<String>) -> Candidates {
    let (lineages, history) = (state.journal(ctx).lineages(), History::of(&ctx.paths, &state.id));
    let mut candidates = Candidates {
        snapshots: history.ids().into_iter().map(|id| (id.clone(), history.lineage_of(&id, &ctx.config))).collect(),
        lineage: None,
        previous: Crashes::of(ctx, state).previous_snapshot(None),
        changes: Vec::new(),
    };
    if candidates.is_mixed() || state.path().is_some() {
        let last_seen =
            || candidates.snapshots.values().rev().flatten().find(|lineage| lineages.is_own(lineage)).cloned();
        candidates.lineage = read_lineage().filter(|lineage| !lineage.is_empty()).or_else(last_seen);
    }
    if candidates.is_mixed() {
        let runs = state.journal(ctx).runs().into_iter();
        candidates.changes = runs.filter_map(|run| Some((run.before, run.after?))).collect();
        candidates.changes.retain(|(before, after)| before.as_ref().is_none_or(|before| before.hash() != after.hash()));
    }
    candidates
}

impl Candidates {
    fn choose(&self, alias: Alias) -> Option<SnapshotId> {
        let chosen = match alias {
            Alias::Latest => {
                let mut newest_first = self.snapshots.keys().rev();
                newest_first.clone().find(|id| !self.is_foreign(id)).or(newest_first.next())
            }
            Alias::Previous => match &self.previous {
                Some(previous) if !self.is_foreign(previous) => Some(previous),
                // It may have been set by a run on another state that shares this history.
                previous => {
                    let is_own = |id| self.lineage.is_some() && self.lineage_of(id) == self.lineage.as_deref();
                    let last_change = self.changes.iter().rfind(|(_, after)| is_own(after));
                    last_change.and_then(|(before, _)| before.as_ref()).or(previous.as_ref())
                }
            },
        };
        chosen.filter(|id| self.snapshots.contains_key(id)).cloned()
    }

    fn lineage_of(&self, id: &SnapshotId) -> Option<&str> {
        self.snapshots.get(id)?.as_deref()
    }

    fn is_foreign(&self, id: &SnapshotId) -> bool {
        self.lineage.as_deref().zip(self.lineage_of(id)).is_some_and(|(own, its)| own != its)
    }

    fn is_mixed(&self) -> bool {
        let mut lineages = self.snapshots.values().flatten();
        lineages.next().is_some_and(|first| lineages.any(|other| other != first))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn id(at: usize) -> SnapshotId {
        SnapshotId::new(Timestamp::from_second(at as i64).unwrap(), &format!("{at:08}"))
    }

    #[test]
    fn an_alias_stays_in_the_state_s_own_lineage_where_it_can() {
        type Changes = &'static [(Option<usize>, usize)];
        let two_states: Changes = &[(Some(0), 1), (Some(2), 3)];
        let lost: Changes = &[(Some(0), 1), (None, 2)];
        // A letter for each snapshot's lineage; then the state's, what is on record, and the two answers.
        for (history, now, previous, changes, expected) in [
            ("aabb", Some("a"), 2, two_states, (1, 0)),
            ("aabb", Some("b"), 2, two_states, (3, 2)),
            ("aabb", Some("c"), 2, two_states, (3, 2)),
            ("aabb", None, 2, two_states, (3, 2)),
            ("aab", Some("b"), 1, lost, (2, 1)),
        ] {
            let candidates = Candidates {
                snapshots: history.chars().enumerate().map(|(at, name)| (id(at), Some(name.into()))).collect(),
                lineage: now.map(str::to_owned),
                previous: Some(id(previous)),
                changes: changes.iter().map(|(before, after)| (before.map(id), id(*after))).collect(),
            };
            let chosen = (candidates.choose(Alias::Latest), candidates.choose(Alias::Previous));
            assert_eq!(chosen, (Some(id(expected.0)), Some(id(expected.1))), "{history} for {now:?}");
        }
    }
}
