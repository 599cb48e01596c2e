//! Words a TOML error. Text that was pasted from a chat or a web page looks right and is not, and the parser's
//! message then points at something else.

use crate::fs::Stray;

/// Where the error is, and its cause and fix.
pub fn explain(text: &str, error: &toml::de::Error) -> (usize, String) {
    let offset = error.span().map_or(0, |span| span.start).min(text.len());
    if text.contains('\0') {
        return (0, "the file holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8".to_owned());
    }
    if let Some(at) = text.find('\r') {
        return (at, "a line ends in a carriage return (CR) alone; save the file with LF or CRLF line ends".to_owned());
    }
    let start = memchr::memrchr(b'\n', &text.as_bytes()[..offset]).map_or(0, |at| at + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let cause = match first_stray_character(line) {
        Some((column, c)) => {
            let (name, fix) = describe(c);
            format!("column {column} holds {name} (U+{:04X}); {fix}", c as u32)
        }
        None => format!("{}; fix the TOML there", error.message()),
    };
    (offset, cause)
}

/// Outside strings and comments, TOML is ASCII.
fn first_stray_character(line: &str) -> Option<(usize, char)> {
    let mut quote = None;
    for (column, c) in (1..).zip(line.chars()) {
        match (quote, c) {
            (None, '#') => return None,
            (None, '"' | '\'') => quote = Some(c),
            (Some(opening), _) if c == opening => quote = None,
            (None, _) if !c.is_ascii() => return Some((column, c)),
            // Autocorrection often changes only the closing one.
            (Some(_), '\u{2018}'..='\u{201f}') => return Some((column, c)),
            _ => {}
        }
    }
    None
}

fn describe(c: char) -> (&'static str, &'static str) {
    let other = ("a character that is not ASCII", "type it again, or put the text in quotes");
    Stray::of(c).map_or(other, |stray| (stray.name, stray.fix))
}
