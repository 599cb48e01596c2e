//! Where tfshim runs Terraform for its own questions, so that nothing of the user's changes.
//!
//! Each kind has a data directory of its own in a `Scratch`. They differ in the configuration that
//! Terraform finds there: none, the project's own, links to it, or a copy.

mod copy;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use fs_err::os::unix::fs::symlink;

use super::{Binary, Scratch};
use crate::context::Context;
use crate::project::backend::RECORD_FILE;
use crate::project::{datadir, modules};
use crate::terraform::Flavor;
use crate::terraform::lockfile::LockFile;
use crate::{fs, ui};
use copy::Copier;

/// Removed when dropped.
pub struct HelperDir {
    /// The project's settings, with this directory and its data directory in place of the project's.
    pub ctx: Context,
    scratch: Scratch,
}

impl HelperDir {
    /// For a configuration that the caller writes.
    pub fn empty(project: &Context, scratch: Scratch) -> Result<Self> {
        let dir = scratch.path().join("config");
        fs::create_private_dir(&dir)?;
        Self::at(project, scratch, dir)
    }

    /// The project's own directory, with its providers and modules, and another record of the backend.
    pub fn in_project(project: &Context, backend_record: impl AsRef<[u8]>) -> Result<Self> {
        let (this, real) = (Self::at(project, Scratch::new(project)?, project.dir.clone())?, datadir::path(project));
        fs::link_entries(&real, &this.data_dir(), &real.join(RECORD_FILE))?;
        this.record_backend(backend_record)?;
        Ok(this)
    }

    /// Links to the project's files and modules, without its lock file and its providers.
    pub fn linked(project: &Context, scratch: Scratch, flavor: Flavor) -> Result<Self> {
        let real = &project.dir;
        // Modules are found by relative paths, so the tree starts as high as any of them reaches.
        let height_of = |(_, dir): (String, PathBuf)| real.ancestors().position(|above| dir.starts_with(above));
        let height = modules::tree(project, flavor).into_iter().filter_map(height_of).max().unwrap_or(0);
        let dir = among_neighbours(real, height, &scratch)?;
        fs::link_entries(real, &dir, &LockFile::path(real))?;
        let (this, modules) = (Self::at(project, scratch, dir)?, datadir::path(project).join(datadir::MODULES));
        if modules.exists() {
            symlink(modules, this.data_dir().join(datadir::MODULES))?;
        }
        Ok(this)
    }

    /// A copy of the project, in which `plan` can write what it likes. Call `detach` before an `init`.
    pub fn copied(project: &Context) -> Result<Self> {
        let (scratch, data) = (Scratch::for_a_state(project)?, datadir::path(project));
        // All the way up, so that the version pins above the project are found too.
        let dir = among_neighbours(&project.dir, usize::MAX, &scratch)?;
        let copied = Copier::within_limits(&[&data, &project.paths.data]).copy_entries(&project.dir, &dir);
        copied.with_context(|| format!("cannot copy {}", ui::path(&project.dir)))?;
        // Installed modules are recorded by paths that start with the data directory's.
        if let Ok(inside) = data.strip_prefix(&project.dir) {
            let _ = symlink(&data, dir.join(inside));
        }
        let this = Self::at(project, scratch, dir)?;
        for entry in fs::list(&data) {
            let own = this.data_dir().join(entry.file_name().unwrap_or_default());
            if entry.is_dir() { symlink(&entry, own)? } else { fs_err::copy(&entry, own).map(drop)? }
        }
        Ok(this)
    }

    fn at(project: &Context, scratch: Scratch, dir: PathBuf) -> Result<Self> {
        let data = scratch.path().join("data");
        fs::create_private_dir(&data)?;
        let env = project.env.clone().with("TF_DATA_DIR", data);
        Ok(Self { ctx: Context { env, dir, ..project.clone() }, scratch })
    }

    /// The configuration's directory.
    pub fn path(&self) -> &Path {
        &self.ctx.dir
    }

    pub fn data_dir(&self) -> PathBuf {
        datadir::path(&self.ctx)
    }

    /// A private place beside the configuration, out of Terraform's sight.
    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn command(&self, binary: &Binary) -> Command {
        let mut command = binary.helper(&self.ctx, self.path());
        command.env("TF_DATA_DIR", self.data_dir());
        command
    }

    /// Writes what `init` would have recorded of the backend.
    pub fn record_backend(&self, record: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs_err::write(self.data_dir().join(RECORD_FILE), record)?)
    }

    /// Cuts the links to the project's installed providers and modules, which `init` would write through.
    pub fn detach(&self) -> Result<()> {
        for link in fs::list(&self.data_dir()).into_iter().filter(|entry| entry.is_symlink()) {
            let target = fs_err::read_link(&link)?;
            fs::remove(&link)?;
            if link.ends_with(datadir::MODULES) {
                Copier::unlimited().copy_entries(&target, &link)?;
            }
        }
        // An earlier `init` here may have linked single packages.
        fs::remove(&self.data_dir().join("providers"))
    }
}

/// Makes a directory that stands in for `real`, among links to its neighbours up to `height` levels
/// above it, so that paths such as `../modules` still lead somewhere.
fn among_neighbours(real: &Path, height: usize, scratch: &Scratch) -> Result<PathBuf> {
    let mut dir = scratch.path().join("tree");
    let levels: Vec<&Path> = real.ancestors().take(height.saturating_add(1)).collect();
    for pair in levels.windows(2).rev() {
        fs::link_entries(pair[1], &dir, pair[0])?;
        dir.extend(pair[0].file_name());
    }
    fs::create_private_dir(&dir)?;
    Ok(dir)
}
