//! Where a state lives.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::backend::{Backend, ChosenBy, NotInitialised, identity};
use super::datadir::{self, DEFAULT_WORKSPACE};
use super::released;
use crate::context::Context;
use crate::terraform::args::Kind;
use crate::terraform::plan::Plan;
use crate::terraform::{Call, Flavor, Subcommand, module};
use crate::{fs, ui};

/// One state: a backend address and a workspace, or a local file.
#[derive(Clone, Debug)]
pub struct StateRef {
    pub place: Place,
    pub workspace: String,
    /// The same from every clone, and across credential changes. It names the state's history.
    pub key: String,
    /// For people. It holds no credential.
    pub label: String,
    /// The user's own command opens it, and so would create it if it were missing.
    pub is_opened_by_call: bool,
}

#[derive(Clone, Debug)]
pub enum Place {
    File(PathBuf),
    Remote(Backend),
}

impl StateRef {
    /// The state that Terraform would use here. Where it would ask for `init` first, the error is `NotInitialised`.
    pub fn current(ctx: &Context) -> Result<Self> {
        Self::initialised(ctx, Flavor::Terraform)
    }

    /// As `current`, with advice for this tool.
    pub fn initialised(ctx: &Context, flavor: Flavor) -> Result<Self> {
        let backend = Backend::configured_for_either(ctx, flavor)?;
        Self::new(ctx, backend.as_ref(), &datadir::workspace(ctx)).with_released_history(ctx)
    }

    /// The states that a command reads or writes, the one that it locks first. None if Terraform will
    /// ask for `init` instead. `predates_0_15` is asked only if the answer depends on it.
    pub fn of_call(
        ctx: &Context,
        call: &Call,
        flavor: Flavor,
        predates_0_15: impl FnOnce() -> bool,
    ) -> Result<Vec<Self>> {
        let is_about_a_workspace = call.command.is_about_a_workspace();
        let workspace = match call.positionals.first() {
            Some(name) if is_about_a_workspace => name.to_string_lossy().into_owned(),
            _ => datadir::workspace(ctx),
        };
        // Were Terraform to run after all, it would do so without the snapshot that was demanded.
        let must_be_backed_up = ctx.config.backups.required
            && call.kind() == Kind::WritesState
            && !(call.command.edits_state() && call.value("state").is_some());
        let own = match backend_of_call(ctx, call, flavor, predates_0_15) {
            Ok(backend) => Some(Self {
                is_opened_by_call: call.kind() == Kind::WritesState && !is_about_a_workspace,
                ..Self::new(ctx, backend.as_ref(), &workspace).with_released_history(ctx)?
            }),
            Err(error) if error.is::<NotInitialised>() && !must_be_backed_up => None,
            Err(error) => return Err(error),
        };
        let flag = |name| call.value(name).map(|path| Self::file(&ctx.dir.join(path), &workspace));
        let states = match (own, flag("state"), flag("state-out")) {
            // There, `-state` names a file to copy from.
            (own, ..) if is_about_a_workspace => own.into_iter().collect(),
            // The state commands obey these flags on any backend.
            (own, from, to) if call.command.edits_state() => from.or(own).into_iter().chain(to).collect(),
            (None, ..) => Vec::new(),
            (Some(own), ..) if own.path().is_none() => vec![own],
            (Some(own), from, to) => vec![to.or(from).unwrap_or(own)],
        };
        Ok(states)
    }

    /// The key under which 0.1.0 filed it.
    pub fn released_key(&self, ctx: &Context) -> String {
        match self.backend() {
            Some(backend) => key(identity::released::address(backend, &ctx.env, &self.workspace).as_bytes()),
            None => self.key.clone(),
        }
    }

    /// Brings over what 0.1.0 stored for it, if that has not been done.
    pub fn with_released_history(self, ctx: &Context) -> Result<Self> {
        if self.backend().is_some() {
            released::inherit(&ctx.paths, &self.released_key(ctx), &self.key)
                .with_context(|| format!("cannot carry over the earlier history of {}", self.label))?;
        }
        Ok(self)
    }

