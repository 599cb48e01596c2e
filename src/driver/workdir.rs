//! A directory in which the real binary can reach a remote state.
//!
//! Where it is sound, that is a scratch directory holding only the backend: there Terraform loads no
//! provider and no module, so it is fast and a syntax error in the project does not matter.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use tempfile::TempDir;

use super::Binary;
use crate::context::Context;
use crate::process::helper;
use crate::project::Backend;
use crate::project::datadir::{self, DEFAULT_WORKSPACE};
use crate::terraform::Call;
use crate::terraform::module::BackendBlock;
use crate::ui;

/// How long a call to a backend may take.
pub fn helper_limit(ctx: &Context) -> Duration {
    let seconds = ctx.env.text("TFSHIM_HELPER_TIMEOUT").and_then(|text| text.trim().parse().ok());
    Duration::from_secs(seconds.unwrap_or(60))
}

pub struct Workdir<'a> {
    ctx: &'a Context,
    binary: &'a Binary,
    /// `None` is the project itself.
    scratch: Option<TempDir>,
}

impl<'a> Workdir<'a> {
    /// Tries `action` in each directory that can serve, until it gives an answer. An error, such as
    /// a time-out, is final. `None` means that Terraform failed everywhere.
    pub fn attempt<T>(
        ctx: &'a Context,
        binary: &'a Binary,
        backend: &Backend,
        mut action: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        // During a migration the project's record names another backend.
        let project_serves = Backend::recorded(ctx)?.is_some_and(|recorded| recorded.settings == backend.settings);
        let needs_project = binary.is_wrapper
            || backend.is_hosted()
            || backend.refers_to(&ctx.dir)
            || datadir::is_encrypted(ctx, binary.flavor);
        if !(needs_project && project_serves) {
            let scratch = ctx.paths.scratch_dir()?;
            backend.plant(scratch.path())?;
            if let Some(answer) = action(&Self { ctx, binary, scratch: Some(scratch) })? {
                return Ok(Some(answer));
            }
        }
        ui::debug(|| format!("a backend-only directory does not serve for this {} state", backend.kind));
        if project_serves { action(&Self { ctx, binary, scratch: None }) } else { Ok(None) }
    }

    pub fn command(&self, workspace: &str, args: &[&str]) -> Command {
        let mut command = match &self.scratch {
            Some(scratch) => scratch_command(self.ctx, self.binary, scratch.path()),
            None => self.binary.helper(self.ctx, &self.ctx.dir),
        };
        command.env("TF_WORKSPACE", workspace).args(args);
        command
    }

    pub fn workspaces(&self) -> Result<Option<Vec<String>>> {
        let mut command = self.command(DEFAULT_WORKSPACE, &["workspace", "list", "-no-color"]);
        let output = helper::run(&mut command, helper_limit(self.ctx))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let names = text.lines().filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("  ")));
        let names: Vec<String> = names.map(|name| name.trim().to_owned()).collect();
        Ok((output.status.success() && !names.is_empty()).then_some(names))
    }

    /// To be asked before any other call: most of them create a workspace that is missing.
    pub fn has_workspace(&self, name: &str) -> Result<Option<bool>> {
        let is_implied = |backend: Option<Backend>| backend.is_some_and(|backend| backend.is_hosted());
        if name == DEFAULT_WORKSPACE || (self.scratch.is_none() && is_implied(Backend::recorded(self.ctx)?)) {
            return Ok(Some(true));
        }
        Ok(self.workspaces()?.map(|names| names.iter().any(|listed| listed == name)))
    }
}

impl BackendBlock {
    /// The backend that this `init` is about to record, found by running it on the block alone.
    pub fn resolve(&self, ctx: &Context, binary: &Binary, init: &Call) -> Result<Backend> {
        let scratch = ctx.paths.scratch_dir()?;
        for (path, text) in &self.files {
            fs_err::write(scratch.path().join(path.file_name().unwrap_or_default()), text)?;
        }
        let mut words: Vec<Vec<u8>> = Vec::new();
        for value in init.values("backend-config") {
            let is_file = !value.is_empty() && !value.as_bytes().contains(&b'=');
            let value = if is_file { ctx.dir.join(value).into_os_string() } else { value.to_owned() };
            words.push([b"-backend-config=", value.as_bytes()].concat());
        }
        // In the environment, because other users can read a command line.
        let words = shlex::bytes::try_join(words.iter().map(Vec::as_slice))?;
        let mut command = scratch_command(ctx, binary, scratch.path());
        command.env_remove("TF_WORKSPACE").env("TF_CLI_ARGS_init", OsString::from_vec(words));
        let output = helper::run(command.args(["init", "-input=false"]), helper_limit(ctx))?;
        if !output.status.success() {
            bail!("the new {} backend cannot be opened on its own", ui::inline(&self.kind));
        }
        let backend = Backend::read(&scratch.path().join(".terraform"))?.context("init recorded no backend")?;
        ensure!(backend.kind == self.kind, "init recorded another backend than the one declared");
        Ok(backend)
    }
}

fn scratch_command(ctx: &Context, binary: &Binary, dir: &Path) -> Command {
    let mut command = binary.helper(ctx, dir);
    command.env_remove("TF_DATA_DIR");
    command
}
