//! Terraform's output for people, in which other programs write too: sign-in programs, actions, and the authors of
//! messages and values.
//!
//! So no such line may decide how later lines are read. The plan, the steps and the errors are read independently,
//! and an imitation is told by what it disagrees with: a step by the plan, a plan by its totals, and an error
//! by the run going on.

use super::error_reader::ErrorReader;
use super::event::{Event, Operation};
use super::line::{Line, PlacedEvents};
use super::plan_reader::{Completeness, PlanReader};
use super::progress::{ProgressKind, ProgressLine};
use super::step_history::StepHistory;
use super::totals::Totals;
use crate::terraform::plain_text::is_log;

/// Which kind of `ExpectedPlan` the run has.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum PlanSource {
    #[default]
    Unknown,
    Printed,
    Saved,
}

#[derive(Default)]
pub(super) struct TextReader {
    pub source: PlanSource,
    pub steps: StepHistory,
    pub errors: ErrorReader,
    plan: PlanReader,
    /// A progress line whose ID goes on in the next line.
    unfinished: Option<ProgressLine>,
    /// "Apply complete!", if no step has followed it.
    completed: Option<Totals>,
    has_begun: bool,
    has_run_provisioner: bool,
    /// The last thing that Terraform did was a refresh, or the end of an apply.
    may_print_outputs: bool,
}

impl TextReader {
    pub fn read(&mut self, line: &Line, found: &mut PlacedEvents) {
        let progress = line.is_at_left_edge().then(|| self.progress_in(line)).flatten();
        if let Some(progress) = progress.filter(|progress| self.is_terraforms(progress)) {
            self.begin_progress(progress, line, found);
            return;
        }
        if self.unfinished.is_none() && is_log(line.text.as_bytes()) {
            return;
        }
        if let Some(progress) = &mut self.unfinished {
            progress.add_line(line);
            if !progress.wants_more() {
                self.close_progress(found);
            }
        }
        if self.source != PlanSource::Saved {
            self.read_plan(line, found);
        }
        self.errors.read(line, found);
        if line.is_at_left_edge() {
            self.read_message(line, found);
        }
    }

    /// For stderr, and for the text between the lines of `-json`.
    pub fn read_errors_only(&mut self, line: &Line, found: &mut PlacedEvents) {
        if !is_log(line.text.as_bytes()) {
            self.errors.read(line, found);
        }
    }

    pub fn finish(&mut self, found: &mut PlacedEvents) {
        self.close_progress(found);
        self.plan.finish(found);
        found.extend(self.completed.take().map(|totals| (0, Event::Completed(totals))));
        self.errors.finish(found);
    }

    fn progress_in(&self, line: &Line) -> Option<ProgressLine> {
        // In colour there is no need to guess, and a log or an error may quote anything.
        let may_guess = !line.raw.contains('\x1b') && !is_log(line.text.as_bytes()) && !line.text.starts_with("Error");
        ProgressLine::parse(line).or_else(|| {
            let guess = may_guess.then(|| ProgressLine::parse_after_plain_text(line))??;
            self.steps.is_planned(&guess.address).then_some(guess)
        })
    }

    fn is_terraforms(&self, progress: &ProgressLine) -> bool {
        let has_plan = self.source == PlanSource::Saved || self.plan.is_confirmed();
        if progress.kind == ProgressKind::Refreshing {
            return self.source != PlanSource::Saved && !(has_plan && self.has_begun) && !self.is_quoting();
        }
        let is_creation = progress.kind == ProgressKind::Done(Operation::Create);
        if (self.plan.is_colored() && !progress.is_bold)
            || (is_creation && self.steps.is_repeated_by_action(&progress.address))
        {
            return false;
        }
        if self.steps.is_planned(&progress.address) {
            return true;
        }
        let is_plausible = !self.is_quoting() && (progress.is_bold || self.unfinished.is_none());
        match (self.source, self.plan.completeness()) {
            // A saved plan's list of changes need not have these.
            (PlanSource::Saved, _) => progress.is_deposed || is_import(progress.kind),
            _ if has_plan => false,
            // To drop a real step is worse than to believe a false one.
            (PlanSource::Unknown, _) | (PlanSource::Printed, Completeness::Partial) => is_plausible,
            // The plan may be in words that this version of tfshim does not know.
            (PlanSource::Printed, Completeness::Pending) => is_plausible && progress.is_bold,
            (PlanSource::Printed, Completeness::Whole) => false,
        }
    }

    /// Whether Terraform is known to be printing the text of others, which it does only when all steps are over.
    fn is_quoting(&self) -> bool {
        let is_complete = self.completed.is_some_and(|it| it.has_steps() && it.matches(self.steps.done));
        (is_complete && self.errors.is_in_outputs()) || (self.has_run_provisioner && self.errors.is_quoting_command())
    }

    fn begin_progress(&mut self, progress: ProgressLine, line: &Line, found: &mut PlacedEvents) {
        self.close_progress(found);
        self.errors.run_goes_on(found);
        self.may_print_outputs = progress.kind == ProgressKind::Refreshing;
        if progress.kind != ProgressKind::Refreshing {
            self.plan.begin_apply(line, found);
            (self.has_begun, self.completed) = (true, None);
            self.has_run_provisioner |= progress.kind == ProgressKind::Provisioning;
        }
        let is_complete = !progress.wants_more();
        self.unfinished = Some(progress);
        if is_complete {
            self.close_progress(found);
        }
    }

    fn close_progress(&mut self, found: &mut PlacedEvents) {
        let Some(progress) = self.unfinished.take() else { return };
        let start = progress.start;
        if let Some(mut event) = progress.into_event() {
            self.steps.record(&mut event);
            found.push((start, event));
        }
    }

    fn read_plan(&mut self, line: &Line, found: &mut PlacedEvents) {
        let known = found.len();
        self.plan.read(line, &mut self.steps, found);
        if found.len() > known {
            self.errors.run_goes_on(found);
            (self.may_print_outputs, self.completed) = (false, None);
        }
    }

    fn read_message(&mut self, line: &Line, found: &mut PlacedEvents) {
        let text = line.text;
        if let Some(totals) = Totals::of_apply(text) {
            // An action before it, or an output after it, may print the same words with other numbers.
            if totals.matches(self.steps.done) {
                self.errors.run_goes_on(found);
                self.completed = Some(totals);
            } else if !self.completed.is_some_and(|earlier| earlier.matches(self.steps.done)) {
                self.completed = Some(totals);
            }
            self.may_print_outputs = true;
        } else if text == "Outputs:" && self.may_print_outputs {
            self.errors.begin_outputs(found);
        } else if text.starts_with("Action started: ") {
            self.steps.action_started();
            if self.plan.is_confirmed() {
                self.plan.begin_apply(line, found);
                self.has_begun = true;
            }
        } else if text.starts_with("Action complete: ") || text.starts_with("Action failed: ") {
            self.steps.action_ended();
        }
    }
}

fn is_import(kind: ProgressKind) -> bool {
    matches!(kind, ProgressKind::Began(Operation::Import) | ProgressKind::Done(Operation::Import))
}
