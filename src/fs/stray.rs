//! Characters that come with text pasted from a chat or a web page. They look right, or like nothing at all.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stray {
    /// Such as "a non-breaking space".
    pub name: &'static str,
    pub fix: &'static str,
    /// What was meant, where that is certain.
    pub meant: Option<&'static str>,
}

impl Stray {
    /// `None` for ASCII, and for characters that can be seen for what they are.
    pub fn of(c: char) -> Option<Self> {
        let (name, fix, meant) = match c {
            _ if c.is_ascii() => return None,
            '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a non-breaking space", "replace it with a plain space", Some(" ")),
            '\u{feff}' => ("a byte order mark", "delete it", Some("")),
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => {
                ("an invisible character", "delete it", Some(""))
            }
            '\u{2018}'..='\u{201f}' | '«' | '»' => ("a curly quote", "replace it with a straight one", Some("\"")),
            char::REPLACEMENT_CHARACTER => ("a byte that is not UTF-8", "delete it, and save the file as UTF-8", None),
            _ if c.is_whitespace() => ("an unusual space", "replace it with a plain space", Some(" ")),
            _ => return None,
        };
        Some(Self { name, fix, meant })
    }
}
