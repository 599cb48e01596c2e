//! The guard's view of a run: when each of its checks is made.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::abandoned::abandoned;
use super::aftermath::Aftermath;
use super::inventory::Inventory;
use super::inventory_update::{InventoryUpdate, StateSeen};
use super::review::{self, Finding, Subject};
use super::reviewer::{self, Reviewer};
use super::transcript::Transcript;
use super::var_files::VarFiles;
use super::versions::{Since, Versions};
use super::{strict, wording};
use crate::config::GuardMode;
use crate::driver;
use crate::run::journal::Journal;
use crate::run::{Ending, Facts, Notice, Notices, Observer};
use crate::terraform::Subcommand;
use crate::terraform::output::Event;
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::Content;

/// The blank line above our block, the question with its explanation, and the line for the answer.
const PROMPT_ROWS: usize = 6;
/// The same blank line, and the shell's prompt or the first progress line.
const CLOSING_ROWS: usize = 2;
const NOT_RECORDED: &str = "the journal was not updated";

pub struct Guard<'a> {
    facts: &'a Facts<'a>,
    started: Timestamp,
    versions: Versions,
    var_files: VarFiles,
    /// A local state that no backup has read, as before a `plan`.
    file: Option<Content>,
    reviewer: Reviewer<'a>,
    aftermath: Aftermath<'a>,
    transcript: Transcript,
    /// `None` until the plan has been reviewed.
    findings: Option<Vec<Finding>>,
}

