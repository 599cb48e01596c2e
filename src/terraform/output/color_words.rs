//! Terraform writes its colours as words, such as `[blue]`, and then converts the whole line. So in some lines the key
//! `"web [blue]"` has an escape sequence in the word's place, or under `-no-color` nothing.

use std::borrow::Cow;
use std::sync::LazyLock;

use crate::terraform::address::quoted_length;

const COLORS: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "light_gray"];
const BRIGHT_COLORS: [&str; 8] =
    ["dark_gray", "light_red", "light_green", "light_yellow", "light_blue", "light_magenta", "light_cyan", "white"];
const STYLES: [(u8, &str); 9] = [
    (0, "reset"),
    (1, "bold"),
    (2, "dim"),
    (4, "underline"),
    (5, "blink_slow"),
    (6, "blink_fast"),
    (7, "invert"),
    (8, "hidden"),
    (21, "reset_bold"),
];

/// Each word, and its escape sequence.
static WORDS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let colors = (30..).zip(COLORS).chain([(39, "default")]).chain((90..).zip(BRIGHT_COLORS));
    let backgrounds = colors.clone().map(|(code, name)| (code + 10, format!("_{name}_")));
    let all = colors.chain(STYLES).map(|(code, name)| (code, name.to_owned())).chain(backgrounds);
    all.map(|(code, name)| (format!("[{name}]"), format!("\x1b[{code}m"))).collect()
});

/// The line with the words back in its keys. No sequence there is the key's own, for that would be escaped.
pub fn restored(raw: &str) -> Cow<'_, str> {
    let (mut line, mut from) = (Cow::Borrowed(raw), 0);
    while let Some(start) = line.get(from..).and_then(|rest| rest.find("[\"")).map(|at| from + at + 1) {
        let Some(key) = quoted_length(&line[start..]).and_then(|length| line.get(start..start + length)) else { break };
        from = start + key.len();
        if key.contains('\x1b') {
            let whole = WORDS.iter().fold(key.to_owned(), |key, (word, sequence)| key.replace(sequence, word));
            line.to_mut().replace_range(start..from, &whole);
            from = start + whole.len();
        }
    }
    line
}

/// The address as a plan shows it under `-no-color`.
pub fn removed(address: &str) -> Cow<'_, str> {
    let has_bracket_in_key =
        address.split('[').skip(1).any(|it| it.starts_with(|c: char| c == '_' || c.is_alphabetic()));
    if !has_bracket_in_key {
        return Cow::Borrowed(address);
    }
    Cow::Owned(WORDS.iter().fold(address.to_owned(), |address, (word, _)| address.replace(word, "")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_colours_within_a_key_were_words() {
        for (printed, expected) in [
            ("\x1b[1m  # t.a[\"web \x1b[34m\"]\x1b[0m will", "\x1b[1m  # t.a[\"web [blue]\"]\x1b[0m will"),
            (
                "module.m[\"\x1b[39m\\\"\x1b[0m\"].t.a[\"é\x1b[107m\"]",
                "module.m[\"[default]\\\"[reset]\"].t.a[\"é[_white_]\"]",
            ),
            ("t.a[\"x\"]\x1b[0m [\"never closed \x1b[31m", "t.a[\"x\"]\x1b[0m [\"never closed \x1b[31m"),
        ] {
            assert_eq!(restored(printed), expected);
        }
        assert_eq!(removed("t.a[\"[red] x [rot]\"]"), "t.a[\" x [rot]\"]");
    }
}