    /// No backend means the implicit local one.
    pub fn new(ctx: &Context, backend: Option<&Backend>, workspace: &str) -> Self {
        match backend {
            Some(backend) if !backend.is_local() => {
                let settings = backend.resolved(ctx);
                let suffix = if workspace == DEFAULT_WORKSPACE { String::new() } else { format!(" ({workspace})") };
                Self {
                    place: Place::Remote(backend.clone()),
                    workspace: workspace.to_owned(),
                    key: key(settings.address(workspace).as_bytes()),
                    label: ui::inline(&(settings.label() + &suffix)).into_owned(),
                    is_opened_by_call: false,
                }
            }
            _ if workspace == DEFAULT_WORKSPACE => {
                let path = backend.and_then(|backend| backend.text("path")).unwrap_or("terraform.tfstate");
                Self::file(&ctx.dir.join(path), workspace)
            }
            _ => Self::file(&workspace_dir(ctx, backend).join(workspace).join("terraform.tfstate"), workspace),
        }
    }

    pub fn file(path: &Path, workspace: &str) -> Self {
        let resolved = fs::resolve(path);
        Self {
            key: key(resolved.as_os_str().as_bytes()),
            label: ui::path(&resolved),
            workspace: workspace.to_owned(),
            // Unresolved, because Terraform puts its lock information beside the name it was given.
            place: Place::File(path.to_owned()),
            is_opened_by_call: false,
        }
    }

    /// A `tfshim` command that reaches this state, even from a shell without this call's variables.
    pub fn tfshim(&self, ctx: &Context, arguments: &str) -> String {
        let prefix = datadir::variables(ctx, &self.workspace);
        // Until a new backend is initialised, the old local state is reached only by its name.
        let is_usual = Backend::configured_for_either(ctx, Flavor::Terraform)
            .is_ok_and(|backend| Self::new(ctx, backend.as_ref(), &self.workspace).key == self.key);
        let file = match self.path() {
            Some(path) if !is_usual => format!(" --state={}", ui::quote(path)),
            _ => String::new(),
        };
        format!("{prefix}{}{file}", ctx.tfshim(arguments))
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => Some(path),
            Place::Remote(_) => None,
        }
    }

    pub fn backend(&self) -> Option<&Backend> {
        match &self.place {
            Place::File(_) => None,
            Place::Remote(backend) => Some(backend),
        }
    }

    /// Whether a service keeps this state's history and manages its lock.
    pub fn is_hosted(&self) -> bool {
        self.backend().is_some_and(Backend::is_hosted)
    }
}

fn backend_of_call(
    ctx: &Context,
    call: &Call,
    flavor: Flavor,
    predates_0_15: impl FnOnce() -> bool,
) -> Result<Option<Backend>> {
    // A saved plan is applied to the backend that it was made for, whatever `init` has done since.
    if let Some(planned) = Plan::applied_by(&ctx.dir, call).and_then(|path| Backend::of_plan(&path).ok()) {
        return Ok(Some(planned.named_by(ctx, call)));
    }
    // Before 0.15 the configuration could be in another directory than the record.
    let takes_a_directory = call.applies() || call.only_refreshes() || call.command == Subcommand::Plan;
    let argument = call.positionals.first().map(|name| ctx.dir.join(name));
    let elsewhere = match argument {
        Some(dir) if takes_a_directory && dir.is_dir() && predates_0_15() => Some(dir),
        _ => call.value("config").map(|dir| ctx.dir.join(dir)),
    };
    if let Some(dir) = elsewhere
        && let Some(declared) = module::backend_block(&dir, flavor)
        && let Some(mut recorded) = Backend::recorded(ctx)?.filter(|recorded| recorded.kind == declared.kind)
        && module::backend_block(&ctx.dir, flavor).is_none()
    {
        recorded.chosen_by = ChosenBy::Block(dir);
        return Ok(Some(recorded.opened_by(ctx, call)));
    }
    Ok(Backend::configured(ctx, flavor)?.map(|backend| backend.opened_by(ctx, call)))
}

pub fn local_workspaces(ctx: &Context, backend: Option<&Backend>) -> Vec<String> {
    let named = fs::list(&workspace_dir(ctx, backend)).into_iter().filter(|path| path.is_dir());
    let named = named.map(|path| fs::file_name(&path).to_owned());
    std::iter::once(DEFAULT_WORKSPACE.to_owned()).chain(named).collect()
}

fn workspace_dir(ctx: &Context, backend: Option<&Backend>) -> PathBuf {
    ctx.dir.join(backend.and_then(|backend| backend.text("workspace_dir")).unwrap_or("terraform.tfstate.d"))
}

fn key(address: &[u8]) -> String {
    fs::sha256_hex(address)[..16].to_owned()
}
