//! Says what Terraform does not: that a plan looks like an accident, or what a failed apply left behind.
//! It is silent when all is well.

mod abandoned;
mod aftermath;
mod books;
mod failure;
pub mod inventory;
mod inventory_update;
mod observer;
pub mod rehearsal;
pub mod review;
pub mod reviewer;
pub mod strict;
mod vanished;
pub mod var_files;
pub mod versions;
pub mod wording;

pub use observer::Guard;

/// More items than this are counted, not listed.
const LIST_LIMIT: usize = 10;

fn listed(items: impl ExactSizeIterator<Item = String>, command: &str) -> Vec<String> {
    crate::run::first_few(items, Some(command))
}

pub fn with_id(address: &str, id: Option<&str>) -> String {
    id.map_or_else(|| address.to_owned(), |id| format!("{address} (old ID {id})"))
}
