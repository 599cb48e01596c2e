//! One run's working space, inside the project's data directory.
//!
//! There it shares a file system with `.terraform/providers`, it does not need a writable home, and
//! a version manager finds the project's pin above it.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::installed;
use crate::context::Context;
use crate::driver::Scratch;
use crate::fs;
use crate::project::datadir;

pub struct WorkingSpace {
    scratch: Scratch,
    data_dir: PathBuf,
    made_data_dir: bool,
}

impl WorkingSpace {
    pub fn create(ctx: &Context) -> Result<Self> {
        let data_dir = datadir::path(ctx);
        let made_data_dir = !data_dir.exists();
        fs_err::create_dir_all(&data_dir)?;
        // Terraform resolves links in a cache's path, and its links into ours must be recognised.
        let data_dir = fs::resolve(&data_dir);
        Scratch::abandoned(&data_dir, |dir| clear(&data_dir, dir));
        Ok(Self { scratch: Scratch::inside(&data_dir)?, data_dir, made_data_dir })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// If this fails, the directory stays for the next run to clear, as the project may still link into it.
    pub fn remove(&mut self) -> Result<()> {
        self.scratch.abandon();
        clear(&self.data_dir, self.scratch.path())?;
        if self.made_data_dir {
            // Only succeeds if Terraform had no use for it.
            let _ = std::fs::remove_dir(&self.data_dir);
        }
        Ok(())
    }
}

fn clear(data_dir: &Path, dir: &Path) -> Result<()> {
    installed::take_from(data_dir, dir)?;
    fs::remove(dir)
}
