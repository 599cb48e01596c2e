//! Says what Terraform does not: that a plan looks like an accident, or what a failed apply left behind.
//! It is silent when all is well.

mod abandoned;
mod aftermath;
mod failure;
pub mod inventory;
mod inventory_update;
mod observer;
pub mod rehearsal;
pub mod review;
pub mod reviewer;
pub mod strict;
pub mod transcript;
mod vanished;
pub mod var_files;
pub mod versions;
pub mod wording;

pub use observer::Guard;

/// More items than this are counted, not listed.
const LIST_LIMIT: usize = 10;

/// The first few items, and then how many more there are and the command that lists them.
fn listed(items: impl ExactSizeIterator<Item = String>, command: &str) -> Vec<String> {
    let rest = items.len().saturating_sub(LIST_LIMIT);
    let mut lines: Vec<String> = items.take(LIST_LIMIT).collect();
    if rest > 0 {
        lines.push(format!("and {rest} more; to see all, run: {command}"));
    }
    lines
}

pub fn with_id(address: &str, id: Option<&str>) -> String {
    id.map_or_else(|| address.to_owned(), |id| format!("{address} (old ID {id})"))
}
