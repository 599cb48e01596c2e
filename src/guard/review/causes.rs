//! The second question: why the plan loses each thing. The first cause that fits is the one.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::evidence::Versioned;
use super::levels::levels;
use super::rename::{self, Move};
use super::shift::{self, Shift};
use super::verdict::Cause;
use super::{Evidence, Kind, Knowledge, Loss, LossAction, Stake, Subject, WrongState};
use crate::guard::checkout::{Behind, Explanation};
use crate::guard::versions::VersionChange;
use crate::ledger::StateLoss;
use crate::terraform::plan::{Action, Change};

/// Fewer resources than this, vanishing together or making up a whole state, are no sign of the wrong target.
const MANY: usize = 3;
/// A small project often loses half of its resources in an ordinary edit.
const MANY_OF_A_PART: usize = 6;

pub(super) struct Causes<'a> {
    subject: Subject<'a>,
    known: &'a Knowledge,
    evidence: &'a Evidence,
    pub held: Vec<&'a str>,
    /// The strongest sign that the whole plan is for the wrong target.
    pub wrong_target: Option<Kind>,
    pub behind: HashMap<&'a str, &'a Behind>,
    pub renames: Vec<Move>,
    /// Both addresses of each rename, a teammate's too.
    renamed: HashSet<&'a str>,
    pub shifts: Vec<Shift<'a>>,
    shifted: HashSet<&'a str>,
    /// Most of the state has vanished.
    pub has_most_vanished: bool,
}

impl<'a> Causes<'a> {
    pub fn find(
        subject: Subject<'a>,
        known: &'a Knowledge,
        evidence: &'a Evidence,
        losses: &[(&Change, Loss)],
    ) -> Self {
        let held = subject.held(&known.inventory);
        let vanished = losses.iter().filter(|(change, loss)| loss.action == LossAction::Create && subject.had(change));
        let vanished = vanished.filter(|(_, loss)| loss.stake != Stake::Routine).count();
        let mut causes = Self {
            subject,
            known,
            evidence,
            has_most_vanished: is_most(vanished, held.len()),
            held,
            wrong_target: None,
            behind: HashMap::default(),
            renames: Vec::new(),
            renamed: HashSet::default(),
            shifts: Vec::new(),
            shifted: HashSet::default(),
        };
        if !subject.plan.is_destroy {
            causes.find_refactorings();
        }
        causes.wrong_target = causes.wrong_target(losses);
        causes
    }

    /// A teammate's rename or shift looks like one's own, in reverse. If any part of it is theirs, all of it is.
    fn find_refactorings(&mut self) {
        let Self { subject, known, evidence, .. } = *self;
        for (address, explanation) in &evidence.explanations {
            if let Explanation::Behind(behind) = explanation {
                self.behind.insert(address, behind);
            }
        }
        let mut deletions: Vec<&Change> = subject.with_action(Action::Delete).collect();
        let additions = subject.additions().filter(|change| !known.unsaved.explains(&change.address, None));
        let mut additions = Vec::from_iter(additions);
        for (old, new) in rename::find(&deletions, &additions) {
            self.renamed.extend([old, new]);
            // That the new address was once in the state is too little, when the old one is this checkout's to delete.
            let theirs = self.behind.get(new).filter(|behind| behind.commit.is_some());
            match self.behind.get(old).or(theirs).copied() {
                Some(behind) => self.behind.extend([(old, behind), (new, behind)]),
                None => {
                    self.behind.remove(new);
                    self.renames.push(Move::new(old, new));
                }
            }
        }
        // With no block to offer, this is worth a word only where data would go.
        let is_at_stake = |change: &Change| known.rules.is_at_stake(&change.address, change.has_data_attribute);
        deletions.retain(|change| !self.renamed.contains(change.address.as_str()) && is_at_stake(change));
        if !deletions.is_empty() {
            additions.retain(|change| !self.renamed.contains(change.address.as_str()));
            self.renamed.extend(rename::rekeyed(&deletions, &additions));
        }
        for shift in shift::find(&subject.plan.changes, &self.held, &evidence.interchangeable) {
            match shift.addresses.iter().find_map(|address| self.behind.get(address).copied()) {
                Some(behind) => self.behind.extend(shift.addresses.iter().map(|address| (*address, behind))),
                None => {
                    self.shifted.extend(&shift.addresses);
                    self.shifts.push(shift);
                }
            }
        }
    }

    fn wrong_target(&self, losses: &[(&Change, Loss)]) -> Option<Kind> {
        let Self { subject, known, evidence, .. } = self;
        if subject.state_loss(known) == Some(StateLoss::OtherLineage) {
            return Some(lost_state(StateLoss::OtherLineage, known));
        }
        if let Some(files) = &known.wrong_var_files {
            return Some(Kind::WrongVarFiles { files: files.clone() });
        }
        if let Some(sign) = &evidence.wrong_state {
            return Some(Kind::WrongState { sign: sign.clone() });
        }
        if subject.plan.is_destroy {
            return None;
        }
        let losses = || losses.iter().filter(|(_, loss)| loss.stake != Stake::Routine);
        // No variable can take a block away.
        let may_follow_from_variables = |(change, loss): &(&Change, Loss)| match self.own_cause(change, loss) {
            Cause::Edit | Cause::TargetFlag => !evidence.undeclared.contains_key(&loss.address),
            Cause::Vanished => self.has_most_vanished,
            cause => matches!(cause, Cause::Shift | Cause::Upgrade),
        };
        if let Some(files) = known.forgotten_var_file.as_ref().filter(|_| losses().any(may_follow_from_variables)) {
            return Some(Kind::WrongVarFiles { files: files.clone() });
        }

        self.most_of_it_goes(&Vec::from_iter(losses())).map(|sign| Kind::WrongState { sign })
    }

