//! Terraform's messages to people: coloured, boxed and wrapped even when piped, or JSON lines.

mod block;
mod color_words;
mod diagnostic;
mod error_reader;
mod event;
mod expectations;
mod heading;
mod json;
mod line;
mod obstacles;
mod parser;
mod plan_reader;
mod printed_address;
mod progress;
pub mod providers;
mod step_history;
#[cfg(test)]
mod tests;
mod text;
mod totals;

pub use super::plain_text::{errors, plain, unwrapped};
pub use event::{Crash, Cursor, Event, Operation, Step};
pub use expectations::{Expectations, ExpectedPlan, Format};
pub use obstacles::Obstacles;
pub use parser::Parser;
pub use totals::Totals;

/// Whether a failed run ended in a panic: Terraform exits 11 on one that it catches, and Go's runtime
/// exits 2 on any other.
pub fn is_panic(failure: std::process::ExitStatus) -> bool {
    matches!(failure.code(), Some(2 | 11))
}

/// Where Terraform before 1.1 writes its whole log after a panic.
pub const CRASH_LOG: &str = "crash.log";

/// Whether `state push` found a newer or unrelated state at the destination.
pub fn refuses_push(output: &str) -> bool {
    ["cannot import state", "cannot overwrite existing state"].iter().any(|sign| output.contains(sign))
}
