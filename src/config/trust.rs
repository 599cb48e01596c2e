//! Which project files the user has trusted: one record per path, holding a hash of the content.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Config, RECIPIENTS, REMOTE};
use crate::env::Env;
use crate::fs;
use crate::paths::Paths;

#[derive(Serialize, Deserialize)]
struct Record {
    path: String,
    sha256: String,
    /// The settings by which that content kept secrets off the disk. Release 0.1.0 did not note them.
    secrecy: Option<Vec<String>>,
}

pub fn is_trusted(env: &Env, paths: &Paths, file: &Path, content: &[u8]) -> bool {
    let Ok(Some(record)) = fs::read_json::<Record>(&record_path(paths, file)) else { return false };
    let is_trusted = record.sha256 == fs::sha256_hex(content);
    if is_trusted && record.secrecy.is_none() {
        // Only the trusted content can complete the record. If this fails, the next call tries again.
        let _ = grant(env, paths, file, content);
    }
    is_trusted
}

/// Whether some content of this file has been trusted.
pub fn was_trusted(paths: &Paths, file: &Path) -> bool {
    record_path(paths, file).exists()
}

/// An edit that nobody has trusted must not end what the trusted content asked for.
pub fn secrecy_once_trusted(paths: &Paths, file: &Path) -> Vec<&'static str> {
    let asked = fs::read_json::<Record>(&record_path(paths, file))
        .ok()
        .flatten()
        .and_then(|record| record.secrecy)
        .unwrap_or_default();
    [RECIPIENTS, REMOTE].into_iter().filter(|key| asked.iter().any(|it| it == key)).collect()
}

pub fn grant(env: &Env, paths: &Paths, file: &Path, content: &[u8]) -> Result<()> {
    let secrecy = Some(Config::secrecy_asked_by(env, file, content).into_iter().map(str::to_owned).collect());
    let record = Record { path: file.to_string_lossy().into_owned(), sha256: fs::sha256_hex(content), secrecy };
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
