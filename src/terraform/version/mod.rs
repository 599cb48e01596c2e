//! Release numbers, and constraints on them.

mod capability;
mod constraint;

use std::cmp::Ordering;
use std::fmt;

pub use capability::{Capability, FIRST_OPENTOFU, WAIVED_FROM};
pub use constraint::Constraints;

/// The longest version that is read, in bytes.
pub const LENGTH_LIMIT: usize = 64;

/// A release. It prints as letters, digits, dots and dashes after a digit, so it is safe as a file
/// name and in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    prerelease: Option<String>,
}

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self { major, minor, patch, prerelease: None }
    }

    /// Reads `1.9.8`, `v1.9.8` or `1.10.0-rc1`. Build metadata after `+` is dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let written = Written::parse(text)?;
        (written.numbers.len() == 3).then(|| written.version())
    }

    pub fn is_prerelease(&self) -> bool {
        self.prerelease.is_some()
    }

    /// The release that a prerelease leads up to.
    pub fn core(&self) -> Self {
        Self::new(self.major, self.minor, self.patch)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.major, self.minor, self.patch)
            .cmp(&(other.major, other.minor, other.patch))
            .then_with(|| compare_prereleases(self.prerelease.as_deref(), other.prerelease.as_deref()))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        self.prerelease.iter().try_for_each(|prerelease| write!(f, "-{prerelease}"))
    }
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A release follows its prereleases, and `rc10` follows `rc9`.
fn compare_prereleases(a: Option<&str>, b: Option<&str>) -> Ordering {
    fn key(prerelease: &str) -> (&str, usize, &str) {
        let stage = prerelease.trim_end_matches(|c: char| c.is_ascii_digit());
        (stage, prerelease.len(), prerelease)
    }
    (a.is_none(), a.map(key)).cmp(&(b.is_none(), b.map(key)))
}

/// A version as a constraint may spell it, with any count of numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Written {
    numbers: Vec<u64>,
    prerelease: Option<String>,
}

impl Written {
    fn parse(text: &str) -> Option<Self> {
        if text.len() > LENGTH_LIMIT {
            return None;
        }
        let text = text.strip_prefix('v').unwrap_or(text);
        let text = match text.split_once('+') {
            Some((text, metadata)) => is_label(metadata).then_some(text)?,
            None => text,
        };
        let (numbers, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let number = |digits: &str| digits.parse::<i64>().ok().map(i64::unsigned_abs);
        let numbers = numbers.split('.').map(number).collect::<Option<_>>()?;
        let label = rest.strip_prefix('-').unwrap_or(rest);
        let prerelease = if rest.is_empty() { None } else { Some(is_label(label).then(|| label.to_owned())?) };
        Some(Self { numbers, prerelease })
    }

    fn number(&self, index: usize) -> u64 {
        self.numbers.get(index).copied().unwrap_or(0)
    }

    fn version(&self) -> Version {
        let prerelease = self.prerelease.clone();
        Version { major: self.number(0), minor: self.number(1), patch: self.number(2), prerelease }
    }
}

fn is_label(text: &str) -> bool {
    text.split('.').all(|part| !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'))
}
