//! What a pin, a variable or an argument can say.

use std::path::PathBuf;

use super::pattern::Pattern;
use crate::terraform::Version;
use crate::terraform::version::Constraints;

/// The longest pin that is read, in bytes.
const LENGTH_LIMIT: usize = 256;

pub const FORMS: &str = "a version (1.9.8), a prefix (1.9), a constraint (~> 1.9), latest, latest:REGEX, \
                         latest-allowed, min-required or system";

#[derive(Clone, Debug)]
pub enum Spec {
    Exact(Version),
    /// A prefix, a constraint or `latest`.
    Range(Constraints, String),
    Matching(Pattern),
    LatestAllowed,
    MinRequired,
    /// Whatever is next on PATH.
    System,
    /// The executable in a store's directory whose name is no release's, such as `1.15-own`.
    OwnBuild(PathBuf),
}

impl Spec {
    pub fn latest() -> Self {
        Self::Range(Constraints::default(), "latest".to_owned())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.len() > LENGTH_LIMIT {
            return None;
        }
        if let Some(regex) = text.strip_prefix("latest:") {
            return Pattern::parse(regex).map(Self::Matching);
        }
        match text {
            "latest" => Some(Self::latest()),
            "latest-allowed" => Some(Self::LatestAllowed),
            "min-required" => Some(Self::MinRequired),
            "system" => Some(Self::System),
            _ => Version::parse(text).map(Self::Exact).or_else(|| {
                let range = prefix(text).or_else(|| Constraints::parse(text))?;
                Some(Self::Range(range, text.to_owned()))
            }),
        }
    }
}

/// `1` is any 1.x, and `1.9` any 1.9.x.
fn prefix(text: &str) -> Option<Constraints> {
    let numbers = text.strip_prefix('v').unwrap_or(text);
    let is_prefix = numbers.split('.').count() <= 2 && numbers.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    if is_prefix { Constraints::parse(&format!("~> {numbers}.0")) } else { None }
}
