//! The comment above a resource in a plan, such as `# ADDRESS will be destroyed`, and the notes below it.

use super::event::Event;
use super::line::Line;
use super::printed_address::PrintedAddress;
use crate::terraform::plan::{Action, Change};

/// A replacement under `destroy = false` has the first phrase and the last, so their order matters.
const ACTIONS: [(&str, Action); 5] = [
    ("be replaced", Action::Replace),
    ("will be created", Action::Create),
    ("will be updated", Action::Update),
    ("will be destroyed", Action::Delete),
    ("not be destroyed", Action::Forget),
];
const IMPORT_NOTES: [&str; 3] = ["(imported from ", "(will be imported first)", "imported using resource identity"];

pub(super) struct Heading {
    pub start: u64,
    /// After a move, the new address.
    pub address: String,
    /// `None` for a mere move or import, and for a note about drift.
    pub change: Option<Change>,
    pub is_deposed: bool,
    pub is_imported: bool,
    pub is_bold: bool,
    moved_from: Option<String>,
    is_gone: bool,
}

impl Heading {
    /// `comment` is what follows the `# `. Only a managed resource has a heading that matters.
    pub fn parse(comment: &str, line: &Line) -> Option<Self> {
        let (printed, fate) = PrintedAddress::parse(comment).filter(|(printed, _)| printed.is_managed)?;
        let mut heading = Self {
            start: line.start,
            address: line.address(printed.address),
            change: None,
            is_deposed: printed.is_deposed,
            is_imported: fate == " will be imported",
            is_bold: line.has_bold(),
            moved_from: None,
            is_gone: fate == " has been deleted",
        };
        if let Some(to) = fate.strip_prefix(" has moved to ") {
            let to = PrintedAddress::parse(to)?.0.address;
            heading.moved_from = Some(std::mem::replace(&mut heading.address, line.address(to)));
        } else if let Some((_, action)) = ACTIONS.into_iter().find(|(phrase, _)| fate.contains(phrase)) {
            heading.change = Some(Change {
                is_requested: fate.contains("is tainted") || fate.contains("as requested"),
                is_tainted: fate.contains("is tainted"),
                is_triggered: fate.contains("replace_triggered_by"),
                keeps_old: action == Action::Replace && fate.contains("not be destroyed"),
                row: Some(line.cursor.row),
                ..Change::new(heading.address.clone(), action)
            });
        }
        Some(heading)
    }

    pub fn add_note(&mut self, note: &str, line: &Line) {
        if let Some(from) = note.strip_prefix("(moved from ").and_then(|from| from.strip_suffix(')')) {
            self.moved_from = Some(line.address(from));
        }
        self.is_imported |= IMPORT_NOTES.iter().any(|phrase| note.starts_with(phrase));
    }

    /// Whether this is the heading of `resource "KIND" "NAME" {`.
    pub fn is_about(&self, kind: &str, name: &str) -> bool {
        self.address.contains(&format!("{kind}.{name}"))
    }

    /// What it says besides the change.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        let address = || self.address.clone();
        let moved = self.moved_from.clone().map(|from| Event::Moved { from, to: address() });
        let gone = self.is_gone.then(|| Event::Gone { address: address() });
        let imported = self.is_imported.then(|| Event::Imported { address: address() });
        [moved, gone, imported].into_iter().flatten().filter(|_| !self.is_deposed)
    }
}

/// The line that opens a resource, such as `-/+ resource "KIND" "NAME" {`.
pub(super) struct Opening<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub creates_first: bool,
    /// It ends with `{}`, so no attributes follow.
    pub is_empty: bool,
}

impl<'a> Opening<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let rest = text.trim_start_matches([' ', '+', '-', '/', '~', '.']).strip_prefix("resource \"")?;
        let (kind, rest) = rest.split_once("\" \"")?;
        let (name, rest) = rest.split_once('"')?;
        Some(Self {
            kind,
            name,
            creates_first: text.trim_ascii_start().starts_with("+/"),
            is_empty: rest.ends_with('}'),
        })
    }
}
