//! Chooses the directory in which the real binary can reach a remote state.
//!
//! Where it is sound, that is a `HelperDir` holding only the backend: there Terraform loads no
//! provider and no module, so it is fast and a syntax error in the project does not matter. It gets the
//! project's own backend block beside the record, so Terraform refuses a record that the block does not
//! bear out, as it would in the project, before it contacts anything.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::{Binary, Capability, HelperDir, Scratch, pull};
use crate::context::Context;
use crate::process::helper;
use crate::project::backend::{Backend, ChosenBy, Overrides, variable_flags};
use crate::project::datadir::{self, DEFAULT_WORKSPACE};
use crate::terraform::module::{self, BackendBlock, Extract};
use crate::terraform::{Call, Flavor};
use crate::{fs, ui};

/// How long a call to a backend may take.
pub fn helper_limit(ctx: &Context) -> Duration {
    let seconds = ctx.env.text("TFSHIM_HELPER_TIMEOUT").and_then(|text| text.trim().parse().ok());
    Duration::from_secs(seconds.unwrap_or(60))
}

pub struct BackendAccess<'a> {
    ctx: &'a Context,
    binary: &'a Binary,
    backend: &'a Backend,
    site: Site,
}

enum Site {
    BackendOnly {
        dir: HelperDir,
        declares_variables: bool,
    },
    /// With a data directory of its own, if settings are overridden.
    Project(Option<HelperDir>),
}

impl<'a> BackendAccess<'a> {
    /// Tries `action` in each directory that can serve, until it gives an answer. An error, such as
    /// a time-out, is final. `None` means that Terraform failed everywhere.
    pub fn attempt<T>(
        ctx: &'a Context,
        binary: &'a Binary,
        backend: &'a Backend,
        action: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        Self::attempt_with(ctx, binary, backend, &Overrides::new(), action)
    }

