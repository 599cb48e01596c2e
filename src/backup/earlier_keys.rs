//! A run stores the state that it finds, and so writes over the object that the run before it left. If the keys have
//! changed in between, the earlier file is kept beside it: whoever has only the earlier key must lose nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{History, codec};
use crate::fs;

/// In a history's directory. It has the public keys that the last object was encrypted to.
const LAST_KEYS: &str = "recipients";
/// For each object. A container that is thrown away with its key has another at every run.
const COPY_LIMIT: usize = 3;

/// Puts a file that is encrypted to these keys in the object's place. The history must be locked.
pub fn overwrite(history: &History, object: &Path, staged: NamedTempFile, public_keys: &[String]) -> Result<()> {
    let (record, keys) = (history.dir().join(LAST_KEYS), public_keys.join("\n").into_bytes());
    let last_keys = fs::read(&record, fs::MIB).ok().flatten().unwrap_or_default();
    let have_changed = last_keys != keys;
    // Neither the link nor the record is worth a backup, so both may fail.
    if have_changed && all(history).iter().filter(|copy| is_of(copy, object)).count() < COPY_LIMIT {
        let _ = std::fs::hard_link(object, object.with_added_extension(&fs::sha256_hex(&last_keys)[..8]));
    }
    staged.persist(object)?;
    if have_changed {
        let _ = fs::write_unsynced(&record, &keys);
    }
    Ok(())
}

/// The copies that have been kept for earlier keys.
pub fn all(history: &History) -> Vec<PathBuf> {
    let mut files = fs::list(&history.objects());
    files.retain(|file| codec::is_encrypted(&file.with_extension("")));
    files
}

pub fn is_of(copy: &Path, object: &Path) -> bool {
    copy.file_stem() == object.file_name()
}
