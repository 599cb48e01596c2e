//! The attributes of one resource in the text of a plan.

use super::line::Line;
use crate::terraform::address;
use crate::terraform::plan::{Action, Change, Fingerprint};

/// Where the name of a resource's own attribute starts. Nested ones are further in.
const ATTRIBUTE_COLUMN: usize = 8;
const FORCING_LIMIT: usize = 50;
const FORCING_NOTES: [&str; 2] = [" # forces replacement", " # whitespace changes force replacement"];

pub(super) struct Block {
    pub start: u64,
    pub change: Change,
    takes_rewrites: bool,
    /// The resource's own attribute that the lines are in.
    attribute: String,
    /// The column of the `EOT` that will end the multi-line string which is being read.
    heredoc: Option<usize>,
}

impl Block {
    pub fn new(start: u64, change: Change) -> Self {
        Self { start, takes_rewrites: change.takes_rewrites(), change, attribute: String::new(), heredoc: None }
    }

    /// Reads a line between the one with `resource` and the closing brace.
    pub fn read(&mut self, line: &Line) {
        let text = line.text.trim_ascii_start();
        let indent = line.text.len() - text.len();
        match self.heredoc {
            _ if text.is_empty() => {}
            Some(column) if indent > column => self.add_leaf("", text, line),
            _ => self.read_attribute(text, indent, line),
        }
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
        let change = &mut self.change;
        let is_closing = ends_heredoc || text.starts_with(['}', ']', ')']);
        let is_compared = matches!(change.action, Action::Create | Action::Delete);
        let (key, value) = text.split_once(" = ").map_or(("", text), |(key, value)| (key.trim_ascii_end(), value));
        if column == ATTRIBUTE_COLUMN && !is_closing && !text.starts_with('#') {
            text.split(' ').next().unwrap_or_default().clone_into(&mut self.attribute);
            if is_compared {
                change.fingerprint.begin(&self.attribute, key.is_empty());
            }
            change.note_attribute(&self.attribute);
            if self.takes_rewrites
                && !line.is_cut
                && let Some(values) = old_and_new(value)
            {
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
        if line.is_cut {
            self.change.fingerprint.add_unknown();
        } else {
            self.change.fingerprint.add((key, value));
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
