//! Terraform's output for people. Only what starts at the left edge, outside every diagnostic, is Terraform's
//! own word: values are indented, and a provisioner's lines are prefixed.

use super::block::Block;
use super::diagnostic::ErrorText;
use super::parser::{Found, Line};
use super::progress::Progress;
use super::{Crash, Event, Totals};

const QUESTIONS: [&str; 3] =
    ["Do you want to perform these actions", "Do you really want to destroy", "Would you like to update the "];
const REFUSALS: [&str; 3] = ["Apply cancelled.", "Destroy cancelled.", "Error: Apply cancelled."];

#[derive(Default)]
pub(super) struct TextReader {
    within: Within,
    /// A plan whose totals have been read. Its changes to outputs may still follow.
    ending_plan: Option<Option<Totals>>,
    deposed_deletions: usize,
    completed: Option<Totals>,
    /// How many lines before this one were blank, and where the last of them starts.
    blank_lines: usize,
    blank_start: u64,
}

#[derive(Default)]
enum Within {
    #[default]
    Nothing,
    Progress(Progress),
    Block(Box<Block>),
    /// Diagnostics have a box only in colour, and from 0.15 on.
    BoxHeading,
    BoxedError(ErrorText),
    BoxedWarning,
    /// Nothing but other diagnostics follows an error.
    Error(ErrorText),
    Warning,
    /// A provider's panic, up to the error that names the provider.
    StackTrace,
    /// The values of the outputs, or Terraform's own panic. Both come last and may hold any text.
    Epilogue,
}

impl TextReader {
    pub fn read(&mut self, line: &Line, found: &mut Found) {
        if !matches!(self.within, Within::Progress(_)) && is_log(line.text) {
            return;
        }
        if !self.continues(line, found) {
            self.begin(line, found);
        }
        if line.text.is_empty() {
            (self.blank_lines, self.blank_start) = (self.blank_lines + 1, line.start);
        } else {
            self.blank_lines = 0;
        }
    }

    pub fn finish(&mut self, found: &mut Found) {
        self.close(found);
        self.end_plan(0, found);
        found.extend(self.completed.take().map(|totals| (0, Event::Completed(totals))));
    }

    /// Returns whether the line belongs to what an earlier line began.
    fn continues(&mut self, line: &Line, found: &mut Found) -> bool {
        let boxed = line.text.strip_prefix('│').map(|text| text.strip_prefix(' ').unwrap_or(text));
        match (&mut self.within, boxed) {
            (Within::Nothing | Within::Warning, _) => return false,
            (Within::Epilogue, _) => {}
            (Within::Progress(progress), _) => {
                progress.add_line(line);
                if !progress.wants_more() {
                    self.close(found);
                }
            }
            (Within::Block(block), _) => {
                if !block.read(line, found) {
                    self.close(found);
                    return false;
                }
            }
            (Within::BoxHeading, Some(text)) => {
                self.within = match text.strip_prefix("Error: ") {
                    Some(summary) => Within::BoxedError(ErrorText::new(summary, line.start)),
                    None => Within::BoxedWarning,
                };
            }
            (Within::BoxedError(error), Some(text)) => error.add(text),
            (Within::BoxedWarning, Some(_)) => {}
            (Within::BoxHeading | Within::BoxedError(_) | Within::BoxedWarning, None) => {
                self.close(found);
                return false;
            }
            (Within::Error(error), _) => {
                if error.may_end_after(self.blank_lines) && follows_error(line.text) {
                    self.close(found);
                    return false;
                }
                error.add(line.text);
            }
            (Within::StackTrace, _) => {
                if line.text.starts_with("Error: ") {
                    self.close(found);
                    return false;
                }
            }
        }
        true
    }

    fn begin(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        if let Some(comment) = text.strip_prefix("  # ").or_else(|| text.strip_prefix(" # ")) {
            if let Some(block) = Block::begin(comment, line, found) {
                self.within = Within::Block(Box::new(block));
            }
            return;
        }
        if text.is_empty() || text.starts_with(' ') {
            return;
        }
        if text == "Changes to Outputs:" {
            self.ending_plan.get_or_insert(None);
            return;
        }
        let gap = if self.blank_lines > 0 { self.blank_start } else { line.start };
        self.end_plan(gap, found);
        if let Some(progress) = Progress::parse(line) {
            let is_complete = !progress.wants_more();
            self.within = Within::Progress(progress);
            if is_complete {
                self.close(found);
            }
        } else if QUESTIONS.iter().any(|question| text.starts_with(question)) {
            self.within = Within::Nothing;
            found.push((gap, Event::Prompt));
        } else if REFUSALS.contains(&text) {
            found.push((line.start, Event::Declined));
        } else if let Some(mut totals) = Totals::of_plan(text) {
            totals.destroy = totals.destroy.saturating_sub(std::mem::take(&mut self.deposed_deletions));
            (self.within, self.ending_plan) = (Within::Nothing, Some(Some(totals)));
        } else if let Some(totals) = Totals::of_apply(text) {
            self.completed = Some(totals);
        } else if text.starts_with("No changes. ") {
            (self.within, self.ending_plan) = (Within::Nothing, Some(None));
        } else {
            self.begin_message(line, found);
        }
    }

    fn begin_message(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        // The commands that work on the state alone print their errors with no heading.
        let is_bare_error = text.starts_with("Error ") || text.starts_with("Failed to ");
        self.within = if let Some(summary) = text.strip_prefix("Error: ") {
            Within::Error(ErrorText::new(summary, line.start))
        } else if is_bare_error && !matches!(self.within, Within::Warning) {
            Within::Error(ErrorText::new(text, line.start))
        } else if text.starts_with("Warning: ") {
            Within::Warning
        } else if text == "╷" {
            Within::BoxHeading
        } else if text == "Outputs:" {
            Within::Epilogue
        } else if text.starts_with(STACK_TRACE) {
            found.push((line.start, Event::Crash(Crash::Provider)));
            Within::StackTrace
        } else if is_panic(text) {
            found.push((line.start, Event::Crash(Crash::Panic)));
            Within::Epilogue
        } else {
            return;
        };
    }

    fn close(&mut self, found: &mut Found) {
        match std::mem::take(&mut self.within) {
            Within::Progress(progress) => {
                let start = progress.start;
                found.extend(progress.into_event().map(|event| (start, event)));
            }
            Within::Block(block) => {
                self.deposed_deletions += usize::from(block.destroys_deposed);
                block.end(found);
            }
            Within::BoxedError(error) | Within::Error(error) => {
                let start = error.start;
                found.extend(error.events().into_iter().map(|event| (start, event)));
            }
            _ => {}
        }
    }

    fn end_plan(&mut self, place: u64, found: &mut Found) {
        found.extend(self.ending_plan.take().map(|totals| (place, Event::PlanEnded(totals))));
    }
}

const STACK_TRACE: &str = "Stack trace from the ";

fn follows_error(text: &str) -> bool {
    ["Error: ", "Warning: ", "╷", STACK_TRACE].iter().any(|heading| text.starts_with(heading)) || is_panic(text)
}

fn is_panic(text: &str) -> bool {
    text.starts_with("panic: ")
        || text.starts_with("fatal error: ")
        || (text.starts_with("!!!!") && text.contains(" CRASH "))
}

/// A line of `TF_LOG`, which starts with the date.
fn is_log(text: &str) -> bool {
    matches!(text.as_bytes(), [b'2', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'/', _, _, b'-' | b'/', ..])
}
