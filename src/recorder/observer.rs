//! Records an apply from its events, and settles the records at the end of every run.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Entry, Id, Ledger, Object};
use super::record::Record;
use super::{Records, arrivals, imports};
use crate::run::{Backup, Ending, Facts, Notice, Notices, Observer, Stage, Unsaved};
use crate::terraform::output::{Event, Operation, Step};
use crate::terraform::plan::Action;
use crate::terraform::state::Summary;

const NOT_RECORDED: &str = "this apply is not recorded for `tfshim recover`";
const NOT_SETTLED: &str = "the record for `tfshim recover` was not updated";

pub struct Recorder<'a> {
    facts: &'a Facts<'a>,
    records: Records,
    record: Option<Record>,
    /// What is in `record`, or would be if the disk had room.
    entries: Vec<Entry>,
    /// What Terraform found in the state, by what it said. `None` where it found nothing.
    found: BTreeMap<String, Option<Id>>,
    /// What it has at each address after the steps that are done.
    done: BTreeMap<String, Option<Id>>,
    creating: BTreeSet<String>,
    imported: BTreeSet<String>,
    /// Only the line that begins a destruction has the ID.
    destroying: BTreeMap<String, Id>,
    has_crashed: bool,
    may_have_failed_to_save: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self {
            facts,
            records: Records::of(facts.ctx, &facts.state),
            record: None,
            entries: Vec::new(),
            found: BTreeMap::new(),
            done: BTreeMap::new(),
            creating: BTreeSet::new(),
            imported: BTreeSet::new(),
            destroying: BTreeMap::new(),
            has_crashed: false,
            may_have_failed_to_save: false,
        }
    }

    fn note(&mut self, entry: Entry, notices: &mut Notices) {
        if let Some(record) = &mut self.record {
            notices.tolerate(NOT_RECORDED, record.append(&entry));
        }
        self.entries.push(entry);
    }

    fn began(&mut self, Step { address, operation, id, .. }: &Step, notices: &mut Notices) {
        match operation {
            Operation::Create => {
                let in_snapshot =
                    readable(&self.facts.before).and_then(|state| Some(state.instances.get(address)?.id.clone()));
                let old = in_snapshot.or_else(|| self.found.get(address)?.clone());
                let over = old.or_else(|| self.destroying.get(address).cloned()).map(|id| Object { id });
                self.creating.insert(address.clone());
                self.note(Entry::Creating { address: address.clone(), over }, notices);
            }
            Operation::Destroy => drop(self.destroying.insert(address.clone(), id.clone())),
            Operation::Update | Operation::Import => {}
        }
    }

    fn finished(&mut self, Step { address, operation, id, is_deposed }: &Step, notices: &mut Notices) {
        match operation {
            Operation::Create => {
                self.creating.remove(address);
                self.done.insert(address.clone(), Some(id.clone()));
                self.note(Entry::Created { address: address.clone(), id: id.clone() }, notices);
            }
            Operation::Destroy => {
                let id = self.destroying.get(address).cloned().flatten();
                // Old versions do not say "deposed" of an object whose successor was created first.
                let successor = self.done.get(address).and_then(Option::as_ref);
                let is_mistakable = successor.map_or(*is_deposed && id.is_none(), |new| id.is_none() || *new == id);
                if successor.is_none() && !is_deposed {
                    self.done.insert(address.clone(), None);
                }
                if !is_mistakable {
                    self.note(Entry::Destroyed { address: address.clone(), id }, notices);
                }
            }
            Operation::Import => {
                self.imported.insert(address.clone());
                self.done.insert(address.clone(), Some(id.clone()));
            }
            Operation::Update => {}
        }
    }

    /// Adds this run's steps, and strikes out what is now known to be saved.
    fn account(&self, ledger: &mut Ledger, ending: &Ending) {
        let facts = self.facts;
        // What an import block names is refreshed too, although it is not in the state until the plan is applied.
        let has_applied = facts.call.applies() && !facts.call.only_refreshes() && ending.succeeded(facts);
        for (address, in_state) in self.found.iter().filter(|(_, in_state)| has_applied || in_state.is_none()) {
            ledger.confirm(address, in_state.as_ref());
        }
        ledger.extend(self.entries.iter().cloned());
        let after = readable(ending.after);
        // Where the state was not read, Terraform's own word that it saved has to do.
        let says_saved = facts.ended_by_itself(ending.outcome) && !self.may_have_failed_to_save;
        if ending.succeeded(facts) || (says_saved && after.is_none() && !ending.is_state_damaged(facts)) {
            for (address, in_state) in &self.done {
                ledger.confirm(address, in_state.as_ref());
            }
        }
        if let Some(after) = after {
            ledger.settle(after);
        }
        if let Some((before, after)) = ending.summaries() {
            let is_new = |address: &str| self.done.contains_key(address) && !self.imported.contains(address);
            ledger.adopt(arrivals(before, after).filter(|(address, _)| !is_new(address)));
        }
    }

    /// What this run has left unsaved.
    fn report(&self, unsaved: &Unsaved, is_on_record: bool) -> Notice {
        let addresses = unsaved.addresses();
        let warning =
            Notice::warning(format_args!("the state lacks part of what this run did ({}):", unsaved.counts()));
        if is_on_record {
            let recover = self.facts.state.tfshim(self.facts.ctx, "recover");
            warning
                .with_evidence(unsaved.describe(&addresses))
                .with_remedy(format_args!("Before you apply again, run: {recover}"))
        } else {
            let all = addresses.iter().flat_map(|address| unsaved.describe(&[address]));
            warning
                .with_evidence(all)
                .with_remedy("This list could not be stored. Copy it, and import what exists before you apply again.")
        }
    }
}

