//! Colour in reports. It reaches stdout only on a terminal.

use std::io::{self, Write};

use super::{escape, stdout_color};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Plain,
    Strong,
    Dim,
    Good,
    Warn,
    Bad,
    /// Something to type.
    Command,
}

/// A piece of a line, in one style.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub style: Style,
    pub text: String,
}

impl Style {
    pub fn of(self, text: impl Into<String>) -> Span {
        Span { style: self, text: text.into() }
    }

    fn code(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Strong => Some("1"),
            Self::Dim => Some("2"),
            Self::Good => Some("32"),
            Self::Warn => Some("33"),
            Self::Bad => Some("31"),
            Self::Command => Some("36"),
        }
    }
}

impl<T: Into<String>> From<T> for Span {
    fn from(text: T) -> Self {
        Style::Plain.of(text)
    }
}

/// A line of a report, on stdout.
pub fn print_spans(spans: &[Span]) {
    let _ = writeln!(io::stdout(), "{}", render(spans, stdout_color()));
}

pub(super) fn render(spans: &[Span], with_color: bool) -> String {
    let paint = |span: &Span| match (span.style.code(), escape(&span.text, true)) {
        (Some(code), text) if with_color && !text.is_empty() => format!("\x1b[{code}m{text}\x1b[0m"),
        (_, text) => text.into_owned(),
    };
    spans.iter().map(paint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_escapes_reach_the_terminal() {
        let spans = [Style::Bad.of("a\x1b[2J"), "b".into()];
        assert_eq!(render(&spans, true), "\x1b[31ma\\u{1b}[2J\x1b[0mb");
        assert_eq!(render(&spans, false), "a\\u{1b}[2Jb");
    }
}
