//! Whatever starts a Terraform binary: the user's own call, and the questions that tfshim asks.

mod binary;
pub mod plan;
pub mod schema;
mod workdir;

pub use binary::{Binary, Handoff, Nature};
pub use workdir::{Workdir, helper_limit};
