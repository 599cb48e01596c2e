//! One run's working space, inside the project's data directory.
//!
//! There it shares a file system with `.terraform/providers`, it does not need a writable home, and
//! a version manager finds the project's pin above it. A lock tells a live one from a leftover.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::installed;
use crate::fs::{self, Lock};

const LOCK_FILE: &str = "providers.lock";

pub struct Scratch {
    dir: PathBuf,
    data_dir: PathBuf,
    made_data_dir: bool,
    _lock: Lock,
}

impl Scratch {
    pub fn create(data_dir: &Path) -> Result<Self> {
        let made_data_dir = !data_dir.exists();
        fs_err::create_dir_all(data_dir)?;
        // Terraform resolves links in a cache's path, and its links into ours must be recognised.
        let data_dir = fs::resolve(data_dir);
        clear_leftovers(&data_dir);
        let dir = fs::stage_dir(&data_dir)?;
        // Locked before it gets its name, or another run could take it for a leftover.
        let lock = Lock::exclusive(&dir.path().join("new"), || ())?;
        fs_err::rename(dir.path().join("new"), dir.path().join(LOCK_FILE))?;
        Ok(Self { dir: dir.keep(), data_dir, made_data_dir, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    pub fn subdir(&self) -> Result<TempDir> {
        fs::stage_dir(&self.dir)
    }

    /// Does what dropping it does, and says if that fails.
    pub fn release(&self) -> Result<()> {
        release(&self.data_dir, &self.dir)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.dir.exists() {
            let _ = self.release();
        }
        if self.made_data_dir {
            // Only succeeds if Terraform had no use for it.
            let _ = std::fs::remove_dir(&self.data_dir);
        }
    }
}

/// It stays if the project still links into it.
fn release(data_dir: &Path, dir: &Path) -> Result<()> {
    installed::take_from(data_dir, dir)?;
    fs::remove(dir)
}

fn clear_leftovers(data_dir: &Path) {
    for dir in fs::list(data_dir).iter().filter(|path| fs::file_name(path).starts_with(fs::STAGED_PREFIX)) {
        let lock = dir.join(LOCK_FILE);
        if lock.exists() && Lock::try_exclusive(&lock).is_ok_and(|lock| lock.is_some()) {
            let _ = release(data_dir, dir);
        }
    }
    fs::sweep_staged(data_dir, Duration::from_secs(7 * 86_400));
}
