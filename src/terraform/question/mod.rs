//! Finds Terraform's questions in its stdout, and can take out the one for approval, so that what is left is byte for
//! byte what `-auto-approve` prints.
//!
//! Three things differ when Terraform asks: the question with its answer; the plan's warnings, which come before the
//! question instead of at the end; and before 0.15 the plan, which is not printed under `-auto-approve`.

#[cfg(test)]
mod tests;
mod warnings;

use memchr::memmem;

use super::plain_text::is_log;
use warnings::Warning;

/// How the question for approval begins, and how it ends.
pub(super) const QUESTIONS: &[&str] = &["Do you want to perform these actions", "Do you really want to destroy"];
pub(super) const INSTRUCTIONS: &str = "Only 'yes' will be accepted";
const PROMPT: &str = "  Enter a value: ";
/// The first lines of the questions that ask for a value.
const VALUES: &[&str] = &["var.", "provider."];
const OLD_PLAN: &[&str] = &["An execution plan has been generated"];
const PLAN_ENDS: &[&str] = &["Plan: ", "Changes to Outputs:"];
const WARNINGS: &[&str] = &["╷", "Warning: ", "Warnings:"];
/// The heading of a warning or an error comes after a blank line, or after this.
const BOX_START: &str = "╷";
const WARNING_HEADINGS: &[&str] = &["Warning: ", "│ Warning: "];
const UNLOCKING: &str = "Releasing state lock";
/// What can follow an apply's warnings.
const CLOSINGS: &[&str] = &["Apply complete!", "Destroy complete!", "Error: ", "│ Error: ", UNLOCKING];
/// In a step's line, which shows that a warning above it was another program's.
const STEP_WORDS: &[&str] = &["ing...", " complete after "];

const BOLD: &[u8] = b"\x1b[0m\x1b[1m";
/// More than the longest of the texts above, with any colours.
const HEAD_LIMIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// For a variable. It has been shown.
    Value,
    /// Whether to apply the plan. The caller must `hide` or `reveal` it.
    Approval,
}

/// What the approval would otherwise be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imitation {
    /// The user's command asks too, so only the question itself is held back, for a moment.
    None,
    AutoApprove,
    /// Before 0.15.
    AutoApproveWithoutPlan,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Planning,
    /// The plan's totals have been shown, so only warnings and the question can follow.
    Planned,
    /// Everything is held back until the question is complete.
    Holding,
    /// The line break that follows a hidden answer is still to be dropped.
    Answered,
    /// The plan's warnings wait for the end of the apply.
    Applying,
    /// After a line that may begin the apply's own warnings.
    Pausing,
    /// Those are held back, to be joined with the plan's.
    Closing,
    Open,
}

pub struct Curtain {
    imitation: Imitation,
    phase: Phase,
    held: Vec<u8>,
    /// Where the current line starts in `held`, and where the line of the question's first words does.
    line_start: usize,
    question_line: Option<usize>,
    /// The start of the current line, whether held or shown.
    head: Vec<u8>,
    /// What the next prompt is for, by the lines above it.
    coming: Option<Question>,
    warnings: Vec<Warning>,
}

/// What was held back, in its parts.
#[derive(Debug, Default)]
pub struct Revealed {
    pub above: Vec<u8>,
    pub question: Vec<u8>,
}

impl Curtain {
    pub fn new(imitation: Imitation) -> Self {
        let (held, head, warnings) = Default::default();
        let phase = Phase::Planning;
        Self { imitation, phase, held, line_start: 0, question_line: None, head, coming: None, warnings }
    }

