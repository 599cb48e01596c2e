//! Whatever starts a Terraform binary: the user's own call, and the questions that tfshim asks.

mod binary;
mod commands;
pub mod plan;
mod pull;
pub mod schema;
mod scratch;
mod workdir;

pub use crate::terraform::version::Capability;
pub use binary::{Binary, Handoff, Nature};
pub use commands::has_command;
pub use pull::{Existence, failure_reason, pull};
pub use scratch::Scratch;
pub use workdir::{Workdir, helper_limit, resolve_backend};
