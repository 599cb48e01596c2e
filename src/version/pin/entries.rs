//! The names in a directory. Other managers have some thirty kinds of file, and one listing is
//! cheaper than asking for each.

use std::ffi::OsString;
use std::path::Path;

/// A directory that takes more bytes than this has hundreds of entries, and is quicker to ask than to list.
const LARGEST_LISTED: u64 = 12 * 1024;

/// `None` for a directory that is not listed, and so may have anything.
pub struct Entries(Option<Vec<OsString>>);

impl Entries {
    pub fn of(dir: &Path) -> Self {
        match dir.metadata() {
            Err(_) => Self(Some(Vec::new())),
            Ok(metadata) if metadata.len() > LARGEST_LISTED => Self(None),
            Ok(_) => Self(dir.read_dir().ok().map(|all| all.flatten().map(|entry| entry.file_name()).collect())),
        }
    }

    /// Goes by the first component of a relative path.
    pub fn may_have(&self, path: &str) -> bool {
        let first = path.split('/').next().unwrap_or(path);
        self.0.as_ref().is_none_or(|names| names.iter().any(|name| name == first))
    }

    pub fn may_have_prefix(&self, prefix: &str) -> bool {
        let has_it = |name: &OsString| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        self.0.as_ref().is_none_or(|names| names.iter().any(has_it))
    }
}
