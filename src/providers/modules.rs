//! Installs a configuration's modules ahead of the user's command, since they bear on its providers.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::project::{Answer, Project};
use crate::project::datadir;
use crate::run::Notice;
use crate::terraform::output::{self, providers::MODULE_DOWNLOAD_FAILED};
use crate::ui;

const LIMIT: Duration = Duration::from_secs(900);

/// What Terraform said of a module that it could not download. The user's `init` would say the same.
#[derive(Debug)]
pub struct DownloadFailed(String);

impl DownloadFailed {
    pub fn notice(&self, problem: &str) -> Notice {
        Notice::note(problem).with_evidence(self.0.lines().filter(|line| !line.trim().is_empty()))
    }
}

impl std::fmt::Display for DownloadFailed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a module cannot be downloaded")
    }
}

impl std::error::Error for DownloadFailed {}

/// Returns whether the modules are now as `init` would leave them.
pub fn install(project: &Project) -> Result<bool> {
    let (true, Some(flags)) = (project.may_get_modules, &project.module_flags) else { return Ok(false) };
    // Terraform empties a module's directory and rewrites its list, through any link.
    let dir = project.data_dir.join(datadir::MODULES);
    if dir.is_symlink() || dir.join("modules.json").is_symlink() {
        ui::debug(|| format!("{} leads elsewhere, so modules are left to init", ui::path(&dir)));
        return Ok(false);
    }
    let mut command = project.command(&project.ctx.dir);
    command.args(["get", "-no-color"]).args(flags).env("GOGC", "400");
    let answer = Answer::of(&mut command, LIMIT)?;
    if !answer.succeeded {
        let errors = output::errors(&answer.stderr);
        let only_downloads = !errors.is_empty() && errors.iter().all(|title| title == MODULE_DOWNLOAD_FAILED);
        ensure!(!only_downloads, DownloadFailed(answer.stderr));
        ui::debug(|| format!("cannot install modules: {}", answer.headline()));
    }
    Ok(answer.succeeded)
}
