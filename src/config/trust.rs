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
    /// The settings by which that content kept secrets off the disk.
    #[serde(default)]
    secrecy: Vec<String>,
}

pub fn is_trusted(paths: &Paths, file: &Path, content: &[u8]) -> bool {
    let record = fs::read_json::<Record>(&record_path(paths, file));
    record.is_ok_and(|record| record.is_some_and(|record| record.sha256 == fs::sha256_hex(content)))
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
        .map(|record| record.secrecy)
        .unwrap_or_default();
    [RECIPIENTS, REMOTE].into_iter().filter(|key| asked.iter().any(|it| it == key)).collect()
}

pub fn grant(env: &Env, paths: &Paths, file: &Path, content: &[u8]) -> Result<()> {
    let secrecy = Config::secrecy_asked_by(env, file, content).into_iter().map(str::to_owned).collect();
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
