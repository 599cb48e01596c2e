//! Keeps the user's plugin cache out of Terraform's sight.
//!
//! The variable outranks every CLI config file, so pointing it at an empty directory hides a cache
//! wherever it was set, and leaves credentials alone. `Scratch` then moves what Terraform put there
//! into the project.

use std::process::Command;

use anyhow::Result;

use super::project::Project;
use super::{Launch, installed};
use crate::process::Outcome;
use crate::terraform::cli_config::{CACHE_VARIABLE, MAY_BREAK_VARIABLE};
use crate::{fs, ui};

/// `has_placed` says that packages from the store are in the project. With a cache, Terraform
/// replaces a package that it rejects; without one, it would write through the hard links.
pub fn launch(project: &Project, mut command: Command, has_placed: bool, launch: Launch) -> Result<Outcome> {
    let may_have_cache = project.cli.as_ref().is_none_or(|cli| cli.cache.is_some());
    if may_have_cache || has_placed || installed::has_shared_files(&project.data_dir) {
        let empty = project.private_cache();
        command.env_remove(CACHE_VARIABLE).env_remove(MAY_BREAK_VARIABLE);
        if ui::tolerate("cannot hide the plugin cache", fs::create_private_dir(&empty)).is_some() {
            ui::debug(|| format!("plugin cache hidden behind {}", ui::path(&empty)));
            command.env(CACHE_VARIABLE, empty);
        }
    }
    launch(command)
}
