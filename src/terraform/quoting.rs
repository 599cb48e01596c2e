//! The quoted keys in addresses. Versions of Terraform escape them differently, and a state does not at all, so every
//! address is brought into one form: the one that current versions print, which is also valid HCL.

use std::borrow::Cow;
use std::fmt::Write;

use super::version::Capability;
use super::{Flavor, Version};

/// How an address was written. It matters only for `$${` and `%%{`, which are escapes in HCL and plain text in Go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Quoting {
    Hcl,
    Go,
}

impl Quoting {
    /// By the version that a state or a saved plan names. OpenTofu's all come after Terraform's change.
    pub fn of(version: &str) -> Self {
        if Capability::HclKeys.is_in(Flavor::Terraform, || Version::parse(version)) { Self::Hcl } else { Self::Go }
    }

    /// The one name of this address. What is not well formed is left as it is.
    pub fn normalize(self, address: &str) -> Cow<'_, str> {
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'{');
        if address.bytes().all(is_plain) {
            return address.into();
        }
        self.requote(address).map_or(address.into(), Cow::Owned)
    }

    fn requote(self, mut rest: &str) -> Option<String> {
        let mut address = String::with_capacity(rest.len());
        while let Some(start) = rest.find('"') {
            let (before, from_quote) = rest.split_at(start);
            let (literal, after) = from_quote.split_at_checked(quoted_length(from_quote)?)?;
            address.push_str(before);
            address.push_str(&quote(&self.unquote(literal)?));
            rest = after;
        }
        Some(address + rest)
    }

    fn unquote(self, literal: &str) -> Option<String> {
        let (mut chars, mut text) = (literal.strip_prefix('"')?.strip_suffix('"')?.chars(), String::new());
        while let Some(c) = chars.next() {
            let is_doubled = || chars.as_str().strip_prefix(c).is_some_and(|rest| rest.starts_with('{'));
            match c {
                '\\' => text.push(unescape(&mut chars)?),
                '$' | '%' if self == Self::Hcl && is_doubled() => {}
                _ => text.push(c),
            }
        }
        Some(text)
    }
}

/// The one name of an address that a user has typed, or that a current version has written.
pub fn normalize(address: &str) -> Cow<'_, str> {
    Quoting::Hcl.normalize(address)
}

/// An HCL string literal that holds exactly this text, with no interpolation.
pub fn quote(text: &str) -> String {
    let mut literal = String::from('"');
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => literal.extend(c.escape_default()),
            '$' | '%' if chars.peek() == Some(&'{') => literal.extend([c, c]),
            _ if is_printable(c) => literal.push(c),
            ..='\u{ffff}' => drop(write!(literal, "\\u{:04x}", u32::from(c))),
            _ => drop(write!(literal, "\\U{:08x}", u32::from(c))),
        }
    }
    literal + "\""
}

/// The length of the quoted string that the text starts with, quotes included.
pub fn quoted_length(text: &str) -> Option<usize> {
    let (bytes, mut end) = (text.as_bytes(), 1);
    loop {
        end += match bytes.get(end)? {
            b'"' => return Some(end + 1),
            b'\\' => 2,
            _ => 1,
        };
    }
}

/// Go's `unicode.IsPrint`, which Terraform goes by. Rust's debug format leaves the same characters as they are,
/// provided that a combining mark has a letter before it.
fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~') || String::from_iter(['a', c]).escape_debug().count() == 2
}

/// The character that stands for what follows a backslash, in HCL or in Go.
fn unescape(chars: &mut std::str::Chars) -> Option<char> {
    let digits = match chars.next()? {
        c @ ('"' | '\\') => return Some(c),
        'a' => return Some('\x07'),
        'b' => return Some('\x08'),
        't' => return Some('\t'),
        'n' => return Some('\n'),
        'v' => return Some('\x0b'),
        'f' => return Some('\x0c'),
        'r' => return Some('\r'),
        'x' => 2,
        'u' => 4,
        'U' => 8,
        _ => return None,
    };
    let (number, rest) = chars.as_str().split_at_checked(digits)?;
    *chars = rest.chars();
    char::from_u32(u32::from_str_radix(number, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_key_gives_one_name() {
        // The key itself, as Terraform 0.13 prints it, and as 1.15 does.
        for (key, go, hcl) in [
            ("a\u{200d}\u{ad}\u{feff}", r#""a\u200d\u00ad\ufeff""#, r#""a\u200d\u00ad\ufeff""#),
            ("${x} %{y}", r#""${x} %{y}""#, r#""$${x} %%{y}""#),
            ("$${x}", r#""$${x}""#, r#""$$${x}""#),
            ("\x07\x01\x7f\\n\"", r#""\a\x01\u007f\\n\"""#, r#""\u0007\u0001\u007f\\n\"""#),
            ("\u{e0001}\u{a0}", r#""\U000e0001\u00a0""#, r#""\U000e0001\u00a0""#),
            ("é日🙂x\u{301}'", "\"é日\\U0001f642x\u{301}'\"", "\"é日🙂x\u{301}'\""),
        ] {
            let address = |key: &str| format!("module.m[{key}].t.n[{key}]");
            assert_eq!(quote(key), hcl);
            assert_eq!(Quoting::Go.normalize(&address(go)), address(hcl));
            assert_eq!(normalize(&address(hcl)), address(hcl));
        }
        assert_eq!(normalize("t.n[\"a\u{200d}${x}\"]"), r#"t.n["a\u200d$${x}"]"#);
        assert_eq!(
            (Quoting::of("0.13.7"), Quoting::of("1.3.9"), Quoting::of("")),
            (Quoting::Go, Quoting::Hcl, Quoting::Hcl)
        );
    }

    #[test]
    fn what_is_not_well_formed_is_left_alone() {
        for text in [r#"t.n["\"#, r#"t.n["\q"]"#, r#"t.n["\u12"]"#, r#"t.n["\ud800"]"#, "t.n[\"é", "t.n[\"\\é\"]"] {
            assert_eq!(normalize(text), text);
        }
    }
}
