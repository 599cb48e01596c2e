//! A snapshot's name, such as `20260105T093000123-1a2b3c4d`: when it was taken, and how its SHA-256 starts.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%3f";

/// IDs sort by age.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SnapshotId(String);

impl SnapshotId {
    pub const HASH_LENGTH: usize = 8;

    pub fn new(time: Timestamp, sha256: &str) -> Self {
        Self(format!("{}-{sha256:.length$}", time.strftime(TIME_FORMAT), length = Self::HASH_LENGTH))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(text.to_owned());
        id.time().is_some().then_some(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hash(&self) -> &str {
        self.0.rsplit('-').next().unwrap_or_default()
    }

    pub fn time(&self) -> Option<Timestamp> {
        let (time, _) = self.0.split_once('-').filter(|(_, hash)| hash.len() == Self::HASH_LENGTH)?;
        TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, time).ok()?).ok()
    }

    /// Whether the snapshot has the content with this checksum.
    pub fn holds(&self, sha256: &str) -> bool {
        sha256.starts_with(self.hash())
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
