//! One line of output, as the readers get it.

use super::event::{Cursor, Event};
use crate::terraform::address::Quoting;

/// How Terraform starts a progress line in colour.
const RESET_AND_BOLD: &str = "\x1b[0m\x1b[1m";

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// Without its colours and its ending.
    pub text: &'a str,
    /// With its colours.
    pub raw: &'a str,
    /// Its place in the stream, counted in bytes.
    pub start: u64,
    pub cursor: Cursor,
    /// It was too long, and its middle was dropped.
    pub is_cut: bool,
    pub quoting: Quoting,
}

/// Events, each with its place in the stream.
pub(super) type PlacedEvents = Vec<(u64, Event)>;

impl<'a> Line<'a> {
    pub fn is_at_left_edge(&self) -> bool {
        !self.text.is_empty() && !self.text.starts_with(' ')
    }

    pub fn has_bold(&self) -> bool {
        self.raw.contains("\x1b[1m")
    }

    pub fn ends_with_reset(&self) -> bool {
        self.raw.ends_with("\x1b[0m")
    }

    /// Terraform's own part of a line that another program left unfinished, as a sign-in program does with
    /// `MFA code: `. Only the colours show where that part starts.
    pub fn after_foreign_text(&self) -> Option<&'a str> {
        let mut escapes = memchr::memchr_iter(0x1b, self.raw.as_bytes()).filter_map(|at| self.raw.get(at..));
        let own = escapes.find(|rest| rest.starts_with(RESET_AND_BOLD))?;
        (own.len() < self.raw.len() && !self.text.starts_with('│')).then_some(own)
    }

    /// An address that was printed in this line, under its one name.
    pub fn address(&self, printed: &str) -> String {
        self.quoting.normalize(printed).into_owned()
    }
}
