//! `guard.mode = "strict"`: only saved plans are applied, and a risky one only once it is accepted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::project::advice;
use crate::terraform::plan::Plan;
use crate::terraform::{Call, Subcommand, args};
use crate::{fs, ui};

/// Every other option is repeated for the plan, because one that is dropped could widen a destroy.
const NOT_FOR_PLAN: [&str; 7] = ["var", "auto-approve", "force", "backup", "state-out", "json", "json-into"];
/// Any other value, but for a switch's, may be a secret.
const SHOWN_VALUES: [&str; 12] = [
    "target",
    "target-file",
    "exclude",
    "exclude-file",
    "replace",
    "invoke",
    "var-file",
    "state",
    "state-out",
    "backup",
    "lock-timeout",
    "parallelism",
];
const FOR_APPLY: [&str; 6] = ["state", "state-out", "backup", "lock", "lock-timeout", "parallelism"];

/// Needs no state, so it is asked before anything is read.
pub fn ensure_saved(ctx: &Context, binary: &Binary, call: &Call) -> Result<()> {
    let is_unsaved = call.applies() && Plan::applied_by(&ctx.dir, call).is_none();
    if is_unsaved && ctx.config.guard.mode == GuardMode::Strict {
        Err(refuse_unsaved(ctx, binary, call))
    } else {
        Ok(())
    }
}

fn refuse_unsaved(ctx: &Context, binary: &Binary, call: &Call) -> anyhow::Error {
    let options = |is_wanted: fn(&str) -> bool| -> String {
        call.flags.iter().filter(|(name, _)| is_wanted(name)).map(spell).collect()
    };
    let mode = if call.command == Subcommand::Destroy { " -destroy" } else { "" };
    let variables = if call.value("var").is_some() { ", adding your -var options to the first" } else { "" };
    anyhow::anyhow!(
        "guard.mode is \"strict\" ({}), which applies only saved plans; run these{variables}:\n{}\n{}",
        ctx.config.source("guard.mode"),
        advice::terraform(
            ctx,
            binary.flavor,
            &format!("plan{mode}{} -out=tfplan", options(|name| !NOT_FOR_PLAN.contains(&name)))
        ),
        advice::terraform(ctx, binary.flavor, &format!("apply{} tfplan", options(|name| FOR_APPLY.contains(&name))))
    )
}

/// An option as it can be shown, after a space.
pub fn spell((name, value): &(String, Option<OsString>)) -> String {
    let flag = ui::quote(format!("-{name}"));
    match value {
        None => format!(" {flag}"),
        Some(value) if SHOWN_VALUES.contains(&name.as_str()) || args::parse_switch(value).is_some() => {
            format!(" {flag}={}", ui::quote(value))
        }
        Some(_) if name == "var" => format!(" {flag}=NAME=VALUE"),
        Some(_) => format!(" {flag}=VALUE"),
    }
}

/// `fault` says what is wrong with the plan.
pub fn refusal(ctx: &Context, plan: &Path, fault: &str) -> String {
    format!(
        "guard.mode is \"strict\" ({}), and {} {fault}.\nIf it is what you want, run: {}",
        ctx.config.source("guard.mode"),
        ui::path(plan),
        ctx.tfshim(&format!("guard accept {}", ui::quote(plan)))
    )
}

/// For an apply whose plan cannot be reviewed. That has no code, since nobody has been shown what it does.
pub fn ensure_checked_or_accepted(ctx: &Context, call: &Call) -> Result<()> {
    match Plan::applied_by(&ctx.dir, call) {
        Some(plan) if ctx.config.guard.mode == GuardMode::Strict && !is_accepted(ctx, &plan)? => {
            bail!(refusal(ctx, &plan, "cannot be checked"))
        }
        _ => Ok(()),
    }
}

pub fn is_accepted(ctx: &Context, plan: &Path) -> Result<bool> {
    Ok(record(ctx, plan)?.exists())
}

/// Accepts these very bytes: planning again makes another plan.
pub fn accept(ctx: &Context, plan: &Path) -> Result<()> {
    fs::write_private(&record(ctx, plan)?, b"")
}

fn record(ctx: &Context, plan: &Path) -> Result<PathBuf> {
    Ok(ctx.paths.store("accepted-plans").join(fs::sha256_of_file(plan)?))
}
