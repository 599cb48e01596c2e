//! What a directory's files say: its workspace, its backend, its state and its modules. Nothing here starts a process.

pub mod advice;
pub mod backend;
pub mod datadir;
pub mod modules;
pub mod name;
mod state_ref;

pub use backend::Backend;
pub use state_ref::{Place, StateRef, local_workspaces};
