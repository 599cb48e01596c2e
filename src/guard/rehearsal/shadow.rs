//! A throwaway copy of a project, in which `init` and `plan` can write what they like.
//!
//! The copy stands at the project's own path under a scratch root, among links to its real
//! neighbours at every level, so that `../modules/x` and the pins above it are still found.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use crate::context::Context;
use crate::driver::Scratch;
use crate::project::datadir;
use crate::{fs, ui};

/// A larger file is linked instead, as are these directories and everything past the total.
const FILE_LIMIT: u64 = 64 * fs::MIB;
const TOTAL_LIMIT: u64 = 1024 * fs::MIB;
const LINKED: [&str; 5] = [".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules"];

pub struct Shadow {
    root: Scratch,
    /// The project's settings, at the copy and with a data directory of its own.
    pub ctx: Context,
}

impl Shadow {
    pub fn of(ctx: &Context) -> Result<Self> {
        let root = Scratch::new(ctx)?;
        let (data, copied_data) = (datadir::path(ctx), root.path().join("data"));
        let dir = fs::stand_in_for(&ctx.dir, usize::MAX, &root.path().join("tree"))?;
        let mut copier = Copier { budget: TOTAL_LIMIT, skipped: [&data, &ctx.paths.data] };
        copier.copy_entries(&ctx.dir, &dir).with_context(|| format!("cannot copy {}", ui::path(&ctx.dir)))?;

        // Installed modules are recorded by paths that start with the data directory's.
        fs::create_private_dir(&copied_data)?;
        for entry in fs::list(&data) {
            match entry.is_dir() {
                true => symlink(&entry, copied_data.join(name(&entry)))?,
                false => drop(fs_err::copy(&entry, copied_data.join(name(&entry)))?),
            }
        }
        if let Ok(inside) = data.strip_prefix(&ctx.dir) {
            let _ = symlink(&data, dir.join(inside));
        }
        let env = ctx.env.clone().with("TF_DATA_DIR", &copied_data);
        Ok(Self { ctx: Context { env, dir, ..ctx.clone() }, root })
    }

    pub fn data_dir(&self) -> PathBuf {
        datadir::path(&self.ctx)
    }

    /// A file beside the copy, out of Terraform's sight.
    pub fn file(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Cuts the links to the project's installed providers and modules, which `init` would write through.
    pub fn detach(&self) -> Result<()> {
        for link in fs::list(&self.data_dir()).into_iter().filter(|entry| entry.is_symlink()) {
            let target = fs_err::read_link(&link)?;
            fs::remove(&link)?;
            if name(&link) == datadir::MODULES {
                Copier { budget: u64::MAX, skipped: [&link, &link] }.copy_entries(&target, &link)?;
            }
        }
        Ok(())
    }
}

struct Copier<'a> {
    budget: u64,
    skipped: [&'a Path; 2],
}

impl Copier<'_> {
    fn copy_entries(&mut self, from: &Path, to: &Path) -> Result<()> {
        fs::create_private_dir(to)?;
        let skipped = self.skipped;
        for entry in fs::list(from).into_iter().filter(|entry| !skipped.contains(&entry.as_path())) {
            let copy = to.join(name(&entry));
            // A linked file is copied as its content: a shared lock file must not be written through.
            let size = entry.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            let is_precious = name(&entry) == crate::terraform::lockfile::FILE_NAME;
            match size {
                Some(size) if is_precious || size <= FILE_LIMIT.min(self.budget) => {
                    self.budget = self.budget.saturating_sub(size);
                    fs_err::copy(&entry, &copy)?;
                }
                None if entry.is_dir() && !entry.is_symlink() && !LINKED.contains(&fs::file_name(&entry)) => {
                    self.copy_entries(&entry, &copy)?;
                }
                _ => symlink(&entry, &copy)?,
            }
        }
        Ok(())
    }
}

fn name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}
