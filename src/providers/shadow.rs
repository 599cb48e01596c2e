//! The project as a tree of links, with a lock file of its own, so that `providers lock` can be run
//! on the real configuration without changing anything of the user's.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::project::{CallDirs, Project};
use crate::fs;
use crate::project::{datadir, modules};
use crate::terraform::lockfile::{Entries, LockFile};

pub struct Shadow {
    pub dirs: CallDirs,
    dir: PathBuf,
}

impl Shadow {
    pub fn new(project: &Project, locked: &Entries) -> Result<Self> {
        let dirs = CallDirs::new(project)?;
        let real = &project.ctx.dir;
        // Modules are found by relative paths, so the tree starts as high as any of them reaches.
        let modules = modules::tree(project.ctx, project.binary.flavor);
        let height = modules
            .iter()
            .filter_map(|(_, dir)| real.ancestors().position(|above| dir.starts_with(above)))
            .max()
            .unwrap_or(0);
        let dir = fs::stand_in_for(real, height, &dirs.join("tree"))?;
        fs::link_entries(real, &dir, &LockFile::path(real))?;
        fs::create_private_dir(&dirs.data())?;
        let modules = project.data_dir.join(datadir::MODULES);
        if modules.exists() {
            fs_err::os::unix::fs::symlink(modules, dirs.data().join(datadir::MODULES))?;
        }
        if !locked.is_empty() {
            fs_err::write(LockFile::path(&dir), LockFile::from(locked.clone()).render(project.binary.flavor))?;
        }
        Ok(Self { dirs, dir })
    }

    pub fn command(&self, project: &Project) -> Result<Command> {
        project.isolated(&self.dir, &self.dirs)
    }

    pub fn lock_file(&self) -> Result<LockFile> {
        Ok(LockFile::read(&self.dir)?.unwrap_or_default())
    }
}