    /// Takes `bytes` up to the end of the next question, or all of them, and adds to `shown` what may be shown now.
    pub fn take(&mut self, bytes: &mut &[u8], shown: &mut Vec<u8>) -> Option<Question> {
        while !bytes.is_empty() && self.phase != Phase::Open {
            let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1);
            let (taken, question) = self.take_piece(&bytes[..end], shown);
            *bytes = &bytes[taken..];
            if question.is_some() {
                return question;
            }
        }
        shown.extend_from_slice(std::mem::take(bytes));
        None
    }

    /// Whether something is held back that a notice must not come before.
    pub fn is_holding(&self) -> bool {
        self.phase == Phase::Holding
    }

    /// Drops the question, and returns what is to be shown of the text above it: all of it if `shows_plan`.
    pub fn hide(&mut self, shows_plan: bool) -> Vec<u8> {
        let Revealed { above, question } = self.reveal();
        // A question in words that we do not know has been shown, and so its line must end.
        self.phase = if question.is_empty() { Phase::Open } else { Phase::Answered };
        if shows_plan {
            return above;
        }
        let (plan, warnings) = warnings::split(&above);
        self.warnings.extend(warnings.into_iter().filter(|warning| !warning.is_of_a_check()));
        if self.imitation == Imitation::AutoApproveWithoutPlan { Vec::new() } else { plan.to_vec() }
    }

    /// Gives up all that was held back. Nothing more is.
    pub fn reveal(&mut self) -> Revealed {
        let mut above = std::mem::take(&mut self.held);
        let start = self.question_line.take().map_or(above.len(), |line| self.start_of_question(&above, line));
        (self.phase, self.line_start) = (Phase::Open, 0);
        self.head.clear();
        Revealed { question: above.split_off(start), above }
    }

    /// What is left when the stream has ended.
    pub fn finish(&mut self) -> Vec<u8> {
        self.close(if self.phase == Phase::Closing { self.held.len() } else { 0 })
    }

    /// All warnings, and then the rest of what is held. The apply's own end at `end`.
    fn close(&mut self, end: usize) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let (before, of_apply) = warnings::split(&held[..end]);
        self.phase = Phase::Open;
        [before, &warnings::join(std::mem::take(&mut self.warnings), of_apply), &held[end..]].concat()
    }

    /// From 0.15 on, the blank line above the question is its own.
    fn start_of_question(&self, held: &[u8], line: usize) -> usize {
        let words = line + memmem::find(&held[line..], b"Do you ").unwrap_or(0);
        let has_own_blank_line = self.imitation != Imitation::AutoApproveWithoutPlan;
        let before = &held[..words];
        let before = before.strip_suffix(b"\n").filter(|_| has_own_blank_line).unwrap_or(before);
        before.strip_suffix(BOLD).unwrap_or(before).len()
    }

    /// `piece` is a line or a part of one. Returns how much of it was taken.
    fn take_piece(&mut self, mut piece: &[u8], shown: &mut Vec<u8>) -> (usize, Option<Question>) {
        let known = self.head.len();
        self.head.extend(&piece[..piece.len().min(HEAD_LIMIT.saturating_sub(known))]);
        let (text, is_whole) = (text_of(&self.head), piece.ends_with(b"\n"));
        let line = Line { text: text.strip_suffix(b"\n").unwrap_or(&text), is_whole };

        let question = self.question_at(line);
        if question == Some(Question::Approval) && self.question_line.is_some() {
            // A line of the log can follow the prompt at once.
            piece = &piece[..end_of_prompt(&self.head).saturating_sub(known).min(piece.len())];
        }
        // Before 1.1, lines of the log can come between those of one question, so only its prompt ends it.
        self.coming = match self.coming {
            _ if question.is_some() => None,
            _ if line.starts_with(VALUES) => Some(Question::Value),
            _ if line.starts_with(PLAN_ENDS) => Some(Question::Approval),
            None if memmem::find(line.text, INSTRUCTIONS.as_bytes()).is_some() => Some(Question::Approval),
            coming => coming,
        };
        self.held.extend_from_slice(piece);
        self.sort(line, shown);
        if piece.ends_with(b"\n") {
            self.head.clear();
            self.line_start = self.held.len();
        } else if question.is_some() {
            // So that it is found only once.
            self.head.insert(0, b' ');
        }
        (piece.len(), question)
    }

    fn question_at(&self, line: Line) -> Option<Question> {
        let after_prompt = line.text.strip_prefix(PROMPT.as_bytes());
        let is_prompt = after_prompt.is_some_and(|rest| if rest.is_empty() { !line.is_whole } else { is_log(rest) });
        match self.phase {
            Phase::Answered | Phase::Applying | Phase::Pausing | Phase::Closing | Phase::Open => None,
            _ if self.question_line.is_some() => line.starts_with(&[PROMPT]).then_some(Question::Approval),
            // A later release may ask for approval in other words. When in doubt, the user's own stdin answers.
            _ => is_prompt.then_some(self.coming.unwrap_or(Question::Value)),
        }
    }

    /// Shows what need not be held back any longer, now that the current line is in `held`.
    fn sort(&mut self, line: Line, shown: &mut Vec<u8>) {
        match self.phase {
            Phase::Planning | Phase::Planned | Phase::Holding if line.starts_with(QUESTIONS) => {
                (self.phase, self.question_line) = (Phase::Holding, Some(self.line_start));
            }
            Phase::Holding if line.is_whole && is_log(line.text) => shown.extend(self.held.drain(self.line_start..)),
            Phase::Holding | Phase::Open => {}
            Phase::Planning | Phase::Planned => {
                let openers = match self.imitation {
                    Imitation::AutoApproveWithoutPlan => OLD_PLAN,
                    Imitation::AutoApprove if self.phase == Phase::Planned => WARNINGS,
                    Imitation::AutoApprove | Imitation::None => &[],
                };
                if line.starts_with(openers) {
                    self.phase = Phase::Holding;
                } else if line.is_blank() {
                    // Only the last blank line can belong to what follows.
                    self.release(self.line_start, shown);
                } else if !line.may_become(QUESTIONS) && !line.may_become(openers) {
                    self.phase = if line.starts_with(PLAN_ENDS) { Phase::Planned } else { self.phase };
                    self.release(self.held.len(), shown);
                }
            }
            Phase::Answered if line.is_blank() => {
                self.held.clear();
                self.phase = if self.warnings.is_empty() { Phase::Open } else { Phase::Applying };
            }
            Phase::Applying if line.is_blank() || (line.is_whole && line.starts_with(&[BOX_START])) => {
                self.phase = Phase::Pausing;
            }
            Phase::Applying if line.starts_with(&[UNLOCKING]) => shown.extend(self.close(0)),
            Phase::Answered | Phase::Applying if line.may_become(&[BOX_START, UNLOCKING]) => {}
            Phase::Answered | Phase::Applying => self.release(self.held.len(), shown),
            Phase::Pausing if line.starts_with(WARNING_HEADINGS) => self.phase = Phase::Closing,
            Phase::Pausing if line.may_become(WARNING_HEADINGS) => {}
            Phase::Pausing => shown.extend(self.close(0)),
            Phase::Closing if line.starts_with(&[UNLOCKING]) => shown.extend(self.close(self.line_start)),
            // The line above these is their own.
            Phase::Closing if line.starts_with(CLOSINGS) => {
                let above = &self.held[..self.line_start.saturating_sub(1)];
                shown.extend(self.close(memchr::memrchr(b'\n', above).map_or(0, |end| end + 1)));
            }
            Phase::Closing if line.is_foreign() => shown.extend(self.close(0)),
            Phase::Closing => {}
        }
    }

    fn release(&mut self, end: usize, shown: &mut Vec<u8>) {
        shown.extend(self.held.drain(..end));
        self.line_start = 0;
    }
}

