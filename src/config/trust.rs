//! Which project files the user has trusted: one record per path, holding a hash of the content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Config, RECIPIENTS, REMOTE, SIZE_LIMIT};
use crate::env::Env;
use crate::fs;
use crate::paths::Paths;

#[derive(Serialize, Deserialize)]
struct TrustRecord {
    path: String,
    sha256: String,
    /// The settings by which that content kept secrets off the disk. Format 1 did not note them.
    secrecy: Option<Vec<String>>,
}

pub fn is_trusted(paths: &Paths, file: &Path, content: &[u8]) -> bool {
    read(paths, file).is_some_and(|record| record.sha256 == fs::sha256_hex(content))
}

/// Adds `secrecy` to a record of format 1, while the file still has the content that was trusted.
pub fn complete_old_record(env: &Env, paths: &Paths, config: &Config) {
    if let Some(file) = config.projects.iter().find(|file| file.trusted)
        && read(paths, &file.path).is_some_and(|record| record.secrecy.is_none())
        && let Ok(Some(content)) = fs::read(&file.path, SIZE_LIMIT)
        && is_trusted(paths, &file.path, &content)
    {
        // If this fails, the next run tries again.
        let _ = grant(env, paths, &file.path, &content);
    }
}

fn read(paths: &Paths, file: &Path) -> Option<TrustRecord> {
    fs::read_json(&record_path(paths, file)).ok().flatten()
}

/// Whether some content of this file has been trusted.
pub fn was_trusted(paths: &Paths, file: &Path) -> bool {
    record_path(paths, file).exists()
}

/// Which of `recipients` and `remote = false` the file set when it was trusted. An untrusted edit cannot lift them.
pub fn secrecy_once_trusted(paths: &Paths, file: &Path) -> Vec<&'static str> {
    let asked = read(paths, file).and_then(|record| record.secrecy).unwrap_or_default();
    [RECIPIENTS, REMOTE].into_iter().filter(|key| asked.iter().any(|it| it == key)).collect()
}

pub fn grant(env: &Env, paths: &Paths, file: &Path, content: &[u8]) -> Result<()> {
    let secrecy = Some(Config::secrecy_asked_by(env, file, content).into_iter().map(str::to_owned).collect());
    let record = TrustRecord { path: file.to_string_lossy().into_owned(), sha256: fs::sha256_hex(content), secrecy };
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
