//! One run, as the features see it: what was backed up, what is to be said, and what is on record.

mod backup;
pub mod journal;
mod notice;
mod snapshot_id;

pub use backup::{Backup, Reading};
pub use notice::{Level, Notice, Notices};
pub use snapshot_id::SnapshotId;