/// The start of a line, without colours.
#[derive(Clone, Copy)]
struct Line<'a> {
    text: &'a [u8],
    is_whole: bool,
}

impl Line<'_> {
    fn is_blank(self) -> bool {
        self.is_whole && self.text.is_empty()
    }

    fn starts_with(self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.text.starts_with(start.as_bytes()))
    }

    /// A step or a prompt, and so no part of a warning.
    fn is_foreign(self) -> bool {
        let is_step = STEP_WORDS.iter().any(|words| memmem::find(self.text, words.as_bytes()).is_some());
        let ends_like_a_prompt = self.text.ends_with(b": ") || self.text.ends_with(b"? ");
        is_step || (ends_like_a_prompt && !self.is_whole && !self.starts_with(&["Warning: ", "│", " "]))
    }

    fn may_become(self, starts: &[&str]) -> bool {
        !self.is_whole && starts.iter().any(|start| start.as_bytes().starts_with(self.text))
    }
}

/// Without colour codes, even one that is cut short.
fn text_of(bytes: &[u8]) -> Vec<u8> {
    let mut parts = bytes.split(|byte| *byte == 0x1b);
    let mut text = Vec::with_capacity(bytes.len());
    text.extend_from_slice(parts.next().unwrap_or_default());
    for part in parts {
        text.extend_from_slice(memchr::memchr(b'm', part).map_or(&[], |end| &part[end + 1..]));
    }
    text
}

/// Just past the space after the colon.
fn end_of_prompt(line: &[u8]) -> usize {
    let colon = memchr::memchr(b':', line).unwrap_or(0);
    memchr::memchr(b' ', &line[colon..]).map_or(line.len(), |space| colon + space + 1)
}
