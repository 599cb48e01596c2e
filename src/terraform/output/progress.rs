//! The lines that report on one resource, such as `ADDRESS: Creation complete after 3s [id=ID]`.

use super::color_words;
use super::event::{Event, Operation, Step};
use super::line::Line;
use super::printed_address::PrintedAddress;
use crate::terraform::plain_text::without_colors;

/// An ID that is longer is left out.
const ID_LIMIT: usize = 8 * 1024;
/// An ID that has not ended after so many lines is not waited for.
const ID_LINE_LIMIT: usize = 100;
/// Another program's unfinished line is a prompt or a few words.
const FOREIGN_TEXT_LIMIT: usize = 200;

/// A progress line about a managed resource. It goes on for as many lines as its ID has.
pub(super) struct ProgressLine {
    pub start: u64,
    pub address: String,
    pub kind: ProgressKind,
    pub is_deposed: bool,
    pub is_bold: bool,
    /// What follows the opening bracket.
    bracket: String,
    lines: usize,
    is_complete: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProgressKind {
    Refreshing,
    Began(Operation),
    Provisioning,
    Done(Operation),
}

const PHRASES: [(&str, ProgressKind); 10] = [
    ("Refreshing state...", ProgressKind::Refreshing),
    ("Creating...", ProgressKind::Began(Operation::Create)),
    ("Modifying...", ProgressKind::Began(Operation::Update)),
    ("Destroying...", ProgressKind::Began(Operation::Destroy)),
    ("Importing...", ProgressKind::Began(Operation::Import)),
    ("Provisioning with ", ProgressKind::Provisioning),
    ("Creation complete", ProgressKind::Done(Operation::Create)),
    ("Modifications complete", ProgressKind::Done(Operation::Update)),
    ("Destruction complete", ProgressKind::Done(Operation::Destroy)),
    ("Import complete", ProgressKind::Done(Operation::Import)),
];

impl ProgressLine {
    pub fn parse(line: &Line) -> Option<Self> {
        let own_part = line.after_foreign_text();
        own_part
            .and_then(|raw| {
                Self::parse_whole(&Line { text: &without_colors(&color_words::restored(raw)), raw, ..*line })
            })
            .or_else(|| Self::parse_whole(line))
    }

    /// Without colours, only a guess can be made at where the line that another program left unfinished ends.
    pub fn parse_after_plain_text(line: &Line) -> Option<Self> {
        // Terraform passes on what provisioners and actions print, after their names.
        let before_quotation = line.text.find("): ").unwrap_or(line.text.len()).min(FOREIGN_TEXT_LIMIT);
        let mut starts = memchr::memchr_iter(b' ', line.text.as_bytes()).take_while(|at| *at < before_quotation);
        starts.find_map(|at| Self::parse_whole(&Line { text: line.text.get(at + 1..)?, ..*line }))
    }

    fn parse_whole(line: &Line) -> Option<Self> {
        let (printed, rest) = PrintedAddress::parse(line.text).filter(|(printed, _)| printed.is_managed)?;
        let message = rest.strip_prefix(": ")?;
        let (_, kind) = PHRASES.iter().find(|(phrase, _)| message.starts_with(phrase))?;
        let mut progress = Self {
            start: line.start,
            address: line.address(printed.address),
            kind: *kind,
            is_deposed: printed.is_deposed,
            is_bold: line.has_bold(),
            bracket: String::new(),
            lines: 0,
            is_complete: true,
        };
        if let Some((_, bracket)) = message.split_once('[') {
            progress.add(bracket, line);
        }
        Some(progress)
    }

    pub fn wants_more(&self) -> bool {
        !self.is_complete && self.lines < ID_LINE_LIMIT
    }

    pub fn add_line(&mut self, line: &Line) {
        self.bracket.push('\n');
        self.add(line.text, line);
    }

    fn add(&mut self, text: &str, line: &Line) {
        if self.bracket.len() <= ID_LIMIT {
            self.bracket.push_str(text);
        }
        self.lines += 1;
        // IDs are not escaped, so only the colour tells the closing bracket from one that ends a line of the ID.
        self.is_complete = text.ends_with(']') && (line.ends_with_reset() || !self.is_bold);
    }

    pub fn into_event(self) -> Option<Event> {
        let (id, address, is_deposed) = (self.id(), self.address, self.is_deposed);
        match self.kind {
            ProgressKind::Refreshing => (!is_deposed).then_some(Event::Refreshed { address, id }),
            ProgressKind::Began(operation) => Some(Event::Began(Step { address, operation, id, is_deposed })),
            ProgressKind::Provisioning => Some(Event::Provisioning { address }),
            ProgressKind::Done(operation) => Some(Event::Done(Step { address, operation, id, is_deposed })),
        }
    }

    fn id(&self) -> Option<String> {
        if !self.is_complete || self.bracket.len() > ID_LIMIT {
            return None;
        }
        let (key, id) = self.bracket.strip_suffix(']')?.split_once('=')?;
        // An import by identity prints that identity in the ID's place.
        (key != "identity").then(|| id.to_owned())
    }
}
