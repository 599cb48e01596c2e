//! Terraform's messages to people: coloured, boxed and wrapped even when piped, or JSON lines.

mod block;
mod diagnostic;
mod event;
mod json;
mod obstacles;
mod parser;
mod progress;
pub mod providers;
#[cfg(test)]
mod replay;
mod text;
mod totals;

use serde_json::Value;

pub use event::{Crash, Cursor, Event, Operation, Step};
pub use obstacles::Obstacles;
pub use parser::{Format, Parser};
pub use totals::Totals;

/// Whether a failed run ended in a panic: Terraform exits 11 on one that it catches, and Go's runtime
/// exits 2 on any other.
pub fn is_panic(failure: std::process::ExitStatus) -> bool {
    matches!(failure.code(), Some(2 | 11))
}

/// Where Terraform before 1.1 writes its whole log after a panic.
pub const CRASH_LOG: &str = "crash.log";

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
            None => text.push_str(parser::without_colors(line).trim_start_matches(['│', '╷', '╵'])),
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

/// Whether `state push` found a newer or unrelated state at the destination.
pub fn refuses_push(output: &str) -> bool {
    ["cannot import state", "cannot overwrite existing state"].iter().any(|sign| output.contains(sign))
}
