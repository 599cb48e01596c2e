//! Locks between tfshim's own processes.
//!
//! A lock is an `flock` on a file that is never deleted, so the kernel releases it when its holder
//! dies and none can be stale. It is tried first, so that a wait can be announced and an
//! unwritable store fails at once. `flock` does not see Terraform's `fcntl` lock on a state file.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::ui;

/// Held until dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: another thread may have forked meanwhile, and the copy would keep the lock.
        let _ = fs2::FileExt::unlock(&self.file);
    }
}

impl Lock {
    /// Waits for the lock, calling `before_waiting` first if someone else holds it.
    pub fn exclusive(path: &Path, before_waiting: impl FnOnce()) -> Result<Self> {
        let file = open(path)?;
        if fs2::FileExt::try_lock_exclusive(&file).is_err() {
            before_waiting();
            fs2::FileExt::lock_exclusive(&file).with_context(|| cannot_lock(path))?;
        }
        Ok(Self { file })
    }

    /// For a lock that is only ever held briefly: fails after ten seconds, and says what to do. Pass
    /// `process::check_interrupt` as `may_go_on`, so that Ctrl-C ends the wait.
    pub fn wait(path: &Path, may_go_on: impl Fn() -> std::io::Result<()>) -> Result<Self> {
        Self::within(path, Duration::from_secs(10), may_go_on)?
            .with_context(|| format!("another tfshim has held {} for ten seconds; resume or end it", ui::path(path)))
    }

    /// `None` if it is still held after `limit`: its holder may be suspended. An error from `may_go_on` ends the wait.
    pub fn within(path: &Path, limit: Duration, may_go_on: impl Fn() -> std::io::Result<()>) -> Result<Option<Self>> {
        let started = Instant::now();
        loop {
            let lock = Self::try_exclusive(path)?;
            if lock.is_some() || started.elapsed() > limit {
                return Ok(lock);
            }
            may_go_on()?;
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// `None` if someone else holds it.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match fs2::FileExt::try_lock_exclusive(&file) {
            Ok(()) => Ok(Some(Self { file })),
            Err(error) if error.kind() == fs2::lock_contended_error().kind() => Ok(None),
            Err(error) => Err(error).with_context(|| cannot_lock(path)),
        }
    }
}

fn open(path: &Path) -> Result<File> {
    super::create_private_dir(super::parent(path))?;
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .with_context(|| cannot_lock(path))
}

fn cannot_lock(path: &Path) -> String {
    format!("cannot lock {}", ui::path(path))
}
