//! The places that one provider is installed from.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The registry that the provider's address names.
    Origin,
    /// The URL may hold a credential. From 1.12 OpenTofu can be told to lock all hashes that a mirror lists.
    NetworkMirror { url: String, trusts_all_hashes: bool },
    /// A filesystem mirror that holds the provider, or its `dev_overrides` directory.
    Directory(PathBuf),
    /// One that only the user's own `init` can ask, such as an OCI mirror.
    Other,
}

/// Terraform selects the newest version that any of these has, and takes it from the first that has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route(pub Vec<Source>);

impl Route {
    pub fn origin() -> Self {
        Self(vec![Source::Origin])
    }

    pub fn is_origin(&self) -> bool {
        self.0 == [Source::Origin]
    }

    /// Whether a package is always a download from a registry or a network mirror.
    pub fn is_download(&self) -> bool {
        self.has_only(|source| matches!(source, Source::Origin | Source::NetworkMirror { .. }))
    }

    pub fn has_only_mirrors(&self) -> bool {
        self.has_only(|source| matches!(source, Source::NetworkMirror { .. } | Source::Directory(_)))
    }

    pub fn has_directory(&self) -> bool {
        self.0.iter().any(|source| matches!(source, Source::Directory(_)))
    }

    /// Only an origin signs hashes, which are what a plugin cache keeps out of a lock file.
    pub fn may_be_signed(&self) -> bool {
        self.0.contains(&Source::Origin)
    }

    /// If a mirror comes first, even a complete lock entry may have no signed hashes.
    pub fn starts_at_origin(&self) -> bool {
        self.0.first() == Some(&Source::Origin)
    }

    fn has_only(&self, is_wanted: impl Fn(&Source) -> bool) -> bool {
        !self.0.is_empty() && self.0.iter().all(is_wanted)
    }
}

impl Source {
    /// The flag that sends `providers lock` here. Without one it goes to the origin.
    pub fn lock_flag(&self) -> Option<(&'static str, &std::ffi::OsStr)> {
        match self {
            Self::NetworkMirror { url, .. } => Some(("net-mirror", url.as_ref())),
            Self::Directory(dir) => Some(("fs-mirror", dir.as_os_str())),
            Self::Origin | Self::Other => None,
        }
    }
}
