//! The names of a run's variable files. Their contents are never read.

use std::collections::BTreeSet;
use std::path::Path;

use super::Facts;
use crate::context::Context;
use crate::fs;
use crate::ledger::{Journal, Milestone};
use crate::terraform::{Call, Subcommand};

/// Those that `-var-file` names. A pipe, as in `-var-file=<(…)`, has no name worth keeping.
pub fn given(ctx: &Context, call: &Call) -> Vec<String> {
    let files = call.values("var-file").map(|file| ctx.dir.join(file)).filter(|file| file.is_file());
    files.filter(|file| !file.starts_with("/dev")).map(|file| name_in_project(ctx, &file)).collect()
}

/// Those that the `plan` which saved this one was given. None if that ran on another machine.
pub fn of_saved_plan(journal: &Journal, sha256: Option<&str>) -> Vec<String> {
    let planned = sha256.and_then(|sha256| journal.last(&Milestone::SavedPlan(sha256.to_owned())));
    planned.map(|run| run.given_var_files).unwrap_or_default()
}

/// The names of the variables that `-var` or the environment gave to a plan, which a recovery must be given again.
pub fn given_variables(facts: &Facts) -> BTreeSet<String> {
    let Facts { ctx, call, saved_plan, .. } = facts;
    if let Some(saved) = saved_plan {
        let planned = saved.sha256.clone().and_then(|sha256| facts.journal().last(&Milestone::SavedPlan(sha256)));
        return planned.map(|run| run.given_variables).unwrap_or_default();
    }
    let typed = call.values("var").filter_map(|pair| Some(pair.to_string_lossy().split_once('=')?.0.to_owned()));
    let inherited = ctx.env.names().filter_map(|name| name.to_str()?.strip_prefix("TF_VAR_")).map(str::to_owned);
    // What is no name may be part of a value.
    let is_name = |name: &String| name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    let plans = call.applies() || call.command == Subcommand::Plan;
    typed.chain(inherited).filter(|name| plans && is_name(name)).collect()
}

/// Those that Terraform finds by itself, and then those that are named, as they were typed.
pub fn read_by(ctx: &Context, call: &Call) -> Vec<String> {
    if !call.applies() && !matches!(call.command, Subcommand::Plan | Subcommand::Refresh | Subcommand::Import) {
        return Vec::new();
    }
    let files = fs::list(&ctx.dir);
    let names = || files.iter().map(|path| fs::file_name(path));
    let default = names().filter(|name| ["terraform.tfvars", "terraform.tfvars.json"].contains(name));
    let automatic = names().filter(|name| name.ends_with(".auto.tfvars") || name.ends_with(".auto.tfvars.json"));
    // What names no file may be a variable and its value, given to the wrong option.
    let named = call.values("var-file").filter(|name| ctx.dir.join(name).exists());
    default.chain(automatic).map(str::to_owned).chain(named.map(|name| name.to_string_lossy().into_owned())).collect()
}

/// Relative to the project if it lies in it or beside it, so that every clone has the same name for it.
pub fn name_in_project(ctx: &Context, file: &Path) -> String {
    let file = fs::resolve(file);
    let inside = [&ctx.dir, ctx.project_dir()].into_iter().find_map(|dir| file.strip_prefix(fs::resolve(dir)).ok());
    let beside = || Some(Path::new("..").join(file.strip_prefix(fs::resolve(ctx.project_dir()).parent()?).ok()?));
    inside.map(Path::to_owned).or_else(beside).unwrap_or_else(|| file.clone()).to_string_lossy().into_owned()
}
