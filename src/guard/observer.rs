//! When each of the guard's checks is made. What it remembers of a run is in `books`.

use std::path::PathBuf;

use anyhow::Result;

use super::aftermath::Aftermath;
use super::books::{self, Books};
use super::hold::Stop;
use super::review::{self, Finding, Kind, Request, Review, Subject};
use super::reviewer::{self, Reviewer};
use super::versions::{Upgrade, Versions};
use super::{migration, stored, strict};
use crate::driver::{self, Capability};
use crate::ledger::{Hold, Milestone, RunEntry};
use crate::project::modules;
use crate::run::{End, Ending, Facts, Notice, Notices, Observer, Transcript};
use crate::terraform::address;
use crate::terraform::output::Event;
use crate::terraform::plan::{Action, Plan};
use crate::terraform::state::Content;

/// The blank line above our block, the question with its explanation, and the line for the answer.
const PROMPT_ROWS: usize = 6;
/// The same blank line, and the shell's prompt or the first progress line.
const CLOSING_ROWS: usize = 2;

pub struct Guard<'a> {
    facts: &'a Facts<'a>,
    versions: Versions,
    request: Request,
    /// A local state that no backup has read, as before a `plan`.
    file: Option<Content>,
    reviewer: Reviewer<'a>,
    aftermath: Aftermath<'a>,
    /// `None` until the plan has been reviewed.
    findings: Option<Vec<Finding>>,
    hold_of_saved_plan: Option<Hold>,
}