impl Observer for Recorder<'_> {
    fn follow(&mut self, stage: Stage, notices: &mut Notices) {
        if !matches!(stage, Stage::Starting) {
            return;
        }
        notices.tolerate(NOT_SETTLED, self.records.settle(readable(&self.facts.before)));
        if self.facts.call.applies() {
            if self.facts.state.path().is_none() {
                let lineage =
                    self.facts.before.summary().map(|state| state.lineage.as_str()).filter(|it| !it.is_empty());
                notices.tolerate(NOT_SETTLED, self.records.note_lineage(lineage));
            }
            let path = self.records.dir.join(format!("{}.jsonl", self.facts.id));
            self.record = notices.tolerate(NOT_RECORDED, Record::create(path));
        }
        if let (Some(record), Some(plan)) = (&self.record, self.facts.plan()) {
            record.reserve(plan.changes.len());
        }
    }

    fn observe(&mut self, event: &Event, notices: &mut Notices) {
        match event {
            Event::Refreshed { address, id } => drop(self.found.insert(address.clone(), Some(id.clone()))),
            Event::Planned(change) if change.action == Action::Create => {
                self.found.entry(change.address.clone()).or_insert(None);
            }
            Event::PlanEnded(Some(totals)) => {
                if let Some(record) = &self.record {
                    record.reserve(totals.add.saturating_add(totals.destroy));
                }
            }
            Event::Began(step) => self.began(step, notices),
            Event::Done(step) => self.finished(step, notices),
            Event::Failed { summary, address: None } => self.may_have_failed_to_save |= summary.contains("state"),
            Event::Crash(_) => self.has_crashed = true,
            _ => {}
        }
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        let facts = self.facts;
        let mut refused = Vec::new();
        if facts.ended_by_itself(ending.outcome) && ending.outcome.interrupts == 0 && !self.has_crashed {
            for address in std::mem::take(&mut self.creating) {
                self.note(Entry::Failed { address: address.clone() }, notices);
                refused.push(address);
            }
        }
        let mut is_on_record = true;
        if !self.entries.is_empty() || !self.records.is_empty() {
            let own = self.record.as_ref().map(Record::path);
            let rewritten = self.records.rewrite(own, |ledger| self.account(ledger, ending));
            is_on_record = rewritten.is_ok() || self.record.as_ref().is_some_and(Record::is_whole);
            notices.tolerate(NOT_SETTLED, rewritten);
        }
        self.record = None;

        if ending.succeeded(facts) && ending.outcome.interrupts == 0 {
            if !self.imported.is_empty() && super::unsaved(facts.ctx, &facts.state).created.is_empty() {
                notices.extend(imports::spent_files(facts.ctx.project_dir(), &facts.state.label));
            }
            return;
        }
        let mut own = Ledger::default();
        self.account(&mut own, ending);
        let unsaved = own.unsaved();
        if !unsaved.is_empty() {
            notices.push(self.report(&unsaved, is_on_record));
        }
        refused.retain(|address| readable(ending.after).is_none_or(|state| !state.instances.contains_key(address)));
        if !refused.is_empty() && facts.is_guarded() {
            notices.push(name_refused(&refused));
        }
    }
}

/// A provider that reports an error has nearly always made nothing, so these stay off the list.
fn name_refused(addresses: &[String]) -> Notice {
    let more = if addresses.len() > 3 { format!(" and {} more", addresses.len() - 3) } else { String::new() };
    let names = crate::ui::inline(&addresses[..addresses.len().min(3)].join(", ")).into_owned();
    Notice::note(format_args!("in flight when the apply failed: {names}{more}"))
}

/// Its resources, unless it is damaged, encrypted or unread.
fn readable(backup: &Backup) -> Option<&Summary> {
    backup.summary().filter(|summary| !summary.is_encrypted)
}
