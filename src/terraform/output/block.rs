//! One resource in the text of a plan: a comment that says what will happen to it, and then its attributes.

use super::Event;
use super::parser::{Found, Line};
use super::progress::Subject;
use crate::terraform::address;
use crate::terraform::plan::{Action, Change, Fingerprint};

/// Where the name of a resource's own attribute starts. Nested ones are further in.
const ATTRIBUTE_COLUMN: usize = 8;
const FORCING_LIMIT: usize = 50;
const FORCING_NOTES: [&str; 2] = [" # forces replacement", " # whitespace changes force replacement"];

pub(super) struct Block {
    start: u64,
    address: String,
    /// `None` for what changes no managed instance: a read, a move, an import or a note about drift.
    change: Option<Change>,
    /// Terraform counts it among the resources to destroy.
    pub destroys_deposed: bool,
    /// The line with `resource` has been read.
    is_open: bool,
    attribute: String,
    /// The column of the `EOT` that will end the multi-line string which is being read.
    heredoc: Option<usize>,
}

impl Block {
    /// `comment` is what follows the `# `.
    pub fn begin(comment: &str, line: &Line, found: &mut Found) -> Option<Self> {
        let start = line.start;
        let (subject, fate) = Subject::parse(comment)?;
        let (address, action) = (subject.address.to_owned(), action(fate));
        let mut block = Self {
            start,
            address: address.clone(),
            change: None,
            destroys_deposed: subject.is_deposed && action == Some(Action::Delete),
            is_open: false,
            attribute: String::new(),
            heredoc: None,
        };
        if !subject.is_managed || subject.is_deposed {
            return Some(block);
        }
        if let Some(to) = fate.strip_prefix(" has moved to ") {
            found.push((start, Event::Moved { from: address, to: to.to_owned() }));
        } else if fate == " has been deleted" {
            found.push((start, Event::Gone { address }));
        } else if fate == " will be imported" {
            found.push((start, Event::Imported { address }));
        } else if let Some(action) = action {
            block.change = Some(Change {
                is_requested: fate.contains("is tainted") || fate.contains("as requested"),
                is_triggered: fate.contains("replace_triggered_by"),
                keeps_old: action == Action::Replace && fate.contains("not be destroyed"),
                row: Some(line.row),
                ..Change::new(address, action)
            });
        }
        Some(block)
    }

    /// Returns whether the line was part of this block.
    pub fn read(&mut self, line: &Line, found: &mut Found) -> bool {
        let text = line.text.trim_ascii_start();
        let indent = line.text.len() - text.len();
        if !self.is_open {
            return self.read_heading(text, found);
        }
        if text.is_empty() {
            return true;
        }
        if indent <= 4 {
            return false;
        }
        match self.heredoc {
            Some(column) if indent > column => self.add_leaf("", text, line),
            _ => self.read_attribute(text, indent, line),
        }
        true
    }

    pub fn end(self, found: &mut Found) {
        found.extend(self.change.map(|change| (self.start, Event::Planned(change))));
    }

    fn read_heading(&mut self, text: &str, found: &mut Found) -> bool {
        if let Some(note) = text.strip_prefix("# ") {
            let moved = note.strip_prefix("(moved from ").and_then(|from| from.strip_suffix(')'));
            if let Some(from) = moved.filter(|from| Subject::parse(from).is_some_and(|(from, _)| from.is_managed)) {
                found.push((self.start, Event::Moved { from: from.to_owned(), to: self.address.clone() }));
            }
            if note.starts_with("(imported from ") {
                found.push((self.start, Event::Imported { address: self.address.clone() }));
            }
            return true;
        }
        self.is_open = ["resource \"", "data \"", "ephemeral \""].iter().any(|word| text.contains(word));
        if let Some(change) = &mut self.change {
            change.creates_first = text.starts_with("+/");
        }
        self.is_open
    }

    fn read_attribute(&mut self, text: &str, indent: usize, line: &Line) {
        let (column, text) = match text.as_bytes() {
            [b'+' | b'-' | b'~', b' ', ..] => (indent + 2, &text[2..]),
            _ => (indent, text),
        };
        let unforced = FORCING_NOTES.iter().find_map(|note| text.strip_suffix(note));
        let text = unforced.unwrap_or(text);
        let ends_heredoc = self.heredoc.take().is_some();
        if text.ends_with("<<-EOT") || text.ends_with("<<~EOT") {
            self.heredoc = Some(column);
        }
        let Some(change) = &mut self.change else { return };
        let is_closing = ends_heredoc || text.starts_with(['}', ']', ')']);
        let is_compared = matches!(change.action, Action::Create | Action::Delete);
        let (key, value) = text.split_once(" = ").map_or(("", text), |(key, value)| (key.trim_ascii_end(), value));
        if column == ATTRIBUTE_COLUMN && !is_closing && !text.starts_with('#') {
            text.split(' ').next().unwrap_or_default().clone_into(&mut self.attribute);
            if is_compared {
                change.fingerprint.begin(&self.attribute, key.is_empty());
            }
            change.note_attribute(&self.attribute);
            if let Some(values) = old_and_new(value).filter(|_| !line.is_cut && change.takes_rewrites()) {
                change.note_rewrite(key, values, |fingerprint, value| {
                    if !is_hidden(value) && !Fingerprint::is_blank(value) {
                        fingerprint.add((key, value));
                    }
                });
            }
        }
        if unforced.is_some() && change.forced_by.len() < FORCING_LIMIT {
            change.forced_by.insert(self.attribute.clone());
        }
        if !is_compared || is_closing || self.heredoc.is_some() {
            return;
        }
        let value = value.strip_suffix(',').unwrap_or(value);
        let value = value.strip_suffix(" -> null").unwrap_or(value);
        if is_hidden(value) {
            change.fingerprint.add_unknown();
        } else if !value.starts_with('#') && !value.ends_with(['{', '[', '(']) && !Fingerprint::is_blank(value) {
            self.add_leaf(key, value, line);
        }
    }

    fn add_leaf(&mut self, key: &str, value: &str, line: &Line) {
        match &mut self.change {
            Some(change) if line.is_cut => change.fingerprint.add_unknown(),
            Some(change) => change.fingerprint.add((key, value)),
            None => {}
        }
    }
}

/// The sides of `"a" -> "b"`. A quote within a string is escaped, so the first bare one ends it.
fn old_and_new(value: &str) -> Option<[&str; 2]> {
    let old_length = if value.starts_with('"') { address::quoted_length(value)? } else { value.find(" -> ")? };
    let (old, rest) = value.split_at_checked(old_length)?;
    Some([old, rest.strip_prefix(" -> ")?])
}

fn is_hidden(value: &str) -> bool {
    value.ends_with("(known after apply)") || value.starts_with('(') || value.starts_with("# At least one attribute")
}

fn action(fate: &str) -> Option<Action> {
    let phrases = [
        ("be replaced", Action::Replace),
        ("will be created", Action::Create),
        ("will be updated", Action::Update),
        ("will be destroyed", Action::Delete),
        ("not be destroyed", Action::Forget),
    ];
    // What follows "moved to" is an address, whose key may hold any of these.
    if fate.starts_with(" has ") {
        return None;
    }
    phrases.into_iter().find(|(phrase, _)| fate.contains(phrase)).map(|(_, action)| action)
}
