//! The regular expression in `latest:REGEX`, which tfenv hands to grep: POSIX basic syntax with
//! GNU's extensions, without back-references.

use std::iter::Peekable;
use std::str::Chars;

use regex_lite::{Regex, RegexBuilder};

use crate::terraform::Version;

#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    regex: Regex,
    names_prereleases: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Option<Self> {
        let (translated, has_letter) = translate(text)?;
        let regex = RegexBuilder::new(&translated).size_limit(1 << 18).nest_limit(32).build().ok()?;
        Some(Self { text: text.to_owned(), regex, names_prereleases: has_letter || text.is_empty() })
    }

    pub fn matches(&self, version: &Version) -> bool {
        self.regex.is_match(&version.to_string())
    }

    /// As in tfenv, a letter asks for prereleases, and so does the empty pattern.
    pub fn names_prereleases(&self) -> bool {
        self.names_prereleases
    }
}

/// The same pattern in the regex crate's syntax, and whether it spells out a letter.
fn translate(text: &str) -> Option<(String, bool)> {
    let mut out = String::new();
    let mut has_letter = false;
    let mut chars = text.chars().peekable();
    // At the start of a branch `^` anchors and `*` is literal; elsewhere it is the reverse.
    let (mut is_at_start, mut has_operand) = (true, false);
    while let Some(c) = chars.next() {
        let (was_at_start, had_operand) = (is_at_start, has_operand);
        (is_at_start, has_operand) = (false, true);
        match c {
            '\\' => match chars.next()? {
                c @ ('(' | '|') => {
                    out.push(c);
                    (is_at_start, has_operand) = (true, false);
                }
                c @ ('+' | '?') if had_operand => repeat(&mut out, c),
                '{' if chars.peek() == Some(&',') => out.push_str("{0"),
                c @ (')' | '{' | '}') => out.push(c),
                c @ ('w' | 'W' | 's' | 'S' | 'b' | 'B' | '<' | '>') => out.extend(['\\', c]),
                '1'..='9' => return None,
                c => literal(&mut out, c),
            },
            '[' => has_letter |= bracket(&mut chars, &mut out)?,
            '^' if was_at_start => {
                out.push(c);
                has_operand = false;
            }
            '$' if matches!(&*chars.clone().take(2).collect::<String>(), "" | "\\)" | "\\|") => out.push(c),
            '*' if had_operand => repeat(&mut out, c),
            '.' => out.push(c),
            c => {
                has_letter |= c.is_ascii_alphabetic();
                literal(&mut out, c);
            }
        }
    }
    Some((out, has_letter))
}

/// Two different repeats in a row mean "any number" to grep, where `+?` would be a lazy `+`.
fn repeat(out: &mut String, operator: char) {
    let last = out.chars().next_back().filter(|last| "*+?".contains(*last));
    match last {
        Some(last) if last == operator => {}
        Some(_) => out.replace_range(out.len() - 1.., "*"),
        None => out.push(operator),
    }
}

fn literal(out: &mut String, c: char) {
    if c.is_ascii_punctuation() && c != ',' {
        out.push_str(&format!("\\x{:02x}", c as u32));
    } else {
        out.push(c);
    }
}

/// Copies a bracket expression, after its `[`. Returns whether it admits a letter by name.
fn bracket(chars: &mut Peekable<Chars>, out: &mut String) -> Option<bool> {
    out.push('[');
    let negation = chars.next_if_eq(&'^');
    out.extend(negation);
    let start = out.len();
    let mut has_letter = false;
    loop {
        match chars.next()? {
            ']' if out.len() > start => break,
            '[' if chars.peek() == Some(&':') => {
                let class: String = chars.by_ref().take_while(|c| *c != ']').collect();
                has_letter |= matches!(class.as_str(), ":alpha:" | ":lower:" | ":alnum:");
                out.push_str(&format!("[{class}]"));
            }
            '-' if out.len() > start && chars.peek() != Some(&']') => out.push('-'),
            c => {
                has_letter |= c.is_ascii_alphabetic();
                literal(out, c);
            }
        }
    }
    out.push(']');
    Some(has_letter && negation.is_none())
}
