//! What the backups need to follow during a run.

mod checkpoints;
mod damage;
mod unsaved;

pub use checkpoints::Checkpoints;
pub use damage::DamageCheck;
pub use unsaved::UnsavedState;