    fn most_of_it_goes(&self, losses: &[&(&Change, Loss)]) -> Option<WrongState> {
        let Self { subject, evidence, .. } = self;
        let (deletions, out_of) =
            (losses.iter().filter(|(_, loss)| loss.action == LossAction::Destroy), self.held.len());
        let destroyed = deletions.clone().count();
        if subject.is_targeted() || out_of < MANY || !is_most(destroyed, out_of) {
            return None;
        }
        // `-json` has no attributes, so there a renamed module shows only in the names of its resources.
        let in_module = |change: &'a Change| levels(&change.address).last().map(|it| (it.block, it.key));
        let arriving: HashSet<_> = subject.additions().filter(|it| it.fingerprint.is_unseen()).map(in_module).collect();
        let may_be_renamed = |address: &str| {
            self.renamed.contains(address)
                || levels(address).last().is_some_and(|it| arriving.contains(&Some((it.block, it.key))))
        };
        let deletions = deletions.filter(|(_, loss)| !may_be_renamed(&loss.address));
        let explanation = |loss: &Loss| evidence.explanations.get(&loss.address);

        let unexplained = deletions
            .clone()
            .filter(|(change, loss)| self.own_cause(change, loss) == Cause::Edit && explanation(loss).is_none());
        let unexplained = unexplained.count();
        let most_go = unexplained >= MANY_OF_A_PART && is_most(unexplained, out_of);
        // Whoever means to be left with nothing runs `destroy`, so then even a deleted block is no explanation.
        let leaves_something = subject.additions().next().is_some();
        let is_explained = |loss: &Loss| match explanation(loss) {
            Some(Explanation::Behind(behind)) => behind.commit.is_some(),
            explanation => leaves_something && explanation == Some(&Explanation::OwnChange),
        };
        let all_go = deletions.filter(|(_, loss)| !is_explained(loss)).count() >= out_of;
        (all_go || most_go).then_some(WrongState::MostOfItGoes { destroyed, out_of: out_of.max(destroyed) })
    }

    pub fn of(&self, change: &Change, loss: &Loss) -> Cause {
        let own = self.own_cause(change, loss);
        let is_wrong_target = match &self.wrong_target {
            None => false,
            Some(_) if loss.action == LossAction::Replace && change.is_requested => false,
            Some(Kind::WrongState { sign: WrongState::MostOfItGoes { .. } }) => {
                loss.action == LossAction::Destroy && own != Cause::Rename
            }
            // One resource that has vanished is news of its own. All of them are in another account.
            Some(Kind::WrongVarFiles { .. }) if own == Cause::Vanished => self.has_most_vanished,
            Some(Kind::WrongVarFiles { files }) if files.is_forgotten() => {
                !self.evidence.undeclared.contains_key(&loss.address) && own != Cause::StaleCheckout
            }
            Some(_) => true,
        };
        if is_wrong_target { Cause::WrongTarget } else { own }
    }

    /// Whatever is wrong with the plan as a whole.
    fn own_cause(&self, change: &Change, loss: &Loss) -> Cause {
        let address = change.address.as_str();
        let is_named = self.subject.request.replacing.iter().any(|replaced| replaced == address);
        match loss.action {
            LossAction::Replace if is_named || (change.is_requested && !change.is_tainted) => Cause::ReplaceFlag,
            LossAction::Replace if change.is_tainted => Cause::Command,
            LossAction::Create if self.subject.had(change) => Cause::Vanished,
            _ if self.behind.contains_key(address) => Cause::StaleCheckout,
            _ if self.renamed.contains(address) => Cause::Rename,
            _ if self.shifted.contains(address) => Cause::Shift,
            LossAction::Create => Cause::LeftState,
            _ if self.blamed(change).next().is_some() => Cause::Upgrade,
            _ if self.subject.targets_very(address) => Cause::TargetFlag,
            _ if self.subject.plan.is_destroy => Cause::Command,
            _ => Cause::Edit,
        }
    }

    /// The new versions that can be why this is lost. Only a module's can delete a resource.
    fn blamed(&self, change: &Change) -> impl Iterator<Item = &'a VersionChange> {
        let changes = self.known.upgrade.iter().flat_map(|upgrade| &upgrade.changes);
        changes.filter(move |new| {
            let is_module = matches!(new.of, Versioned::Module(_));
            let can_cause = change.is_forced_replacement() || (change.action == Action::Delete && is_module);
            can_cause && !self.subject.plan.is_destroy && new.of.bears_on(&change.address)
        })
    }

    /// The new versions that can be why any of these is lost.
    pub fn blamed_for(&self, losses: &[Loss]) -> Vec<VersionChange> {
        let changes = losses.iter().filter_map(|loss| self.subject.plan.change(&loss.address));
        let blamed: BTreeSet<&String> = changes.flat_map(|change| self.blamed(change)).map(|new| &new.text).collect();
        let all = self.known.upgrade.iter().flat_map(|upgrade| &upgrade.changes);
        all.filter(|new| blamed.contains(&new.text)).cloned().collect()
    }
}

pub(super) fn is_most(part: usize, whole: usize) -> bool {
    part >= MANY && 2 * part > whole
}

pub(super) fn lost_state(loss: StateLoss, known: &Knowledge) -> Kind {
    Kind::LostState { loss, resources: known.inventory.resources.len(), last_seen: known.inventory.last_sighting() }
}
