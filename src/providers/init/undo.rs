//! Takes back what was readied for an `init` that then failed, so that nothing is left that Terraform alone
//! would not have left. Terragrunt, for one, skips `init` wherever it finds providers and a lock file.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;

use crate::fs;
use crate::project::datadir;
use crate::providers::project::Project;
use crate::terraform::lockfile::{self, LockFile};

/// While this file is in a working copy, Terragrunt runs `init` before any other command.
const INIT_REQUIRED: &str = ".terragrunt-init-required";

/// The lock file before the run.
pub struct Original {
    pub file: LockFile,
    bytes: Option<Vec<u8>>,
    /// Where it pointed, if it was a link.
    link: Option<PathBuf>,
}

impl Original {
    pub fn read(dir: &Path) -> Result<Self> {
        let path = LockFile::path(dir);
        let bytes = fs::read(&path, lockfile::SIZE_LIMIT)?;
        let file = bytes.as_deref().map(LockFile::from_bytes).transpose()?.unwrap_or_default();
        Ok(Self { file, bytes, link: path.read_link().ok() })
    }

    pub fn put_back(&self, dir: &Path) -> Result<()> {
        let path = LockFile::path(dir);
        match (&self.link, &self.bytes) {
            (Some(target), _) => fs::link(target, &path),
            (None, Some(bytes)) => fs::replace_user_file(&path, bytes),
            (None, None) => fs::remove(&path),
        }
    }
}

/// What was added to the project ahead of Terraform.
#[derive(Default)]
pub struct Traces {
    packages: Vec<PathBuf>,
    /// When we wrote the list of modules, in a project that had none.
    modules_listed: Option<SystemTime>,
    /// Stays only after a kill, when nothing else can be taken back.
    marker: Option<PathBuf>,
}

impl Traces {
    /// Runs a step that may install the project's first modules.
    pub fn noting_modules<T>(&mut self, project: &Project, step: impl FnOnce() -> T) -> T {
        let had_modules = modules_dir(project).symlink_metadata().is_ok();
        let value = step();
        self.modules_listed = modules_listed(project).filter(|_| !had_modules);
        value
    }

    /// To be called before a package is put where there was none.
    pub fn note_package(&mut self, project: &Project, target: &Path) {
        let marker = project.ctx.dir.join(INIT_REQUIRED);
        if project.ctx.working_copy.is_some() && std::fs::File::create_new(&marker).is_ok() {
            self.marker = Some(marker);
        }
        self.packages.push(target.to_owned());
    }

    pub fn keep(&self) -> Result<()> {
        self.marker.as_deref().map_or(Ok(()), fs::remove)
    }

    pub fn remove(&self, project: &Project) -> Result<()> {
        for package in &self.packages {
            fs::remove(package)?;
            for dir in package.ancestors().skip(1).take_while(|dir| *dir != project.data_dir) {
                // Only succeeds if it is empty.
                let _ = std::fs::remove_dir(dir);
            }
        }
        // An `init` that gets as far as the modules writes their list again.
        if self.modules_listed.is_some() && modules_listed(project) == self.modules_listed {
            fs::remove(&modules_dir(project))?;
        }
        self.keep()
    }
}

fn modules_dir(project: &Project) -> PathBuf {
    project.data_dir.join(datadir::MODULES)
}

fn modules_listed(project: &Project) -> Option<SystemTime> {
    modules_dir(project).join("modules.json").metadata().ok()?.modified().ok()
}
