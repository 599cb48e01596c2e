//! A rule that picks one release out of any list, installed or remote.

use std::fmt;

use super::pattern::Pattern;
use crate::terraform::Version;
use crate::terraform::version::Constraints;
use crate::ui;

#[derive(Clone, Debug)]
pub enum Want {
    Exact(Version),
    Newest(Filter),
    Oldest(Filter),
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub constraints: Constraints,
    pub pattern: Option<Pattern>,
    /// The conditions as the user wrote them.
    pub written: Vec<String>,
}

impl Want {
    /// Exact where the constraints leave no choice, so that no listing is needed.
    pub fn newest(filter: Filter) -> Self {
        match filter.constraints.only() {
            Some(version) if filter.admits(&version) => Self::Exact(version),
            _ => Self::Newest(filter),
        }
    }

    /// The release to try before any list is consulted.
    pub fn named(&self) -> Option<Version> {
        match self {
            Self::Exact(version) => Some(version.clone()),
            Self::Newest(_) => None,
            Self::Oldest(filter) => filter.constraints.floor().filter(|floor| filter.constraints.names(floor)),
        }
    }

    pub fn admits(&self, version: &Version) -> bool {
        match self {
            Self::Exact(exact) => exact == version,
            Self::Newest(filter) | Self::Oldest(filter) => filter.admits(version),
        }
    }

    pub fn pick<'a>(&self, versions: impl IntoIterator<Item = &'a Version>) -> Option<Version> {
        let admitted = versions.into_iter().filter(|version| self.admits(version));
        if matches!(self, Self::Oldest(_)) { admitted.min() } else { admitted.max() }.cloned()
    }
}

impl Filter {
    fn admits(&self, version: &Version) -> bool {
        let is_named = || self.constraints.names(version) || self.pattern.iter().any(Pattern::names_prereleases);
        self.constraints.allows(version)
            && (!version.is_prerelease() || is_named())
            && self.pattern.iter().all(|pattern| pattern.matches(version))
    }
}

/// Reads well after a product name: "Terraform 1.9.8", "Terraform ~> 1.9".
impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let conditions = |filter: &Filter| ui::inline(&filter.written.join(", ")).into_owned();
        match self {
            Self::Exact(version) => version.fmt(f),
            Self::Newest(filter) if filter.written.is_empty() => f.write_str("latest"),
            Self::Newest(filter) => f.write_str(&conditions(filter)),
            Self::Oldest(filter) => write!(f, "{} (the oldest)", conditions(filter)),
        }
    }
}