impl<'a> Guard<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let Facts { ctx, call, binary, state, .. } = facts;
        let versions = Versions {
            product: binary.flavor.product().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
        };
        let var_files = match &facts.saved_plan {
            Some(saved) => VarFiles::of_plan(&facts.journal(), &saved.path),
            None => VarFiles::of_call(ctx, call),
        };
        let file = match state.path() {
            Some(path) if facts.before.content().is_none() && plans(facts) => Content::of_file(path).ok(),
            _ => None,
        };
        let reviewer = Reviewer::gather(ctx, binary, state, content(facts, &file), &versions, &var_files);
        Self {
            facts,
            started: Timestamp::now(),
            reviewer,
            aftermath: Aftermath::new(facts),
            versions,
            var_files,
            file,
            transcript: Transcript::default(),
            findings: None,
        }
    }

    fn review_printed(&mut self, rows_to_come: usize, saved: Option<(PathBuf, Plan)>, notices: &mut Notices) {
        let call = self.facts.call;
        self.transcript.plan.is_destroy = call.destroys() || call.is_on("destroy");
        self.transcript.plan.is_refresh_only = call.is_on("refresh-only");
        let replacing: Vec<String> = call.values("replace").map(|it| it.to_string_lossy().into_owned()).collect();
        let subject = Subject {
            plan: saved.as_ref().map_or(&self.transcript.plan, |(_, plan)| plan),
            refreshed: (self.transcript.has_plan && !call.is_on("concise")).then_some(&self.transcript.refreshed),
            refreshes_all: self.refreshes_all(),
            state: content(self.facts, &self.file),
            replacing: &replacing,
        };
        let mut findings = match &saved {
            Some((path, _)) => self.reviewer.review_saved(path, subject),
            None => review::review(subject, &self.reviewer.known),
        };
        let mut block = self.block(&findings);
        block.extend(self.unchecked(subject, saved.is_some()));
        if !subject.plan.is_destroy
            && let Some(cursor) = self.transcript.cursor
        {
            let own_rows: usize = block.iter().map(|notice| notice.to_string().lines().count()).sum();
            let recap = review::recap(&self.transcript.plan.changes, &findings, cursor, rows_to_come + own_rows);
            block.extend(recap.iter().map(|recap| self.reviewer.wording().notice(recap)));
            findings.extend(recap);
        }
        self.announce(findings, block, notices);
    }

    fn block(&self, findings: &[Finding]) -> Vec<Notice> {
        let mut block: Vec<Notice> = findings.iter().map(|finding| self.reviewer.wording().notice(finding)).collect();
        let is_named = findings.iter().any(|finding| matches!(finding, Finding::Upgrade { .. }));
        if let Some(upgrade) = &self.reviewer.known.upgrade
            && !(is_named || upgrade.since == Since::StateWritten || self.facts.call.destroys())
        {
            block.push(Notice::note(upgrade));
        }
        block
    }

    fn announce(&mut self, findings: Vec<Finding>, block: Vec<Notice>, notices: &mut Notices) {
        if self.facts.is_guarded() {
            // The user may look the rest up while Terraform waits for an answer. Otherwise the write can wait.
            if block.iter().any(wording::is_cut) {
                notices.tolerate(NOT_RECORDED, reviewer::keep_findings(&self.facts.journal(), &findings));
            }
            notices.extend(block);
        }
        self.findings = Some(findings);
    }

    fn unchecked(&self, subject: Subject, is_saved: bool) -> Option<Notice> {
        let creates = subject.plan.changes.iter().any(|change| change.action == Action::Create);
        if !is_saved && !self.transcript.adds_up() {
            Some(Notice::note(
                "some changes were not checked: those that could be read do not add up to the \"Plan:\" line",
            ))
        } else if creates && !subject.shows_vanishing() {
            Some(Notice::note(
                "this plan was not checked for resources that no longer exist: -concise hides the refresh",
            ))
        } else {
            None
        }
    }

    fn refreshes_all(&self) -> bool {
        let call = self.facts.call;
        !call.is_targeted() && call.switch("refresh") != Some(false) && !call.is_on("concise")
    }

    /// For a plan that no prompt followed.
    fn review_at_the_end(&mut self, ending: &Ending, notices: &mut Notices) {
        let Facts { ctx, call, binary, state, .. } = self.facts;
        let succeeded = ending.succeeded(self.facts);
        // A plan that went to a pipe or a device cannot be read back.
        let out = call.value("out").map(|out| ctx.dir.join(out)).filter(|out| succeeded && out.is_file());
        let mut saved = None;
        if !state.is_hosted()
            && let Some(out) = out
        {
            notices.tolerate(NOT_RECORDED, self.var_files.record_plan(&self.facts.journal(), &out));
            let plan = if self.transcript.has_plan || !self.facts.is_guarded() {
                fs_err::File::open(&out).ok().and_then(|file| Plan::from_archive(file).ok())
            } else {
                notices.tolerate("the plan was not checked", driver::plan::read(ctx, binary, &out))
            };
            saved = plan.map(|plan| (out, plan));
        }
        if !self.transcript.has_plan && call.applies() && succeeded && ending.outcome.is_watched {
            self.transcript.take_steps_for_plan();
        }
        if self.transcript.has_plan || saved.is_some() {
            self.review_printed(CLOSING_ROWS, saved, notices);
        } else if succeeded && self.facts.is_guarded() {
            notices.extend(self.block(&[]));
            if ending.outcome.is_watched {
                notices.extend(self.unread());
            }
        }
    }

    /// For output in which no plan was found.
    fn unread(&self) -> Option<Notice> {
        let call = self.facts.call;
        let expects_changes = !call.is_on("refresh-only") && !call.destroys() && !call.is_on("destroy");
        expects_changes.then(|| Notice::note("this plan was not checked: no plan was found in the output"))
    }

    fn is_empty_plan(&self) -> bool {
        let Transcript { plan, has_plan, refreshed, .. } = &self.transcript;
        let is_whole = self.refreshes_all() && !plan.is_destroy && !plan.is_refresh_only && !refreshed.is_empty();
        *has_plan && is_whole && plan.changes.is_empty() && self.transcript.adds_up()
    }

    fn record_success(&self, ending: &Ending) -> Result<()> {
        let (facts, journal) = (self.facts, self.facts.journal());
        let only_refreshes = facts.call.only_refreshes() || facts.plan().is_some_and(|plan| plan.is_refresh_only);
        // What a partial apply left out has yet to meet the new versions. 0.13 may exit 0 when interrupted.
        let is_partial = facts.call.is_targeted() || facts.plan().is_some_and(|plan| plan.is_targeted);
        if facts.call.applies() && !only_refreshes && !is_partial && ending.outcome.interrupts == 0 {
            self.versions.record_apply(&journal)?;
            self.var_files.record_apply(facts.ctx, &facts.state)?;
        }
        if facts.writes_state() { self.versions.record_write(&journal) } else { Ok(()) }
    }

    /// For the sake of an apply that is killed: what it was to remove may be gone, and nothing else.
    fn note_removals(&self) -> Result<()> {
        let facts = self.facts;
        let printed = (self.transcript.has_plan && self.transcript.adds_up()).then_some(&self.transcript.plan);
        let Some(plan) = facts.plan().or(printed) else { return Ok(()) };
        let mut inventory = Inventory { updated: Timestamp::now(), ..self.reviewer.known.inventory.clone() };
        if let Some(before) = facts.before.summary() {
            inventory.see(before.instances.keys(), inventory.updated, facts.before.id());
        }
        inventory.allow_removals(plan, &[Action::Delete, Action::Forget, Action::Replace]);
        if inventory.resources.is_empty() { Ok(()) } else { inventory.keep(&facts.journal()) }
    }

    fn update_inventory(&mut self, ending: &Ending, lost: &[String]) -> Result<()> {
        let facts = self.facts;
        let mut inventory = std::mem::take(&mut self.reviewer.known.inventory);
        let was_empty = inventory.resources.is_empty();
        let update = InventoryUpdate {
            now: Timestamp::now(),
            call: facts.call,
            succeeded: ending.succeeded(facts) && ending.outcome.interrupts == 0,
            before: StateSeen { content: content(facts, &self.file), snapshot: facts.before.id() },
            after: StateSeen { content: ending.after.content(), snapshot: ending.after.id() },
            transcript: &self.transcript,
            refreshed_all: self.refreshes_all() && !self.transcript.refreshed.is_empty(),
            is_watched: ending.outcome.is_watched,
            reviewed: self
                .findings
                .as_deref()
                .map(|findings| (facts.plan().unwrap_or(&self.transcript.plan), findings)),
            lost,
        };
        update.apply_to(&mut inventory);
        // A snapshot from after this time is another run's, which may have overlapped with a plan.
        let stored = ending.after.id().and_then(|id| id.time()).unwrap_or_default();
        inventory.updated = if facts.writes_state() { update.now.max(stored) } else { self.started };
        if !(was_empty && inventory.resources.is_empty()) {
            inventory.keep(&facts.journal())?;
        }
        // A migration empties its sources, and `state mv -state-out` fills another state.
        if update.succeeded {
            for (other, _) in &facts.others {
                let unknown = Inventory { updated: update.now, ..Inventory::default() };
                unknown.keep(&Journal::of(&facts.ctx.paths, &other.key))?;
            }
        }
        Ok(())
    }
}

