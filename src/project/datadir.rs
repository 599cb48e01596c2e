//! The data directory, `.terraform`, and the selected workspace.

use std::path::PathBuf;

use crate::context::Context;
use crate::terraform::{Flavor, module};
use crate::{fs, ui};

pub const DEFAULT_WORKSPACE: &str = "default";

/// A relative `TF_DATA_DIR` counts from the directory after `-chdir`.
pub fn path(ctx: &Context) -> PathBuf {
    ctx.dir.join(ctx.env.get("TF_DATA_DIR").unwrap_or(".terraform".as_ref()))
}

/// The directory in it where `init` puts the modules that it downloads.
pub const MODULES: &str = "modules";

pub fn workspace(ctx: &Context) -> String {
    if let Some(name) = ctx.env.get("TF_WORKSPACE") {
        return name.to_string_lossy().into_owned();
    }
    selected_workspace(ctx)
}

/// The one that `workspace select` chose, whatever `TF_WORKSPACE` says.
pub fn selected_workspace(ctx: &Context) -> String {
    let selected = fs::read_text(&path(ctx).join("environment"), 4096).ok().flatten();
    let name = selected.as_deref().map(str::trim).filter(|name| !name.is_empty());
    name.unwrap_or(DEFAULT_WORKSPACE).to_owned()
}

/// What to put before a suggested command, so that it reaches this workspace from a shell that lacks
/// this call's variables.
pub fn variables(ctx: &Context, wanted: &str) -> String {
    let chosen = (selected_workspace(ctx) != wanted).then(|| format!("TF_WORKSPACE={} ", ui::quote(wanted)));
    chosen.into_iter().chain(ctx.env.get("TF_DATA_DIR").map(|dir| format!("TF_DATA_DIR={} ", ui::quote(dir)))).collect()
}

/// Whether OpenTofu encrypts this project's state, in which case `state pull` prints it decrypted.
pub fn is_encrypted(ctx: &Context, flavor: Flavor) -> bool {
    (flavor == Flavor::Tofu && ctx.env.get("TF_ENCRYPTION").is_some()) || module::encrypts_state(&ctx.dir, flavor)
}
