//! One run, as the features see it: its facts, its observers, what is to be said, and what is on record.

mod background;
mod backup;
mod facts;
pub mod journal;
mod journaling;
mod notice;
mod observer;
mod progress;
mod snapshot_id;
mod unsaved;

pub use background::{Background, Pace};
pub use backup::{Backup, Reading};
pub use facts::{Ending, Facts, SavedPlan};
pub use journaling::Journaling;
pub use notice::{Level, Notice, Notices};
pub use observer::{Observer, Stage};
pub use progress::Progress;
pub use snapshot_id::SnapshotId;
pub use unsaved::{Gap, GapCause, Unsaved};
