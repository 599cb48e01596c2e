//! One run, as the features see it: its facts, its transcript, its outcome, its observers, and what is to be said.

mod account;
mod background;
mod backup;
pub mod effects;
mod expectations;
mod facts;
mod listing;
mod notice;
mod observer;
mod outcome;
mod transcript;
mod unsaved;
pub mod var_files;

pub use account::{Account, learn_from_git, starting_now};
pub use background::{Background, Pace};
pub use backup::{Backup, Reading};
pub use facts::{Ending, Facts, SavedPlan};
pub use listing::{LINE_LIMIT, at_most, first_few, first_few_in_a_line};
pub use notice::{Level, Notice, Notices};
pub use observer::{Observer, Stage};
pub use outcome::{Authors, End, Outcome, Wrote};
pub use transcript::Transcript;
pub use unsaved::{Gap, GapCause, Unsaved};
