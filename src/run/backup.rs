//! What came of backing up a state at one moment.

use std::sync::LazyLock;

use crate::ledger::SnapshotId;
use crate::terraform::state::{Content, Summary};

/// What a state held when it was read.
#[derive(Clone, Debug)]
pub struct Reading {
    pub content: Content,
    pub sha256: String,
}

#[derive(Clone, Debug, Default)]
pub enum Backup {
    Stored(SnapshotId, Reading),
    /// There was no whole state, the settings want no copy, or the copy failed.
    NotStored(Reading),
    /// The command writes no state, or the state could not be read.
    #[default]
    NotRead,
}

impl Reading {
    pub fn absent() -> Self {
        Self { content: Content::Absent, sha256: String::new() }
    }

    pub fn differs_from(&self, other: &Self) -> bool {
        // Where there is no state, each pull prints a stub of its own.
        self.sha256 != other.sha256 && !matches!((&self.content, &other.content), (Content::Absent, Content::Absent))
    }
}

impl Backup {
    pub fn new(reading: Reading, snapshot: Option<SnapshotId>) -> Self {
        match snapshot {
            Some(id) => Self::Stored(id, reading),
            None => Self::NotStored(reading),
        }
    }

    pub fn id(&self) -> Option<&SnapshotId> {
        match self {
            Self::Stored(id, _) => Some(id),
            Self::NotStored(_) | Self::NotRead => None,
        }
    }

    pub fn reading(&self) -> Option<&Reading> {
        match self {
            Self::Stored(_, reading) | Self::NotStored(reading) => Some(reading),
            Self::NotRead => None,
        }
    }

    pub fn content(&self) -> Option<&Content> {
        Some(&self.reading()?.content)
    }

    /// As `summary`, but a state that does not exist counts as one that holds nothing.
    pub fn summary_or_nothing(&self) -> Option<&Summary> {
        static NOTHING: LazyLock<Summary> = LazyLock::new(Summary::default);
        match self.content()? {
            Content::Absent => Some(&NOTHING),
            content => content.summary(),
        }
    }

    /// The resources, if a whole state was read.
    pub fn summary(&self) -> Option<&Summary> {
        self.content()?.summary()
    }
}
