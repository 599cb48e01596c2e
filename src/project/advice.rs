//! Commands that a message suggests, spelt so that they work where the user stands.

use std::path::Path;

use super::datadir;
use crate::context::Context;
use crate::terraform::Flavor;
use crate::{terragrunt, ui};

/// The commands that Terragrunt passes on without `run --`.
const SHORTCUTS: [&str; 9] = ["init", "validate", "plan", "apply", "destroy", "import", "output", "show", "state"];

/// A `terraform` or `tofu` command for this directory and workspace. For a unit it goes through
/// Terragrunt, which supplies the inputs and the backend.
pub fn terraform(ctx: &Context, flavor: Flavor, arguments: &str) -> String {
    let variables = datadir::variables(ctx, &datadir::workspace(ctx));
    // Terragrunt garbles a `--` among Terraform's arguments.
    if !arguments.contains(" -- ")
        && let Some(unit) = unit_run_by_terragrunt(ctx)
    {
        return variables + &through_terragrunt(ctx, unit, flavor, arguments);
    }
    let chdir = if ctx.user_stands_in(&ctx.dir) { String::new() } else { format!(" -chdir={}", ui::quote(&ctx.dir)) };
    format!("{variables}{}{chdir} {arguments}", flavor.command())
}

/// In a unit, what to put before a command so that it gets the unit's inputs as variables.
pub fn with_inputs(ctx: &Context) -> Option<String> {
    let options = unit_options(ctx, unit_run_by_terragrunt(ctx)?);
    Some(format!("terragrunt exec{options} --"))
}

fn unit_run_by_terragrunt(ctx: &Context) -> Option<&Path> {
    if terragrunt::is_unit(&ctx.dir) && !terragrunt::has_run_in_place(&ctx.dir) { Some(&ctx.dir) } else { ctx.unit() }
}

fn unit_options(ctx: &Context, unit: &Path) -> String {
    let mut options = String::new();
    if !ctx.user_stands_in(unit) {
        options += &format!(" --working-dir {}", ui::quote(unit));
    }
    if let Some(dir) = ctx.working_copy.as_ref().and_then(|copy| copy.download_dir()) {
        options += &format!(" --download-dir {}", ui::quote(dir));
    }
    options
}

fn through_terragrunt(ctx: &Context, unit: &Path, flavor: Flavor, arguments: &str) -> String {
    let mut options = unit_options(ctx, unit);
    // Left to itself, Terragrunt prefers OpenTofu. Before its first run nothing tells which the user means.
    let has_tofu = || which::which_in("tofu", ctx.env.get("PATH"), unit).is_ok();
    if ctx.working_copy.is_some() && flavor == Flavor::Terraform && has_tofu() {
        options += " --tf-path terraform";
    }
    if options.is_empty() && arguments.split(' ').next().is_some_and(|command| SHORTCUTS.contains(&command)) {
        format!("terragrunt {arguments}")
    } else {
        format!("terragrunt run{options} -- {arguments}")
    }
}