    /// The overrides act as if `init` had been given them with `-backend-config`.
    pub(super) fn attempt_with<T>(
        ctx: &'a Context,
        binary: &'a Binary,
        backend: &'a Backend,
        overrides: &Overrides,
        mut action: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        // During a migration, or for a saved plan, the project's record may name another backend.
        let recorded = Backend::recorded(ctx)?.filter(|recorded| recorded.has_settings_of(backend));
        let is_encrypted = datadir::is_encrypted(ctx, binary.flavor);
        let needs_project = binary.is_wrapper || backend.is_hosted() || backend.refers_to_files(ctx) || is_encrypted;
        let block = match &backend.chosen_by {
            ChosenBy::Command => Some(backend.as_block(overrides)),
            ChosenBy::Block(dir) => module::backend_block(dir, binary.flavor),
        };
        let is_the_project_s = backend.chosen_by == ChosenBy::Block(ctx.dir.clone());
        let in_scratch = || -> Result<Option<Self>> {
            let Some(block) = &block else { return Ok(None) };
            let dir = HelperDir::empty(ctx, Scratch::new(ctx)?)?;
            let declares_variables = !plant_configuration(ctx, binary, block, dir.path())?.is_empty();
            dir.record_backend(backend.record_with(overrides))?;
            Ok(Some(Self { ctx, binary, backend, site: Site::BackendOnly { dir, declares_variables } }))
        };
        let in_project = || -> Result<Option<Self>> {
            let Some(recorded) = &recorded else { return Ok(None) };
            ui::debug(|| format!("a backend-only directory does not serve for this {} state", backend.kind));
            let own = (!overrides.is_empty()).then(|| HelperDir::in_project(ctx, recorded.record_with(overrides)));
            Ok(Some(Self { ctx, binary, backend, site: Site::Project(own.transpose()?) }))
        };
        let order: &[&dyn Fn() -> Result<Option<Self>>] = match (needs_project, is_the_project_s) {
            // A migration's source is on record, but the project's block is already that of its destination.
            (true, false) => &[&in_project, &in_scratch],
            (true, true) => &[&in_project],
            (false, _) => &[&in_scratch, &in_project],
        };
        for open in order {
            if let Some(access) = open()?
                && let Some(answer) = action(&access)?
            {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    pub fn command(&self, workspace: &str, args: &[&str]) -> Command {
        let mut command = match &self.site {
            Site::BackendOnly { dir, .. } | Site::Project(Some(dir)) => dir.command(self.binary),
            Site::Project(None) => self.binary.helper(self.ctx, &self.ctx.dir),
        };
        if !self.backend.variables.is_empty() && self.takes_variables(args) {
            pass_arguments(&mut command, "TF_CLI_ARGS", &self.backend.variables);
        }
        command.env("TF_WORKSPACE", workspace).args(args);
        command
    }

    fn takes_variables(&self, args: &[&str]) -> bool {
        let Self { ctx, binary, .. } = *self;
        match self.site {
            Site::BackendOnly { declares_variables, .. } => {
                declares_variables && binary.can(ctx, Capability::BackendVariables)
            }
            // The `state` commands load the modules.
            Site::Project(_) if binary.flavor == Flavor::Terraform => {
                args.first() == Some(&"state") && binary.can(ctx, Capability::ModuleSourceVariables)
            }
            Site::Project(_) => binary.can(ctx, Capability::BackendVariables),
        }
    }

    pub fn workspaces(&self) -> Result<Option<Vec<String>>> {
        Ok(self.list_workspaces()?.ok())
    }

    /// The inner error is what Terraform said.
    pub(super) fn list_workspaces(&self) -> Result<Result<Vec<String>, Vec<u8>>> {
        let mut command = self.command(DEFAULT_WORKSPACE, &["workspace", "list", "-no-color"]);
        let output = helper::start_attended(&mut command, helper_limit(self.ctx))?.output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let names = text.lines().filter_map(|line| line.strip_prefix("* ").or(line.strip_prefix("  ")));
        let names: Vec<String> = names.map(|name| name.trim().to_owned()).collect();
        Ok(if output.status.success() && !names.is_empty() { Ok(names) } else { Err(output.stderr) })
    }

    /// To be asked before any other call: most of them create a state that is missing.
    pub fn has_workspace(&self, name: &str) -> Result<Option<bool>> {
        match name {
            _ if self.backend.is_hosted() => Ok(Some(true)),
            // It is listed whether it is there or not.
            DEFAULT_WORKSPACE => pull::default_exists(self.ctx, self.binary, self.backend),
            _ => Ok(self.workspaces()?.map(|names| names.iter().any(|listed| listed == name))),
        }
    }
}

/// The backend that this `init` is about to record, found by running it on the block alone.
pub fn resolve_backend(ctx: &Context, binary: &Binary, block: &BackendBlock, init: &Call) -> Result<Backend> {
    let dir = HelperDir::empty(ctx, Scratch::new(ctx)?)?;
    let context = plant_configuration(ctx, binary, block, dir.path())?;
    // In our directory such a block would name another state, and `init` may create that one.
    let names_the_directory = |file: &Extract| file.text.contains("abspath") || file.text.contains("path.cwd");
    if names_the_directory(&block.extract) || (block.may_refer() && context.iter().any(names_the_directory)) {
        bail!("the new backend's settings may depend on the directory's name");
    }
    let has_variables = !context.is_empty() && binary.can(ctx, Capability::BackendVariables);
    let mut words = if has_variables { variable_flags(ctx, init) } else { Vec::new() };
    for value in init.values("backend-config") {
        let is_file = !value.is_empty() && !value.as_bytes().contains(&b'=');
        let value = if is_file { ctx.dir.join(value).into_os_string() } else { value.to_owned() };
        // Reading a pipe would take the settings from the user's own command.
        ensure!(!is_file || Path::new(&value).is_file(), "{} is not a regular file", ui::path(value.as_ref()));
        words.push(["-backend-config=".into(), value].into_iter().collect::<OsString>());
    }
    let mut command = dir.command(binary);
    pass_arguments(command.env_remove("TF_WORKSPACE"), "TF_CLI_ARGS_init", &words);
    let output = helper::start_attended(command.args(["init", "-input=false"]), helper_limit(ctx))?.output()?;
    if !output.status.success() {
        bail!("the new {} backend cannot be opened on its own", ui::inline(&block.kind));
    }
    let backend = Backend::read(dir.path(), &dir.data_dir())?.context("init recorded no backend")?;
    ensure!(backend.kind == block.kind, "init recorded another backend than the one declared");
    Ok(backend.named_by(ctx, init))
}

/// Writes the backend block into `dir`, with the variables and locals that it may need. Returns those.
fn plant_configuration(ctx: &Context, binary: &Binary, block: &BackendBlock, dir: &Path) -> Result<Vec<Extract>> {
    let needs_context =
        binary.flavor == Flavor::Tofu && (block.may_refer() || datadir::is_encrypted(ctx, binary.flavor));
    let context = if needs_context { module::backend_context(&ctx.dir) } else { Vec::new() };
    // The names get a prefix, because Terraform knows an override file by the end of its name.
    for (prefix, file) in context.iter().map(|file| ("context", file)).chain([("backend", &block.extract)]) {
        fs_err::write(dir.join(format!("{prefix}_{}", file.file_name)), &file.text)?;
    }
    if needs_context {
        let is_loaded = |name: &str| name == "terraform.tfvars" || name.ends_with(".auto.tfvars");
        for file in fs::list(&ctx.dir).iter().filter(|file| is_loaded(fs::file_name(file).trim_end_matches(".json"))) {
            fs_err::os::unix::fs::symlink(file, dir.join(fs::file_name(file)))?;
        }
    }
    Ok(context)
}

/// In the environment, because other users can read a command line.
fn pass_arguments(command: &mut Command, variable: &str, words: &[OsString]) {
    // An argument cannot hold a NUL, which is all that cannot be quoted.
    if let Ok(line) = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes())) {
        command.env(variable, OsString::from_vec(line));
    }
}
