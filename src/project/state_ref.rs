//! Where a state lives.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::backend::{Backend, ChosenBy, NotInitialised};
use super::datadir::{self, DEFAULT_WORKSPACE};
use super::name;
use crate::context::Context;
use crate::ledger::{Journal, StateId};
use crate::terraform::args::Kind;
use crate::terraform::plan::Plan;
use crate::terraform::{Call, Flavor, Subcommand, module};
use crate::{fs, ui};

/// One state: a backend address and a workspace, or a local file.
#[derive(Clone, Debug)]
pub struct StateRef {
    pub place: Place,
    pub workspace: String,
    pub id: StateId,
    /// A digest of the settings and credentials by which a remote state is reached; see `ledger::Lineages`.
    pub fingerprint: Option<String>,
    /// Its address, as it is stored and as scripts get it. It holds no credential.
    pub label: String,
    /// For a report. On a terminal it is the project and workspace, where the label is a URL or a cache's path.
    pub name: String,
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
        Ok(Self::new(ctx, backend.as_ref(), &datadir::workspace(ctx)))
    }

    /// The states that a command reads or writes, the one that it locks first. None if Terraform will
    /// ask for `init` instead. `takes_directories` says whether a command may name a configuration elsewhere.
    /// It is asked only if the answer depends on it.
    pub fn of_call(
        ctx: &Context,
        call: &Call,
        flavor: Flavor,
        takes_directories: impl FnOnce() -> bool,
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
        let own = match backend_of_call(ctx, call, flavor, takes_directories) {
            Ok(backend) => Some(Self {
                is_opened_by_call: call.kind() == Kind::WritesState && !is_about_a_workspace,
                ..Self::new(ctx, backend.as_ref(), &workspace)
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

    /// No backend means the implicit local one.
    pub fn new(ctx: &Context, backend: Option<&Backend>, workspace: &str) -> Self {
        let state = Self::by_address(ctx, backend, workspace);
        let is_obscure = state.path().is_none_or(|path| ctx.unit().is_some() && path.starts_with(&ctx.dir));
        if is_obscure && ui::is_for_a_person() {
            return Self { name: name::of_project(ctx, ctx.project_dir(), workspace), ..state };
        }
        state
    }

    fn by_address(ctx: &Context, backend: Option<&Backend>, workspace: &str) -> Self {
        match backend {
            Some(backend) if !backend.is_local() => {
                let settings = backend.resolved(ctx);
                let suffix = if workspace == DEFAULT_WORKSPACE { String::new() } else { format!(" ({workspace})") };
                let label = ui::inline(&(settings.label() + &suffix)).into_owned();
                Self {
                    place: Place::Remote(backend.clone()),
                    workspace: workspace.to_owned(),
                    id: StateId::of_address(settings.address(workspace).as_bytes()),
                    fingerprint: Some(settings.fingerprint()),
                    name: label.clone(),
                    label,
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
            id: StateId::of_address(resolved.as_os_str().as_bytes()),
            fingerprint: None,
            label: ui::path(&resolved),
            name: ui::path(&resolved),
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
            .is_ok_and(|backend| Self::new(ctx, backend.as_ref(), &self.workspace).id == self.id);
        let file = match self.path() {
            Some(path) if !is_usual => format!(" --state={}", ui::quote(path)),
            _ => String::new(),
        };
        format!("{prefix}{}{file}", ctx.tfshim(arguments))
    }

    pub fn journal(&self, ctx: &Context) -> Journal {
        ctx.ledger.journal(&self.id, self.fingerprint.as_deref())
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
    takes_directories: impl FnOnce() -> bool,
) -> Result<Option<Backend>> {
    // A saved plan is applied to the backend that it was made for, whatever `init` has done since.
    if let Some(planned) = Plan::applied_by(&ctx.dir, call).and_then(|path| Backend::of_plan(&path).ok()) {
        return Ok(Some(planned.named_by(ctx, call)));
    }
    // Before 0.15 the configuration could be in another directory than the record.
    let takes_a_directory = call.applies() || call.only_refreshes() || call.command == Subcommand::Plan;
    let argument = call.positionals.first().map(|name| ctx.dir.join(name));
    let elsewhere = match argument {
        Some(dir) if takes_a_directory && dir.is_dir() && takes_directories() => Some(dir),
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
