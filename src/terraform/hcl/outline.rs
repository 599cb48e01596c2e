//! Finds where statements begin and end, so that the parser is given only the few that matter.
//!
//! Parsing a whole module takes many times longer than the shim may add to a call. It would also
//! let a mistake anywhere in a file hide that file's `required_version`.

use std::ops::Range;

use hcl_edit::structure::Block;

/// A top-level block, cut down to one of its statements.
pub struct Excerpt {
    pub block: Block,
    /// The line on which that statement starts.
    pub line: usize,
}

/// Each statement named `inner` in a top-level block named `outer`, for the given `(outer, inner)`
/// pairs. One that does not parse is left out.
pub fn excerpts(text: &str, wanted: &[(&str, &str)]) -> Vec<Excerpt> {
    let mut found = Vec::new();
    let (mut line, mut counted) = (1, 0);
    for outer in Statements::new(text, 0..text.len()) {
        let Some((_, name)) = wanted.iter().find(|(name, _)| outer.is_named(text, name)) else { continue };
        let Some(body) = outer.body else { continue };
        let header = &text[outer.span.start..body.start];
        for inner in Statements::new(text, body).filter(|inner| inner.is_named(text, name)) {
            line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..inner.span.start]).count();
            counted = inner.span.start;
            let parsed = super::parse(&format!("{header}\n{}\n}}\n", &text[inner.span]));
            found.extend(parsed.into_iter().flat_map(|body| body.into_blocks()).map(|block| Excerpt { block, line }));
        }
    }
    found
}

/// An attribute or a block.
struct Statement {
    span: Range<usize>,
    /// What its first pair of braces holds.
    body: Option<Range<usize>>,
}

impl Statement {
    fn is_named(&self, text: &str, name: &str) -> bool {
        let rest = text[self.span.clone()].strip_prefix(name);
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_' || c == '-'))
    }
}

struct Statements<'a> {
    bytes: &'a [u8],
    at: usize,
}

#[derive(PartialEq)]
enum Open {
    Bracket,
    /// `${` or `%{`, whose end resumes a string.
    Interpolation,
}

/// The bytes that can change the state, inside a string or out of one.
const IS_NOTABLE: [bool; 256] = {
    let mut table = [false; 256];
    let mut notable: &[u8] = b"\n\"\\$%#/<{}[]()";
    while let [byte, rest @ ..] = notable {
        table[*byte as usize] = true;
        notable = rest;
    }
    table
};

impl<'a> Statements<'a> {
    fn new(text: &'a str, range: Range<usize>) -> Self {
        Self { bytes: &text.as_bytes()[..range.end], at: range.start }
    }

    fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    fn rest_of_line(&self) -> &'a [u8] {
        let rest = self.rest();
        &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())]
    }

    fn skip_to_notable(&mut self) -> Option<u8> {
        let rest = self.rest();
        self.at += rest.iter().position(|byte| IS_NOTABLE[usize::from(*byte)]).unwrap_or(rest.len());
        self.bytes.get(self.at).copied()
    }

    fn skip_comment(&mut self) -> bool {
        self.at += match self.rest() {
            [b'#', ..] | [b'/', b'/', ..] => self.rest_of_line().len(),
            [b'/', b'*', rest @ ..] => 2 + memchr::memmem::find(rest, b"*/").map_or(rest.len(), |end| end + 2),
            _ => return false,
        };
        true
    }

    /// Moves past the end of a quoted string, or into its next interpolation.
    fn skip_string(&mut self, open: &mut Vec<Open>) {
        while self.skip_to_notable().is_some() {
            match self.rest() {
                [b'\n', ..] => return,
                [b'"', ..] => return self.at += 1,
                [b'$' | b'%', b'{', ..] => {
                    open.push(Open::Interpolation);
                    return self.at += 2;
                }
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => self.at += 3,
                [b'\\', _, ..] => self.at += 2,
                _ => self.at += 1,
            }
        }
    }

    /// From just after `<<`, moves to the end of the closing line if a heredoc starts here.
    fn skip_heredoc(&mut self) {
        let rest = self.rest();
        let is_name = |b: &&u8| b.is_ascii_alphanumeric() || matches!(b, b'_' | b'-' | 0x80..);
        let (marker, after) = rest.split_at(rest.iter().take_while(is_name).count());
        let marker = marker.strip_prefix(b"-").unwrap_or(marker);
        if marker.is_empty() || !after.starts_with(b"\n") {
            return;
        }
        self.at += self.rest_of_line().len();
        while self.at < self.bytes.len() {
            self.at += 1;
            let line = self.rest_of_line();
            self.at += line.len();
            if line.trim_ascii() == marker {
                return;
            }
        }
    }
}

impl Iterator for Statements<'_> {
    type Item = Statement;

    fn next(&mut self) -> Option<Statement> {
        loop {
            self.at = self.bytes.len() - self.rest().trim_ascii_start().len();
            if !self.skip_comment() {
                break;
            }
        }
        let start = self.at;
        let mut open = Vec::new();
        let (mut body_start, mut body_end) = (None, None);
        while let Some(byte) = self.skip_to_notable() {
            if byte == b'\n' && open.is_empty() {
                break;
            }
            if matches!(byte, b'#' | b'/') && self.skip_comment() {
                continue;
            }
            self.at += 1;
            match byte {
                b'"' => self.skip_string(&mut open),
                b'<' if self.rest().starts_with(b"<") => {
                    self.at += 1;
                    self.skip_heredoc();
                }
                b'{' | b'[' | b'(' => {
                    if byte == b'{' && open.is_empty() {
                        body_start.get_or_insert(self.at);
                    }
                    open.push(Open::Bracket);
                }
                b'}' | b']' | b')' => {
                    if open.pop() == Some(Open::Interpolation) {
                        self.skip_string(&mut open);
                    } else if open.is_empty() && body_start.is_some() {
                        body_end.get_or_insert(self.at - 1);
                    }
                }
                _ => {}
            }
        }
        let body = body_start.map(|start| start..body_end.unwrap_or(self.at));
        (self.at > start).then_some(Statement { span: start..self.at, body })
    }
}
