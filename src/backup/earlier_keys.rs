//! A run stores the state that it finds, and so writes over the object that the run before it left. If the keys have
//! changed in between, the earlier file is kept beside it: whoever has only the earlier key must lose nothing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::History;
use crate::fs;

/// In a history's directory. It has the public keys that the last object was encrypted to.
const LAST_KEYS: &str = "recipients";

/// Puts a file that is encrypted to these keys in the object's place. The history must be locked.
pub fn overwrite(history: &History, object: &Path, staged: NamedTempFile, public_keys: &[String]) -> Result<()> {
    let (record, keys) = (history.dir().join(LAST_KEYS), public_keys.join("\n").into_bytes());
    let last_keys = fs::read(&record, fs::MIB).ok().flatten();
    let have_changed = last_keys.as_ref() != Some(&keys);
    // Neither the link nor the record is worth a backup, so both may fail.
    if let Some(last_keys) = last_keys.filter(|_| have_changed) {
        let _ = std::fs::hard_link(object, object.with_added_extension(&fs::sha256_hex(&last_keys)[..8]));
    }
    staged.persist(object)?;
    if have_changed {
        let _ = fs::write_unsynced(&record, &keys);
    }
    Ok(())
}

/// The files with this object's content that earlier keys open.
pub fn copies_of(history: &History, object: &Path) -> impl Iterator<Item = PathBuf> {
    fs::list(&history.objects()).into_iter().filter(move |path| path.file_stem() == object.file_name())
}
