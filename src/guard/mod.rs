//! Says what Terraform does not: that a resource vanished, that an upgrade replaces something, or
//! what a failed apply left behind. It is silent when all is well.

pub mod failure;
mod observer;
pub mod rehearsal;
pub mod risks;
pub mod strict;
pub mod vanished;
pub mod versions;

pub use observer::Guard;

use crate::ui;

/// More items than this are counted, not listed.
const LIST_LIMIT: usize = 20;

/// One item a line, each set in under the message.
fn listed(items: &[String]) -> String {
    let mut lines: Vec<String> =
        items.iter().take(LIST_LIMIT).map(|item| format!("\n  {}", ui::inline(item))).collect();
    if items.len() > LIST_LIMIT {
        lines.push(format!("\n  and {} more", items.len() - LIST_LIMIT));
    }
    lines.concat()
}

fn with_id(address: &str, id: Option<&str>) -> String {
    id.map_or_else(|| address.to_owned(), |id| format!("{address} (old ID {id})"))
}
