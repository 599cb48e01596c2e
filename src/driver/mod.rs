//! Whatever starts a Terraform binary: the user's own call, and the questions that tfshim asks.

mod backend_access;
mod binary;
mod commands;
mod helper_dir;
mod memory_file;
pub mod plan;
mod pull;
mod remover;
pub mod schema;
mod scratch;

pub use crate::terraform::version::Capability;
pub use backend_access::{BackendAccess, helper_limit, resolve_backend};
pub use binary::{Binary, Handoff, Nature};
pub use commands::has_command;
pub use helper_dir::HelperDir;
pub use memory_file::MemoryFile;
pub use pull::{Existence, failure_reason, pull};
pub use scratch::Scratch;
