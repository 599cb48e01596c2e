//! Errors, crashes and refusals in text.
//!
//! Terraform boxes an error only in colour, and from 0.15 on. Without a box, "Error: " may as well come from a
//! sign-in program, an action or the text of a warning. But Terraform prints its errors last. So what has no box is
//! held until the stream ends, and is dropped if the run goes on.

use super::diagnostic::ErrorText;
use super::event::{Crash, Event};
use super::line::{Line, PlacedEvents};

const BOX_TOP: &str = "╷";
const STACK_TRACE: &str = "Stack trace from the ";
const REFUSALS: [&str; 3] = ["Apply cancelled.", "Destroy cancelled.", "Error: Apply cancelled."];
/// Events beyond these are reported at once.
const HELD_LIMIT: usize = 1000;

#[derive(Default)]
pub(super) struct ErrorReader {
    within: Within,
    held: PlacedEvents,
    /// How many lines before this one were blank.
    blank_lines: usize,
}

#[derive(Default)]
enum Within {
    #[default]
    Nothing,
    BoxTop,
    BoxedError(ErrorText),
    BoxedWarning,
    UnboxedError(ErrorText),
    /// A provider's panic, up to the error that names the provider.
    StackTrace,
    /// The values of the outputs, which may hold any text.
    Outputs,
}

impl ErrorReader {
    pub fn read(&mut self, line: &Line, found: &mut PlacedEvents) {
        if !self.continues(line) {
            self.close(found);
            if line.is_at_left_edge() {
                self.begin(line);
            }
        }
        self.blank_lines = if line.text.is_empty() { self.blank_lines + 1 } else { 0 };
    }

    /// Terraform has planned, asked or done something, so what was held was not its own.
    pub fn run_goes_on(&mut self, found: &mut PlacedEvents) {
        self.close(found);
        self.held.clear();
    }

    pub fn begin_outputs(&mut self, found: &mut PlacedEvents) {
        self.close(found);
        self.within = Within::Outputs;
    }

    pub fn is_in_outputs(&self) -> bool {
        matches!(self.within, Within::Outputs)
    }

    /// Whether an error is repeating a provisioner's command or output.
    pub fn is_quoting_command(&self) -> bool {
        matches!(&self.within, Within::UnboxedError(error) if error.is_quoting_command())
    }

    pub fn close(&mut self, found: &mut PlacedEvents) {
        match std::mem::take(&mut self.within) {
            Within::BoxedError(error) => found.extend(error.events()),
            Within::UnboxedError(error) => self.held.extend(error.events()),
            _ => {}
        }
        if self.held.len() > HELD_LIMIT {
            found.extend(self.held.drain(HELD_LIMIT..));
        }
    }

    pub fn finish(&mut self, found: &mut PlacedEvents) {
        self.close(found);
        found.append(&mut self.held);
    }

    /// Returns whether the line belongs to what an earlier line began.
    fn continues(&mut self, line: &Line) -> bool {
        let text = line.text;
        let boxed = || text.strip_prefix('│').map(|text| text.strip_prefix(' ').unwrap_or(text));
        match &mut self.within {
            Within::Nothing => false,
            _ if text == BOX_TOP => false,
            Within::BoxTop => {
                let Some(heading) = boxed() else { return false };
                let error = heading.strip_prefix("Error: ").map(|summary| ErrorText::new(summary, line));
                self.within = error.map_or(Within::BoxedWarning, Within::BoxedError);
                true
            }
            Within::BoxedError(error) => boxed().map(|text| error.add(text)).is_some(),
            Within::BoxedWarning => boxed().is_some(),
            Within::UnboxedError(error) if error.may_end_after(self.blank_lines) && is_heading(text) => false,
            Within::UnboxedError(error) => {
                error.add(text);
                true
            }
            Within::StackTrace => !text.starts_with("Error: "),
            Within::Outputs => true,
        }
    }

    fn begin(&mut self, line: &Line) {
        let text = line.text;
        if text == BOX_TOP {
            self.within = Within::BoxTop;
        } else if REFUSALS.contains(&text) {
            self.held.push((line.start, Event::Declined));
        } else if let Some(summary) = text.strip_prefix("Error: ") {
            self.within = Within::UnboxedError(ErrorText::new(summary, line));
        } else if is_state_error(text) {
            self.within = Within::UnboxedError(ErrorText::new(text, line));
        } else if text.starts_with(STACK_TRACE) {
            self.held.push((line.start, Event::Crash(Crash::Provider)));
            self.within = Within::StackTrace;
        } else if is_panic(text) && !self.held.iter().any(|(_, event)| *event == Event::Crash(Crash::Panic)) {
            self.held.push((line.start, Event::Crash(Crash::Panic)));
        }
    }
}

fn is_heading(text: &str) -> bool {
    ["Error: ", "Warning: ", STACK_TRACE].iter().any(|heading| text.starts_with(heading))
        || is_panic(text)
        || REFUSALS.contains(&text)
}

/// The commands that work on the state alone print their errors with no heading.
fn is_state_error(text: &str) -> bool {
    (text.starts_with("Error ") || text.starts_with("Failed to ")) && (text.contains("state") || text.contains("lock"))
}

fn is_panic(text: &str) -> bool {
    text.starts_with("panic: ")
        || text.starts_with("fatal error: ")
        || (text.starts_with("!!!!") && text.contains(" CRASH "))
}