impl<'a> Guard<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let Facts { ctx, call, binary, state, .. } = facts;
        let versions = Versions {
            product: binary.flavor.product().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: facts.provider_versions.clone(),
            modules: modules::versions(ctx),
        };
        let var_files = match &facts.saved_plan {
            Some(saved) => reviewer::var_files_of_saved_plan(&facts.journal(), saved.sha256.clone()),
            None => Some(facts.given_var_files.clone()),
        };
        let addresses =
            |flag| call.values(flag).map(|it| address::normalize(&it.to_string_lossy()).into_owned()).collect();
        let request = Request {
            replacing: addresses("replace"),
            targets: addresses("target"),
            is_targeted: call.is_targeted(),
            applies_saved_plan: facts.saved_plan.is_some(),
            is_unattended: call.approves_itself(),
        };
        let file = match state.path() {
            Some(path) if facts.before.content().is_none() && facts.makes_or_applies_a_plan() => {
                Content::of_file(path).ok()
            }
            _ => None,
        };
        let reviewer = Reviewer::gather(ctx, binary, state, content(facts, &file), &versions, var_files);
        Self {
            facts,
            reviewer,
            aftermath: Aftermath::new(facts),
            versions,
            request,
            file,
            findings: None,
            hold_of_saved_plan: None,
        }
    }

    /// What an unattended run stops for. `None` too until the plan has been reviewed, and if it could not be read.
    pub fn stop(&self) -> Option<Stop> {
        let findings = self.findings.as_deref().filter(|_| self.request.is_unattended && self.facts.is_guarded())?;
        Stop::of(self.facts, findings)
    }

    /// Known after `check`.
    pub fn hold_of_saved_plan(&self) -> Option<Hold> {
        self.hold_of_saved_plan
    }

    /// For a run whose arguments do not show that nobody will be asked. Call it before the plan is reviewed.
    pub fn set_unattended(&mut self) {
        self.request.is_unattended = true;
    }

    pub fn has_stakes(&self) -> bool {
        has_stakes(self.facts)
    }

    fn review_printed(
        &mut self,
        transcript: &Transcript,
        rows_to_come: usize,
        saved: Option<(PathBuf, Plan)>,
        notices: &mut Notices,
    ) {
        let call = self.facts.call;
        let subject = Subject {
            plan: saved.as_ref().map_or(&transcript.plan, |(_, plan)| plan),
            request: &self.request,
            refreshed: (transcript.has_plan && !call.is_on("concise")).then_some(&transcript.refreshed),
            refreshes_all: self.facts.refreshes_all(),
            state: content(self.facts, &self.file),
        };
        let Review { mut findings, minor } = match &saved {
            Some((path, _)) => self.reviewer.review_saved(path, subject),
            None => self.reviewer.review(subject),
        };
        let mut block = self.block(&findings);
        block.extend(unchecked(transcript, subject, saved.is_some()));
        if let Some(cursor) = transcript.cursor {
            let own_rows: usize = block.iter().map(|notice| notice.to_string().lines().count()).sum();
            let recap = review::recap(&minor, &transcript.plan, cursor, rows_to_come + own_rows);
            block.extend(recap.iter().map(|recap| self.reviewer.wording().notice(recap)));
            findings.extend(recap);
        }
        self.announce(findings, block, notices);
    }

    fn block(&self, findings: &[Finding]) -> Vec<Notice> {
        let mut block: Vec<Notice> = findings.iter().map(|finding| self.reviewer.wording().notice(finding)).collect();
        let is_named = findings.iter().any(|finding| matches!(finding.kind, Kind::Upgrade { .. }));
        let upgrade = self.reviewer.known.upgrade.as_ref().filter(|_| !is_named && !self.facts.call.destroys());
        block.extend(upgrade.and_then(Upgrade::of_programs).map(Notice::note));
        block
    }

    fn announce(&mut self, findings: Vec<Finding>, block: Vec<Notice>, notices: &mut Notices) {
        if self.facts.is_guarded() {
            // The user may run `tfshim guard show` while Terraform waits for an answer.
            if !findings.is_empty() {
                self.facts.journal().note(stored::note(Some(&findings)));
            }
            notices.extend(block);
        }
        self.findings = Some(findings);
    }

    /// For a plan that no prompt followed.
    fn review_at_the_end(&mut self, ending: &Ending, notices: &mut Notices) {
        let (facts, transcript, succeeded) = (self.facts, ending.transcript, ending.outcome.succeeded());
        let mut saved = None;
        if let Some(out) = facts.plan_saved_to().filter(|_| succeeded) {
            let plan = if transcript.has_plan || !facts.is_guarded() {
                fs_err::File::open(&out).ok().and_then(|file| Plan::from_archive(file).ok())
            } else {
                notices.tolerate("the plan was not checked", driver::plan::read(facts.ctx, facts.binary, &out))
            };
            saved = plan.map(|plan| (out, plan));
        }
        if transcript.has_plan || saved.is_some() {
            self.review_printed(transcript, CLOSING_ROWS, saved, notices);
        } else if succeeded && facts.is_guarded() {
            notices.extend(self.block(&[]));
            if ending.exit.is_watched {
                notices.extend(self.unread());
            }
        }
    }

    /// For output in which no plan was found.
    fn unread(&self) -> Option<Notice> {
        let expects_changes = !self.facts.call.is_on("refresh-only");
        expects_changes.then(|| Notice::note("this plan was not checked: no plan was found in the output"))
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
        notices.extend(migration::warnings(facts));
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
            let subject = Subject::unseen(plan, &self.request, content(facts, &self.file));
            let findings = self.reviewer.review_saved(&saved.path, subject).findings;
            let block = self.block(&findings);
            self.announce(findings, block, notices);
        }
        let Some(findings) = &self.findings else { return strict::ensure_checked_or_accepted(facts.ctx, facts.call) };
        let Some(stop) = Stop::of_saved_plan(facts, findings) else { return Ok(()) };
        notices.extend(stop.is_accepted().then(|| stop.acceptance()));
        let is_accepted = stop.is_accepted() || strict::is_accepted(facts.ctx, &saved.path)?;
        self.hold_of_saved_plan = Some(if is_accepted { Hold::Accepted } else { Hold::Stopped });
        if is_accepted { Ok(()) } else { Err(stop.refusal_of_saved_plan(facts.ctx, &saved.path)) }
    }

    fn observe(&mut self, event: &Event, transcript: &Transcript, notices: &mut Notices) {
        let (facts, call) = (self.facts, self.facts.call);
        if transcript.is_first_step(event) && !facts.is_shared {
            books::note_removals(facts, transcript, &self.reviewer.known.inventory);
        }
        if self.findings.is_some() || !call.applies() || facts.saved_plan.is_some() {
            return;
        }
        match event {
            Event::Prompt if transcript.has_plan => self.review_printed(transcript, PROMPT_ROWS, None, notices),
            Event::Prompt if facts.is_guarded() => notices.extend(self.unread()),
            Event::PlanEnded(_) if call.approves_itself() => {
                self.review_printed(transcript, CLOSING_ROWS, None, notices)
            }
            // Before 1.1 the question comes line by line, so its first line is on the screen before `Prompt`.
            Event::PlanEnded(_) if !facts.binary.can(facts.ctx, Capability::SingleProcess) => {
                self.review_printed(transcript, PROMPT_ROWS, None, notices)
            }
            _ => {}
        }
    }

    fn verdict(&mut self, ending: &Ending, entry: &mut RunEntry, notices: &mut Notices) {
        let facts = self.facts;
        if ending.outcome.end == End::LockedOut {
            return;
        }
        if self.findings.is_none() && facts.makes_or_applies_a_plan() && facts.saved_plan.is_none() {
            self.review_at_the_end(ending, notices);
        }
        let mut said = Notices::default();
        let lost = self.aftermath.report(ending, &self.reviewer, &mut said);
        said.extend(migration::ways_back(facts, ending));
        if facts.is_guarded() {
            notices.extend(said);
        }
        let books = Books {
            facts,
            ending,
            before: content(facts, &self.file),
            findings: self.findings.as_deref(),
            lost: &lost,
        };
        entry.run.modules.clone_from(&self.versions.modules);
        books.enter(std::mem::take(&mut self.reviewer.known.inventory), &self.reviewer.memory, entry);
    }
}

fn unchecked(transcript: &Transcript, subject: Subject, is_saved: bool) -> Option<Notice> {
    let creates = subject.plan.changes.iter().any(|change| change.action == Action::Create);
    if !is_saved && !transcript.adds_up() {
        Some(Notice::note(
            "some changes were not checked: those that could be read do not add up to the \"Plan:\" line",
        ))
    } else if creates && !subject.shows_vanishing() {
        Some(Notice::note("this plan was not checked for resources that no longer exist: -concise hides the refresh"))
    } else {
        None
    }
}

/// Whether any plan for this state could stop an unattended run. True if the state has not been read.
pub fn has_stakes(facts: &Facts) -> bool {
    let Facts { ctx, state, .. } = facts;
    match content(facts, &None) {
        _ if !facts.is_guarded() => false,
        Some(Content::Absent | Content::Empty) => false,
        Some(Content::Whole(summary)) if !summary.is_encrypted => {
            let rules = reviewer::rules(ctx, state, facts.journal().last(&Milestone::Applied).as_ref());
            summary.instances.iter().any(|(address, it)| rules.is_at_stake(address, it.has_data_attribute))
        }
        _ => true,
    }
}

/// The state from before the run, unless another run was at work on it.
fn content<'a>(facts: &'a Facts, file: &'a Option<Content>) -> Option<&'a Content> {
    if facts.is_shared { None } else { facts.before.content().or(file.as_ref()) }
}
