//! The lines that report on one resource, such as `ADDRESS: Creation complete after 3s [id=ID]`.

use super::parser::Line;
use super::{Event, Operation, Step};

/// An ID that is longer is left out.
const ID_LIMIT: usize = 8 * 1024;
/// An ID that has not ended after so many lines is not waited for.
const ID_LINE_LIMIT: usize = 100;

/// The address that a line starts with.
pub(super) struct Subject<'a> {
    pub address: &'a str,
    /// Not a data source, an ephemeral resource or an action.
    pub is_managed: bool,
    pub is_deposed: bool,
}

/// A progress line, which goes on for as many lines as its ID has.
pub(super) struct Progress {
    pub start: u64,
    address: String,
    news: News,
    is_deposed: bool,
    is_colored: bool,
    /// What follows the opening bracket.
    bracket: String,
    lines: usize,
    is_complete: bool,
}

#[derive(Clone, Copy)]
enum News {
    Refreshing,
    Began(Operation),
    Provisioning,
    Done(Operation),
    Other,
}

const PHRASES: [(&str, News); 10] = [
    ("Refreshing state...", News::Refreshing),
    ("Creating...", News::Began(Operation::Create)),
    ("Modifying...", News::Began(Operation::Update)),
    ("Destroying...", News::Began(Operation::Destroy)),
    ("Importing...", News::Began(Operation::Import)),
    ("Provisioning with ", News::Provisioning),
    ("Creation complete", News::Done(Operation::Create)),
    ("Modifications complete", News::Done(Operation::Update)),
    ("Destruction complete", News::Done(Operation::Destroy)),
    ("Import complete", News::Done(Operation::Import)),
];
/// These tell nothing new, but may carry an ID whose further lines must not be read as output.
const OTHER_PHRASES: [&str; 4] = ["Still ", "Reading...", "Read complete", "Preparing import..."];

impl<'a> Subject<'a> {
    /// Also returns the rest of the line. Keys are escaped differently from version to version, so any is taken.
    pub fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (bytes, mut end, mut steps) = (text.as_bytes(), 0, 1);
        let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | 0x80..);
        loop {
            let name = bytes.get(end..)?.iter().take_while(is_name).count();
            if name == 0 {
                return None;
            }
            end += name;
            end += key_length(bytes.get(end..)?)?;
            if bytes.get(end) != Some(&b'.') {
                break;
            }
            (end, steps) = (end + 1, steps + 1);
        }
        let (address, rest) = text.split_at_checked(end)?;
        let after_deposed = strip_deposed(rest);
        let subject = Self { address, is_managed: steps % 2 == 0, is_deposed: after_deposed.is_some() };
        (steps > 1).then_some((subject, after_deposed.unwrap_or(rest)))
    }
}

fn key_length(bytes: &[u8]) -> Option<usize> {
    let mut end = match bytes {
        [b'[', b'"', ..] => 2,
        [b'[', rest @ ..] => {
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            return (rest.get(digits) == Some(&b']')).then_some(digits + 2);
        }
        _ => return Some(0),
    };
    loop {
        end += match bytes.get(end..)? {
            [b'"', b']', ..] => return Some(end + 2),
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
}

/// ` (deposed object 1a2b3c4d)`, or in old versions the key alone.
fn strip_deposed(rest: &str) -> Option<&str> {
    let (note, rest) = rest.strip_prefix(" (")?.split_once(')')?;
    let is_key = note.len() == 8 && note.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_key || note.starts_with("deposed object ")).then_some(rest)
}

impl Progress {
    pub fn parse(line: &Line) -> Option<Self> {
        let (subject, rest) = Subject::parse(line.text)?;
        let message = rest.strip_prefix(": ")?;
        let news = match PHRASES.iter().find(|(phrase, _)| message.starts_with(phrase)) {
            Some((_, news)) if subject.is_managed => *news,
            Some(_) => News::Other,
            None if OTHER_PHRASES.iter().any(|phrase| message.starts_with(phrase)) => News::Other,
            None => return None,
        };
        let mut progress = Self {
            start: line.start,
            address: subject.address.to_owned(),
            news,
            is_deposed: subject.is_deposed,
            is_colored: line.starts_bold,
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
        self.is_complete = text.ends_with(']') && (line.ends_with_reset || !self.is_colored);
    }

    pub fn into_event(self) -> Option<Event> {
        let (id, address, is_deposed) = (self.id(), self.address, self.is_deposed);
        match self.news {
            News::Refreshing if !is_deposed => Some(Event::Refreshed { address, id }),
            News::Began(operation) => Some(Event::Began(Step { address, operation, id, is_deposed })),
            News::Provisioning => Some(Event::Provisioning { address }),
            News::Done(operation) => Some(Event::Done(Step { address, operation, id, is_deposed })),
            News::Refreshing | News::Other => None,
        }
    }

    fn id(&self) -> Option<String> {
        if !self.is_complete || self.bracket.len() > ID_LIMIT {
            return None;
        }
        let (_, id) = self.bracket.strip_suffix(']')?.split_once('=')?;
        Some(id.to_owned())
    }
}
