//! Errors: what one means, and where the text of one ends.

use super::event::{Crash, Event};
use super::line::Line;
use crate::terraform::address::Quoting;
use crate::terraform::lock_info::LockError;
use crate::terraform::plain_text::unwrapped;

/// The rest of an error's text is dropped.
const TEXT_LIMIT: usize = 32 * 1024;
const CRASH_SIGNS: [&str; 4] =
    ["Plugin did not respond", "plugin crashed!", "transport is closing", "rpc error: code = Unavailable"];
/// Parts of the headings of errors whose text is a program's output or the configuration's own message.
const HEADINGS_OF_FOREIGN_TEXT: [&str; 8] = [
    "provisioner error",
    "Error running command",
    "error executing \"",
    "External Program",
    "condition failed",
    "assertion failed",
    "Invalid value for variable",
    "Invalid value for input variable",
];

/// An error without its source snippet.
#[derive(Default)]
pub(super) struct Error {
    pub summary: String,
    pub detail: String,
    pub address: Option<String>,
}

/// An error in text, while its lines arrive.
pub(super) struct ErrorText {
    start: u64,
    quoting: Quoting,
    error: Error,
    is_in_snippet: bool,
    echo: Echo,
}

/// How far an error has got in repeating a failed command and its output, both of which may hold any text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Echo {
    Nothing,
    Command,
    /// The command has been repeated, and no output yet.
    Silence,
    Output,
}

impl Error {
    pub fn events(self) -> Vec<Event> {
        let meaning = self.meaning();
        std::iter::once(Event::Failed { summary: self.summary, address: self.address }).chain(meaning).collect()
    }

    fn meaning(&self) -> Option<Event> {
        if HEADINGS_OF_FOREIGN_TEXT.iter().any(|heading| self.summary.contains(heading)) {
            return None;
        }
        if self.summary == "Request cancelled" {
            return Some(Event::Crash(Crash::Cancelled));
        }
        let text = format!("{}\n\n{}", self.summary, self.detail);
        // An error that names a resource is not about the lock, whatever its text says.
        if self.address.is_none()
            && let Some(error) = LockError::parse(&text)
        {
            return Some(Event::LockError(error));
        }
        // A backend that is unavailable fails with the same words as a provider that has crashed.
        let is_about_state = self.summary.contains("state lock") || self.summary.contains("locking state");
        let text = unwrapped(&text).replace("\\\"", "");
        // A sign within quotes is part of a value that the error is about.
        let mut unquoted = text.split('"').step_by(2);
        let has_sign = unquoted.any(|part| CRASH_SIGNS.iter().any(|sign| part.contains(sign)));
        (has_sign && !is_about_state).then_some(Event::Crash(Crash::Provider))
    }
}

impl ErrorText {
    pub fn new(summary: &str, line: &Line) -> Self {
        let error =
            Error { summary: summary[..summary.floor_char_boundary(TEXT_LIMIT)].to_owned(), ..Error::default() };
        let mut text =
            Self { start: line.start, quoting: line.quoting, error, is_in_snippet: false, echo: Echo::Nothing };
        text.follow_echo(summary);
        text
    }

    pub fn add(&mut self, line: &str) {
        if self.error.detail.is_empty() && (line.starts_with("  with ") || line.starts_with("  on ")) {
            self.is_in_snippet = true;
            if let Some(address) = line.strip_prefix("  with ").and_then(|rest| rest.strip_suffix(',')) {
                self.error.address = Some(self.quoting.normalize(address).into_owned());
            }
        }
        self.is_in_snippet &= line.starts_with(' ');
        if self.is_in_snippet || (line.is_empty() && self.error.detail.is_empty()) {
            return;
        }
        self.follow_echo(line);
        let room = TEXT_LIMIT.saturating_sub(self.error.detail.len());
        if room > 0 {
            self.error.detail.push_str(&line[..line.floor_char_boundary(room)]);
            self.error.detail.push('\n');
        }
    }

    /// Without a box nothing marks the end of an error but the next heading, after a blank line. A command's
    /// output ends with a line break of its own, and so with one blank line more.
    pub fn may_end_after(&self, blank_lines: usize) -> bool {
        match self.echo {
            Echo::Nothing | Echo::Silence => blank_lines >= 1,
            Echo::Command => false,
            Echo::Output => blank_lines >= 2,
        }
    }

    pub fn is_quoting_command(&self) -> bool {
        self.echo != Echo::Nothing
    }

    /// Each with its place in the stream.
    pub fn events(self) -> impl Iterator<Item = (u64, Event)> {
        self.error.events().into_iter().map(move |event| (self.start, event))
    }

    fn follow_echo(&mut self, line: &str) {
        if self.echo == Echo::Nothing && line.starts_with("Error running command") {
            self.echo = Echo::Command;
        }
        self.echo = match self.echo {
            Echo::Command if line.trim_ascii_end().ends_with("Output:") => Echo::Silence,
            Echo::Command if line.contains("Output:") => Echo::Output,
            Echo::Silence if !line.is_empty() => Echo::Output,
            echo => echo,
        };
    }
}
