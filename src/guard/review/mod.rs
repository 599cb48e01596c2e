//! Decides what is worth a word in a plan. It reads nothing and prints nothing.
//!
//! Of each change that loses something it asks what is at stake (`losses`) and why (`causes`). One table (`verdict`)
//! turns the two answers into nothing, a note, a warning or a stop. The losses with one cause make one finding.

mod blocks;
mod causes;
mod evidence;
mod finding;
pub mod levels;
mod losses;
mod recap;
mod rename;
mod shift;
mod stake;
mod subject;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::BTreeMap;

pub use evidence::{Evidence, Knowledge, Versioned};
pub use finding::{Finding, Kind, LeftBehind, Loss, LossAction, WrongState, stopping, warned};
use foldhash::HashSet;
pub use losses::{is_local_file, vanishes_by_design};
pub use recap::recap;
pub use rename::Move;
pub use stake::{Rules, Stake, listed_types};
pub use subject::{Request, Subject};
pub use verdict::Verdict;

use self::causes::{Causes, is_most, lost_state};
use self::losses::Weigher;
use self::verdict::{Cause, verdict};
use super::checkout::Explanation;
use super::versions::Upgrade;
use crate::ledger::StateLoss;
use crate::terraform::plan::{Action, Change};

#[derive(Debug, Default)]
pub struct Review {
    /// Those that name data come first.
    pub findings: Vec<Finding>,
    /// The losses that are worth a note if they have scrolled away; see `recap`.
    pub minor: Vec<Loss>,
}

pub fn review(subject: Subject, known: &Knowledge, evidence: &Evidence) -> Review {
    let weigher = Weigher { subject, known, evidence };
    let state_loss = subject.state_loss(known).filter(|loss| *loss != StateLoss::OtherLineage);
    let is_unsaved = |change: &Change| {
        matches!(change.action, Action::Create | Action::Replace)
            && !known.unsaved.is_empty()
            && known.unsaved.explains(&change.address, subject.old_id(change).as_deref())
    };
    let mut unsaved = Vec::new();
    let mut losses = Vec::new();
    for change in &subject.plan.changes {
        let mut loss = weigher.loss(change).filter(|_| state_loss.is_none());
        if is_unsaved(change) {
            unsaved.push(change.address.clone());
            // That explains it, but data that the dead run had not destroyed yet would still go.
            let is_still_there =
                change.action == Action::Replace && !known.unsaved.destroyed.contains_key(&change.address);
            loss = loss.filter(|loss| loss.is_at_stake() && is_still_there);
        }
        losses.extend(loss.map(|loss| (change, loss)));
    }

    let causes = Causes::find(subject, known, evidence, &losses);
    let mut review = Review::default();
    let mut by_cause: BTreeMap<Cause, Vec<Loss>> = BTreeMap::new();
    for (change, mut loss) in losses {
        let cause = causes.of(change, &loss);
        loss.verdict = verdict(loss.stake, loss.action, cause, subject.request);
        match loss.verdict {
            Verdict::Nothing => {}
            Verdict::Note => review.minor.push(loss),
            Verdict::Warning | Verdict::Stop => by_cause.entry(cause).or_default().push(loss),
        }
    }

    let mut found: Vec<(Kind, Vec<Loss>)> = Vec::new();
    // Where the resources are known to be in another state, this one is not lost.
    let is_held_elsewhere = matches!(evidence.wrong_state, Some(WrongState::HeldElsewhere { .. }));
    found.extend(state_loss.filter(|_| !is_held_elsewhere).map(|loss| (lost_state(loss, known), Vec::new())));
    found.extend(
        causes.wrong_target.clone().map(|kind| (kind, by_cause.remove(&Cause::WrongTarget).unwrap_or_default())),
    );
    found.extend((!unsaved.is_empty()).then(|| (Kind::Unsaved { addresses: unsaved }, Vec::new())));
    let forgotten = weigher.forgotten();
    // With nothing left to destroy there is no question to stand above, and the end of the run tells.
    if is_most(forgotten.len(), causes.held.len()) && !subject.plan.changes.is_empty() {
        found.push((Kind::Vanished { out_of: Some(causes.held.len()) }, forgotten));
    }
    found.extend(group(by_cause, &causes, &weigher));

    for (kind, mut losses) in found {
        losses.sort_by_cached_key(Loss::order);
        review.findings.push(Finding { kind, losses, is_destroy: subject.plan.is_destroy });
    }
    review.findings.sort_by_key(|finding| {
        let first = finding.losses.first().filter(|loss| loss.is_at_stake());
        (first.is_none(), first.map(Loss::order))
    });
    review
}

/// A finding for each cause. What has no sign of an accident goes by its stake instead.
fn group(by_cause: BTreeMap<Cause, Vec<Loss>>, causes: &Causes, weigher: &Weigher) -> Vec<(Kind, Vec<Loss>)> {
    let Weigher { subject, known, evidence } = weigher;
    let (mut found, mut by_stake) = (Vec::new(), Vec::new());
    for (cause, mut losses) in by_cause {
        let addresses = || losses.iter().map(|loss| loss.address.as_str());
        let kind = match cause {
            Cause::StaleCheckout => {
                let behind = addresses().filter_map(|address| causes.behind.get(address).copied());
                let newest = behind.max_by_key(|behind| behind.commit.as_ref().map(|commit| commit.time));
                newest.map(|behind| Kind::StaleCheckout { behind: behind.clone() })
            }
            Cause::Rename => {
                losses.retain(|loss| loss.action == LossAction::Destroy);
                losses.sort_by_cached_key(Loss::order);
                Some(blocks::renamed(&losses, &causes.renames, subject.plan, &causes.held, evidence))
            }
            Cause::Shift => {
                let lost: HashSet<&str> = addresses().collect();
                let shifts = causes.shifts.iter().filter(|shift| shift.addresses.iter().any(|it| lost.contains(it)));
                Some(Kind::Shifted { moves: shifts.flat_map(|shift| shift.moves.clone()).collect() })
            }
            Cause::Upgrade => known.upgrade.as_ref().map(|upgrade| Kind::Upgrade {
                upgrade: Upgrade { changes: causes.blamed_for(&losses), since: upgrade.since },
            }),
            Cause::Vanished => {
                Some(Kind::Vanished { out_of: causes.has_most_vanished.then_some(causes.held.len().max(losses.len())) })
            }
            // The earliest, because its snapshot is the likeliest to have them all.
            Cause::LeftState => {
                let earliest = addresses().filter_map(|address| known.inventory.expects(address)).min();
                earliest.map(|last_seen| Kind::Missing { last_seen: last_seen.clone() })
            }
            Cause::ReplaceFlag | Cause::TargetFlag | Cause::Command | Cause::Edit | Cause::WrongTarget => None,
        };
        match kind {
            Some(_) if losses.is_empty() => {}
            Some(kind) => found.push((kind, losses)),
            None => by_stake.extend(losses),
        }
    }
    let (protected, data): (Vec<Loss>, Vec<Loss>) =
        by_stake.into_iter().partition(|loss| loss.stake == Stake::Protected);
    let lacking = data.iter().find_map(|loss| match evidence.explanations.get(&loss.address)? {
        Explanation::MayBeBehind(commit) => Some(commit.clone()),
        _ => None,
    });
    let by_stake = [(Kind::Protected, protected), (Kind::Data { is_targeted: subject.is_targeted(), lacking }, data)];
    found.extend(by_stake.into_iter().filter(|(_, losses)| !losses.is_empty()));
    found
}
