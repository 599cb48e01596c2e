//! Where a state lives.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::backend::{Backend, identity};
use super::datadir::{self, DEFAULT_WORKSPACE};
use crate::context::Context;
use crate::terraform::plan::Plan;
use crate::terraform::{Call, Flavor, module};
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
}

#[derive(Clone, Debug)]
pub enum Place {
    File(PathBuf),
    Remote(Backend),
}

impl StateRef {
    pub fn current(ctx: &Context) -> Result<Self> {
        Ok(Self::new(ctx, Backend::recorded(ctx)?.as_ref(), &datadir::workspace(ctx)))
    }

    /// As `current`, but never mistakes a project that has not been initialised for a local one.
    pub fn initialised(ctx: &Context, flavor: Flavor) -> Result<Self> {
        if Backend::recorded(ctx)?.is_none()
            && let Some(declared) = module::backend_block(&ctx.dir, flavor)
        {
            bail!(
                "the {} backend of {} is not initialised; run: {} init",
                ui::inline(&declared.kind),
                ui::path(&ctx.dir),
                flavor.command()
            );
        }
        Self::current(ctx)
    }

    /// The states that a command reads or writes, the one that it locks first.
    pub fn of_call(ctx: &Context, call: &Call) -> Result<Vec<Self>> {
        let workspace = match call.positionals.first() {
            Some(name) if call.command.is_about_a_workspace() => name.to_string_lossy().into_owned(),
            _ => datadir::workspace(ctx),
        };
        let recorded = Self::new(ctx, Backend::recorded(ctx)?.as_ref(), &workspace);
        // A saved plan is applied to the backend that it was made for, whatever `init` has done since.
        let planned = Plan::applied_by(&ctx.dir, call).and_then(|path| Backend::of_plan(&path).ok());
        let planned = planned.map(|backend| Self::new(ctx, Some(&backend), &workspace));
        let own = planned.filter(|planned| planned.key != recorded.key).unwrap_or(recorded);
        let flag = |name| call.value(name).map(|path| Self::file(&ctx.dir.join(path), &workspace));
        let states = match (flag("state"), flag("state-out")) {
            // There, `-state` names a file to copy from.
            _ if call.command.is_about_a_workspace() => vec![own],
            // The state commands obey these flags on any backend.
            (from, to) if call.command.edits_state() => [from.or(Some(own)), to].into_iter().flatten().collect(),
            _ if own.path().is_none() => vec![own],
            (from, to) => vec![to.or(from).unwrap_or(own)],
        };
        Ok(states)
    }

    /// No backend means the implicit local one.
    pub fn new(ctx: &Context, backend: Option<&Backend>, workspace: &str) -> Self {
        match backend {
            Some(backend) if !backend.is_local() => {
                let (address, label) = identity::of(backend, &ctx.env);
                let suffix = if workspace == DEFAULT_WORKSPACE { String::new() } else { format!(" ({workspace})") };
                Self {
                    place: Place::Remote(backend.clone()),
                    workspace: workspace.to_owned(),
                    key: key(format!("{address}\0{workspace}").as_bytes()),
                    label: ui::inline(&(label + &suffix)).into_owned(),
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
        }
    }

    /// A `tfshim` command that reaches this state, even from a shell without this call's variables.
    pub fn tfshim(&self, ctx: &Context, arguments: &str) -> String {
        let prefix = datadir::variables(ctx, &self.workspace);
        let recorded = Backend::recorded(ctx).ok().flatten();
        // Until a new backend is initialised, the old local state is reached only by its name.
        let is_usual = Self::new(ctx, recorded.as_ref(), &self.workspace).key == self.key
            && (recorded.is_some() || module::backend_block(&ctx.dir, Flavor::Tofu).is_none());
        let file = self.path().filter(|_| !is_usual).map(|path| format!(" --state={}", ui::quote(path)));
        format!("{prefix}{}{}", ctx.tfshim(arguments), file.unwrap_or_default())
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
