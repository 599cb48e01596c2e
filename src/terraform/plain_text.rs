//! Terraform's messages without their decoration, so that phrases can be found in them.

use std::borrow::Cow;

use serde_json::Value;

/// The text without colours and boxes, and with JSON lines turned into their messages.
pub fn plain(output: &str) -> String {
    let mut text = String::with_capacity(output.len());
    for line in output.lines() {
        let json = line.starts_with('{').then(|| serde_json::from_str::<Value>(line).ok()).flatten();
        match json {
            Some(json) => {
                let parts = [&json["@message"], &json["diagnostic"]["detail"]];
                text.push_str(&parts.map(|part| part.as_str().unwrap_or_default()).join("\n"));
            }
            None => text.push_str(without_colors(line).trim_start_matches(['│', '╷', '╵'])),
        }
        text.push('\n');
    }
    text
}

/// The text on one line, so that a phrase is found wherever it was wrapped.
pub fn unwrapped(plain: &str) -> String {
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The heading of each error.
pub fn errors(output: &str) -> Vec<String> {
    plain(output).lines().filter_map(|line| line.trim().strip_prefix("Error: ")).map(str::to_owned).collect()
}

/// A line of `TF_LOG` starts with the date.
pub fn is_log(line: &[u8]) -> bool {
    matches!(line, [b'2', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'-' | b'/', _, _, b'-' | b'/', ..])
}

pub fn without_colors(line: &str) -> Cow<'_, str> {
    if memchr::memchr(0x1b, line.as_bytes()).is_none() {
        return Cow::Borrowed(line);
    }
    let mut text = String::with_capacity(line.len());
    text.extend(anstream::adapter::strip_str(line));
    Cow::Owned(text)
}