impl Observer for Guard<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        let facts = self.facts;
        if !facts.is_guarded() {
            return Ok(());
        }
        if facts.writes_state() && facts.surely_uses_state() {
            notices.extend(self.versions.first_write(facts));
        }
        let Some(saved) = &facts.saved_plan else {
            notices.extend(
                self.reviewer
                    .known
                    .wrong_var_files
                    .iter()
                    .map(|files| self.reviewer.wording().wrong_var_files(files, &[])),
            );
            return Ok(());
        };
        if let Some(plan) = &saved.plan {
            let findings = self.reviewer.review_saved(&saved.path, Subject::unseen(plan, content(facts, &self.file)));
            let block = self.block(&findings);
            self.announce(findings, block, notices);
        }
        if facts.ctx.config.guard.mode == GuardMode::Strict {
            strict::ensure_accepted(facts.ctx, &saved.path, self.findings.as_deref())?;
        }
        Ok(())
    }

    fn observe(&mut self, event: &Event, notices: &mut Notices) {
        if matches!(event, Event::Began(_)) && !self.transcript.has_begun && !self.facts.is_shared {
            notices.tolerate(NOT_RECORDED, self.note_removals());
        }
        self.transcript.add(event);
        let call = self.facts.call;
        if self.findings.is_some() || !call.applies() || self.facts.saved_plan.is_some() {
            return;
        }
        match event {
            Event::Prompt if self.transcript.has_plan => self.review_printed(PROMPT_ROWS, None, notices),
            Event::Prompt if self.facts.is_guarded() => notices.extend(self.unread()),
            Event::PlanEnded(_) if call.is_on("auto-approve") => self.review_printed(CLOSING_ROWS, None, notices),
            _ => {}
        }
    }

    fn verdict(&mut self, ending: &Ending, notices: &mut Notices) {
        let facts = self.facts;
        let succeeded = ending.succeeded(facts);
        if succeeded && facts.surely_uses_state() {
            notices.tolerate(NOT_RECORDED, self.record_success(ending));
        }
        if succeeded {
            let forget = |state| VarFiles::forget(facts.ctx, state);
            notices.tolerate(NOT_RECORDED, abandoned(facts, ending).into_iter().try_for_each(forget));
        }
        if !succeeded && ending.progress.lock_error.is_some() {
            return;
        }
        if self.findings.is_none() && plans(facts) && facts.saved_plan.is_none() {
            self.review_at_the_end(ending, notices);
        }
        if succeeded && facts.call.command == Subcommand::Plan && self.is_empty_plan() {
            notices.tolerate(NOT_RECORDED, self.versions.record_empty_plan(&facts.journal()));
        }
        let mut said = Notices::default();
        let lost = self.aftermath.report(ending, &self.transcript, &mut said);
        if facts.is_guarded() {
            notices.extend(said);
        }
        if let Some(findings) = &self.findings {
            notices.tolerate(NOT_RECORDED, reviewer::keep_findings(&facts.journal(), findings));
        }
        if succeeded || !facts.is_shared {
            notices.tolerate(NOT_RECORDED, self.update_inventory(ending, &lost));
        }
    }
}

fn plans(facts: &Facts) -> bool {
    facts.call.command == Subcommand::Plan || facts.call.applies()
}

/// The state from before the run, unless another run was at work on it.
fn content<'a>(facts: &'a Facts, file: &'a Option<Content>) -> Option<&'a Content> {
    if facts.is_shared { None } else { facts.before.content().or(file.as_ref()) }
}
