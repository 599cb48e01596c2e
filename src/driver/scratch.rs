//! Private working directories. They may hold a backend's credentials or a decrypted state, so none
//! may outlive its use.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use tempfile::TempDir;

use super::remover::Remover;
use crate::context::Context;
use crate::paths::Paths;
use crate::process::Deferral;
use crate::{fs, ui};

const PREFIX: &str = "tfshim-scratch-";

/// Removed when dropped.
pub struct Scratch {
    dir: TempDir,
    _remover: Option<Remover>,
    /// The kernel frees this lock when its holder dies, which is how `sweep` knows what a kill left.
    _in_use: File,
    /// Last, because fields are dropped in order.
    _signals: Option<Deferral>,
}

impl Scratch {
    /// In tfshim's own directory. While it lives, a signal only makes `check_interrupt` fail.
    pub fn new(ctx: &Context) -> Result<Self> {
        let signals = Deferral::until_dropped()?;
        let swept = |parent: &Path| {
            sweep(parent);
            Self::inside(parent)
        };
        let made = swept(&ctx.paths.scratch()).or_else(|error| swept(&std::env::temp_dir()).map_err(|_| error))?;
        Ok(Self { _signals: Some(signals), ..made })
    }

    /// As `new`, for a state in clear. After a kill it goes at once, and does not wait for the next run's sweep.
    pub fn for_a_state(ctx: &Context) -> Result<Self> {
        let scratch = Self::new(ctx)?;
        Ok(Self { _remover: Some(Remover::of(scratch.path())?), ..scratch })
    }

    /// For what holds no secret, and has to be on the file system of `parent`. See `abandoned` for what a kill leaves.
    pub fn inside(parent: &Path) -> Result<Self> {
        let (dir, in_use) = create(parent)?;
        Ok(Self { dir, _remover: None, _in_use: in_use, _signals: None })
    }

    /// Leaves the directory in place, as a kill would.
    pub fn abandon(&mut self) {
        self.dir.disable_cleanup(true);
    }

    /// Calls `clear` for each directory that a killed run has left in `parent`.
    pub fn abandoned(parent: &Path, clear: impl Fn(&Path) -> Result<()>) {
        let user = nix::unistd::geteuid().as_raw();
        for path in fs::list(parent).iter().filter(|path| fs::file_name(path).starts_with(PREFIX)) {
            if path.symlink_metadata().is_ok_and(|entry| entry.is_dir() && entry.uid() == user)
                && let Ok(dir) = File::open(path)
                && fs2::FileExt::try_lock_exclusive(&dir).is_ok()
            {
                let _ = clear(path);
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Removes what killed runs left.
    pub fn sweep(paths: &Paths) {
        sweep(&paths.scratch());
        // Format 1 did not lock its directories, so only their age shows that they are abandoned.
        fs::sweep_staged(&paths.scratch(), Duration::from_hours(1));
    }
}

fn create(parent: &Path) -> Result<(TempDir, File)> {
    fs::create_private_dir(parent)?;
    let attempt = || -> std::io::Result<Option<(TempDir, File)>> {
        let private = Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
        // Until it is locked, another run's sweep may take it.
        let in_use = match File::open(dir.path()) {
            Err(error) if fs::is_absent(&error) => return Ok(None),
            opened => opened?,
        };
        // Where the file system has no locks, a sweep gets none either, and leaves it alone.
        let _ = fs2::FileExt::lock_shared(&in_use);
        Ok(dir.path().exists().then_some((dir, in_use)))
    };
    loop {
        if let Some(created) = attempt().with_context(|| format!("cannot write in {}", ui::path(parent)))? {
            return Ok(created);
        }
    }
}

fn sweep(parent: &Path) {
    Scratch::abandoned(parent, fs::remove);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_what_is_abandoned_and_nothing_in_use() {
        let parent = tempfile::tempdir().unwrap();
        let (used, _lock) = create(parent.path()).unwrap();
        fs::write_private(&parent.path().join(format!("{PREFIX}killed/secret")), b"x").unwrap();
        sweep(parent.path());
        assert_eq!(fs::list(parent.path()), [used.path()]);
    }
}
