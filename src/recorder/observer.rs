//! Has an apply recorded, and settles the records at the end of every run.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::Result;

use super::record::Record;
use super::saves::Start;
use super::scribe::Instructions;
use super::steps::Steps;
use super::tally::{Id, RecordEntry, Tally};
use super::{Records, arrivals, imports};
use crate::fs;
use crate::ledger::RunEntry;
use crate::process::Relays;
use crate::run::{
    Backup, End, Ending, Facts, Gap, GapCause, Notice, Notices, Observer, Stage, Transcript, Unsaved, Wrote,
    first_few_in_a_line,
};
use crate::terraform::Flavor;
use crate::terraform::output::{Event, Totals};
use crate::terraform::state::Summary;

const NOT_RECORDED: &str = "this apply is not recorded for `tfshim recover`";
const NOT_SETTLED: &str = "the record for `tfshim recover` was not updated";

pub struct Recorder<'a> {
    facts: &'a Facts<'a>,
    records: Records,
    record: Option<Record>,
    has_scribe: bool,
    /// The shim reads the same output as the scribe, so it knows these even if the record could not be written.
    steps: Steps,
    entries: Vec<RecordEntry>,
}

impl<'a> Recorder<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self {
            facts,
            records: Records::of(facts.ctx, &facts.state),
            record: None,
            has_scribe: false,
            steps: Steps::new(held(facts), start(facts)),
            entries: Vec::new(),
        }
    }

    /// Just before Terraform starts. An apply whose steps will not show still gets an empty record, which tells of a kill.
    pub fn start(&mut self, relays: &mut Relays, notices: &mut Notices) {
        let facts = self.facts;
        notices.tolerate(NOT_SETTLED, self.records.settle(readable(&facts.before)));
        if !facts.call.applies() {
            return;
        }
        if facts.state.path().is_none() {
            let lineage = facts.before.summary().map(|state| state.lineage.as_str()).filter(|it| !it.is_empty());
            notices.tolerate(NOT_SETTLED, self.records.note_lineage(lineage));
        }
        let mut has_scribe = false;
        let record = Record::create(&self.records.dir, &facts.id, |file| {
            if relays.has_stdout() && !facts.call.is_on("concise") {
                has_scribe = notices.tolerate(NOT_RECORDED, self.start_scribe(relays, file)).is_some();
            }
        });
        (self.record, self.has_scribe) = (notices.tolerate(NOT_RECORDED, record), has_scribe);
    }

    fn start_scribe(&self, relays: &mut Relays, record: &File) -> Result<()> {
        let facts = self.facts;
        let instructions = Instructions {
            expected: facts.expected_output(),
            held: held(facts),
            start: start(facts),
            dir: self.records.dir.clone().into(),
            has_room: fs::room::check(&self.records.dir).is_ok(),
        };
        relays.add_scribe(&serde_json::to_vec(&instructions)?, record)
    }

    /// An entry that does not come from the output.
    fn note(&mut self, entry: RecordEntry, notices: &mut Notices) {
        if let Some(record) = &self.record {
            notices.tolerate(NOT_RECORDED, record.add(&entry));
        }
        self.entries.push(entry);
    }

    /// Why it cannot be known what this apply did, and the words for that.
    fn gap(&self, ending: &Ending) -> Option<(GapCause, Notice)> {
        let facts = self.facts;
        // A hosted run is saved by its host, and prints in that one's words.
        if !facts.call.applies() || facts.state.is_hosted() {
            return None;
        }
        let recover = facts.state.tfshim(facts.ctx, "recover");
        if ending.outcome.shows_steps {
            let (reported, seen) = self.steps.disagreement().filter(|_| ending.outcome.succeeded())?;
            let words =
                |Totals { add, change, destroy, .. }| format!("{add} added, {change} changed, {destroy} destroyed");
            let notice = Notice::warning("this apply's steps do not add up, so its record cannot be trusted:")
                .with_evidence([
                    format!("Terraform counted {}", words(reported)),
                    format!("tfshim read {}", words(seen)),
                ])
                .with_remedy(format_args!(
                    "If a new plan shows no changes, all is saved. Then run: {recover} --forget"
                ));
            return Some((GapCause::Miscounted, notice));
        }
        let has_failed_midway = ending.transcript.has_crashed()
            || ending.transcript.may_have_failed_to_save
            || ending.is_state_damaged(facts);
        let is_clean = ending.outcome.end != End::Killed && !has_failed_midway;
        if is_clean || ending.outcome.succeeded() || ending.outcome.wrote == Wrote::Nothing {
            return None;
        }
        let notice = Notice::warning(
            "this apply did not end cleanly and was not recorded, so what the state lacks cannot be known",
        )
        .with_remedy(format_args!("Before you apply again, run: {recover} --adopt"));
        Some((GapCause::NotRecorded, notice))
    }

    /// For a plan that creates something, which an apply that is not on record may have created already.
    fn warn_of_gaps(&self) -> Option<Notice> {
        let mut gaps = self.records.compare(None).ok()?.gaps;
        // Such an apply has completed, and one that is still stopping holds the lock.
        gaps.retain(|gap| !matches!(gap.cause, GapCause::Miscounted | GapCause::StillStopping));
        let recover = self.facts.state.tfshim(self.facts.ctx, "recover --adopt");
        (!gaps.is_empty()).then(|| {
            Notice::warning("it cannot be known whether what this plan creates exists already:")
                .with_evidence(gaps.iter().map(Gap::to_string))
                .with_remedy(format_args!("To avoid duplicates, stop here and run: {recover}"))
        })
    }

    /// Adds this run's steps, and strikes out what is now known to be saved.
    fn account(&self, tally: &mut Tally, ending: &Ending) {
        let facts = self.facts;
        // What an import block names is refreshed too, although it is not in the state until the plan is applied.
        let has_applied = facts.call.applies() && !facts.call.only_refreshes() && ending.outcome.succeeded();
        for (address, in_state) in self.steps.found.iter().filter(|(_, in_state)| has_applied || in_state.is_none()) {
            tally.confirm(address, in_state.as_ref());
        }
        tally.extend(self.entries.iter().cloned());
        let after = readable(ending.after);
        // Where the state was not read, Terraform's own word that it saved has to do.
        let says_saved = ending.outcome.end != End::Killed && !ending.transcript.may_have_failed_to_save;
        if ending.outcome.succeeded() || (says_saved && after.is_none() && !ending.is_state_damaged(facts)) {
            for (address, in_state) in &self.steps.done {
                tally.confirm(address, in_state.as_ref());
            }
        }
        if facts.writes_state() && ending.outcome.wrote != Wrote::Nothing && (after.is_some() || says_saved) {
            tally.add(RecordEntry::Serial { expected: after.map(|after| after.serial) });
        }
        if let Some(after) = after {
            tally.settle(after);
        }
        if let Some((before, after)) = ending.summaries() {
            let is_new =
                |address: &str| self.steps.done.contains_key(address) && !self.steps.imported.contains(address);
            tally.note_arrivals(arrivals(before, after).filter(|(address, _)| !is_new(address)));
        }
    }

    /// What this run has left unsaved.
    fn report(&self, unsaved: &Unsaved, is_on_record: bool) -> Notice {
        let addresses = unsaved.addresses();
        let warning =
            Notice::warning(format_args!("the state lacks part of what this run did ({}):", unsaved.counts()));
        if is_on_record {
            let recover = self.facts.state.tfshim(self.facts.ctx, "recover --adopt");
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
        let Some(record) = &self.record else { return };
        // An interrupt may yet keep the verdict from coming.
        let settled = match stage {
            Stage::Exited(exit) if !self.has_scribe && self.facts.call.succeeded(exit.status) => record.seal_empty(),
            Stage::CouldNotStart => fs::remove(record.path()),
            _ => Ok(()),
        };
        notices.tolerate(NOT_SETTLED, settled);
    }

    fn observe(&mut self, event: &Event, _: &Transcript, notices: &mut Notices) {
        self.entries.extend(self.steps.observe(event));
        if matches!(event, Event::PlanEnded(Some(totals)) if totals.add > 0) && self.facts.is_guarded() {
            notices.extend(self.warn_of_gaps());
        }
    }

    fn verdict(&mut self, ending: &Ending, _: &mut RunEntry, notices: &mut Notices) {
        let facts = self.facts;
        let mut refused = Vec::new();
        let was_cut_short = ending.outcome.end == End::Killed || ending.exit.interrupts > 0;
        // A creation that fails may leave a tainted object, which is lost if the state is not saved.
        if !was_cut_short && !ending.transcript.has_crashed() && !ending.transcript.may_have_failed_to_save {
            for address in std::mem::take(&mut self.steps.creating) {
                self.note(RecordEntry::Failed { address: address.clone() }, notices);
                refused.push(address);
            }
        }
        if let Some((cause, notice)) = self.gap(ending) {
            self.note(RecordEntry::Unknown(Gap { run: Some(facts.id.clone()), cause }), notices);
            notices.push(notice);
        }
        let mut is_on_record = true;
        if !self.entries.is_empty() || !self.records.is_empty() {
            let own = self.record.as_ref().map(Record::path);
            let rewritten = self.records.rewrite(own, |tally| self.account(tally, ending));
            is_on_record = rewritten.is_ok() || self.record.as_ref().is_some_and(|record| record.holds(&self.entries));
            notices.tolerate(NOT_SETTLED, rewritten);
        }
        self.record = None;

        if ending.outcome.is_complete {
            if !self.steps.imported.is_empty() && super::unsaved(facts.ctx, &facts.state).created.is_empty() {
                notices.extend(imports::spent_files(facts.ctx.project_dir(), &facts.state.label));
            }
            return;
        }
        let mut own = Tally::default();
        self.account(&mut own, ending);
        let unsaved = Unsaved { gaps: Default::default(), ..own.unsaved() };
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
    Notice::note(format_args!("in flight when the apply failed: {}", first_few_in_a_line(addresses)))
}

/// The IDs in the state before an apply.
fn held(facts: &Facts) -> BTreeMap<String, Id> {
    let instances = readable(&facts.before).filter(|_| facts.call.applies()).into_iter().flat_map(|it| &it.instances);
    instances.map(|(address, instance)| (address.clone(), instance.id.clone())).collect()
}

fn start(facts: &Facts) -> Start {
    Start {
        // A run that waits for the lock starts from another state than was read.
        serial: facts.before.summary_or_nothing().filter(|it| !it.is_encrypted && !facts.is_shared).map(|it| it.serial),
        saves_every_step: facts.state.path().is_some() && facts.binary.flavor == Flavor::Terraform,
    }
}

/// Its resources, unless it is damaged, encrypted or unread.
fn readable(backup: &Backup) -> Option<&Summary> {
    backup.summary().filter(|summary| !summary.is_encrypted)
}
