//! The first question: which changes lose something, and what is at stake in each.

use super::levels::kind_of;
use super::{Evidence, Knowledge, Loss, LossAction, Stake, Subject, Verdict};
use crate::guard::checkout::Explanation;
use crate::terraform::plan::{Action, Change};

pub(super) struct Weigher<'a> {
    pub subject: Subject<'a>,
    pub known: &'a Knowledge,
    pub evidence: &'a Evidence,
}

impl Weigher<'_> {
    /// `None` for a change that loses nothing. The verdict is left to the caller.
    pub fn loss(&self, change: &Change) -> Option<Loss> {
        let Self { subject, known, evidence } = self;
        let address = &change.address;
        let (action, is_routine) = match change.action {
            Action::Delete => (LossAction::Destroy, false),
            Action::Replace if !change.keeps_old => (LossAction::Replace, change.is_triggered || change.creates_first),
            Action::Create if subject.had(change) && !self.would_be_made_anew(address) => (LossAction::Create, false),
            Action::Create if !subject.had(change) && subject.has_left(change, &known.inventory) => {
                (LossAction::Create, false)
            }
            _ => return None,
        };
        let is_explained = evidence.explanations.get(address) == Some(&Explanation::OwnChange);
        if action == LossAction::Create && (is_explained || evidence.files_of_others.contains(address)) {
            return None;
        }
        let has_vanished = action == LossAction::Create && subject.had(change);
        Some(Loss {
            is_tainted: change.is_tainted,
            forced_by: change.forced_by.clone(),
            old_id: if has_vanished { subject.old_id(change) } else { None },
            ..self.weigh(address, action, change.has_data_attribute, is_routine)
        })
    }

    pub fn forgotten(&self) -> Vec<Loss> {
        let forget = |(address, id): (&String, &Option<String>)| Loss {
            old_id: id.clone(),
            verdict: Verdict::Warning,
            ..self.weigh(address, LossAction::Forget, false, self.evidence.files_of_others.contains(address))
        };
        self.subject.unfound().map(forget).filter(|loss| loss.stake != Stake::Routine).collect()
    }

    fn weigh(&self, address: &str, action: LossAction, has_data_attribute: bool, is_routine: bool) -> Loss {
        let rules = &self.known.rules;
        let in_state = self.subject.instance(address).is_some_and(|old| old.has_data_attribute);
        let data_rank = rules.data_rank(address, has_data_attribute || in_state);
        // While its block is there, Terraform enforces it, or its owner has taken it out on purpose.
        let had_prevent_destroy = rules.had_prevent_destroy(address) && self.evidence.undeclared.contains_key(address);
        let stake = match data_rank {
            _ if rules.ignores(address) => Stake::Routine,
            _ if had_prevent_destroy || rules.protects(address) => Stake::Protected,
            Some(_) => Stake::Data,
            None if is_routine => Stake::Routine,
            None => Stake::Ordinary,
        };
        Loss { data_rank, had_prevent_destroy, ..Loss::new(address, action, stake) }
    }

    fn would_be_made_anew(&self, address: &str) -> bool {
        self.subject.request.replacing.iter().any(|replaced| replaced == address)
            || self.subject.instance(address).is_some_and(|old| old.is_tainted)
            || vanishes_by_design(address)
    }
}

/// It reports itself gone whenever its time is up.
pub fn vanishes_by_design(address: &str) -> bool {
    kind_of(address) == "time_rotating"
}

/// It lies on the disk of whoever applied it, in no account or region.
pub fn is_local_file(address: &str) -> bool {
    matches!(kind_of(address), "local_file" | "local_sensitive_file")
}
