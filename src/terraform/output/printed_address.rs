//! The address that a progress line or a heading in a plan starts with.

pub(super) struct PrintedAddress<'a> {
    pub address: &'a str,
    /// Not a data source, an ephemeral resource or an action.
    pub is_managed: bool,
    pub is_deposed: bool,
}

impl<'a> PrintedAddress<'a> {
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
        let printed = Self { address, is_managed: steps % 2 == 0, is_deposed: after_deposed.is_some() };
        (steps > 1).then_some((printed, after_deposed.unwrap_or(rest)))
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
