//! Which project files the user has trusted: one record per path, holding a hash of the content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::fs;
use crate::paths::Paths;

#[derive(Serialize, Deserialize)]
struct Record {
    path: String,
    sha256: String,
}

pub fn is_trusted(paths: &Paths, file: &Path, content: &[u8]) -> bool {
    let record = fs::read_json::<Record>(&record_path(paths, file));
    record.is_ok_and(|record| record.is_some_and(|record| record.sha256 == fs::sha256_hex(content)))
}

/// Whether some content of this file has been trusted.
pub fn was_trusted(paths: &Paths, file: &Path) -> bool {
    record_path(paths, file).exists()
}

pub fn grant(paths: &Paths, file: &Path, content: &[u8]) -> Result<()> {
    let record = Record { path: file.to_string_lossy().into_owned(), sha256: fs::sha256_hex(content) };
    fs::write_json(&record_path(paths, file), &record)
}

pub fn revoke(paths: &Paths, file: &Path) -> Result<()> {
    fs::remove(&record_path(paths, file))
}

/// The file's own link is not followed: a clone that links to a trusted file is not trusted by
/// that, since the file's hooks would run the clone's scripts.
fn record_path(paths: &Paths, file: &Path) -> PathBuf {
    let name = fs::sha256_hex(file.as_os_str().as_bytes());
    paths.store("trust").join(format!("{name}.json"))
}
