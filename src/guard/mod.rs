//! Says what Terraform does not: that a plan looks like an accident, or what a failed apply left behind.
//! It is silent when all is well.

mod abandoned;
mod aftermath;
mod books;
pub mod checkout;
mod configuration;
mod failure;
pub mod hold;
pub mod inventory;
mod inventory_update;
mod migration;
mod observer;
pub mod rehearsal;
pub mod review;
pub mod reviewer;
pub mod stored;
pub mod strict;
mod target;
mod vanished;
pub mod var_files;
pub mod versions;
pub mod wording;

pub use observer::{Guard, has_stakes};
