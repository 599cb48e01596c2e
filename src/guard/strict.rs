//! `guard.mode = "strict"`: only saved plans are applied, and a risky one only once it is accepted.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::risks::Risks;
use crate::context::Context;
use crate::terraform::{Binary, Call};
use crate::{fs, ui};

/// The options that shape a plan and cannot hold a secret.
const REPEATED_FLAGS: [&str; 7] = ["destroy", "refresh-only", "refresh", "target", "replace", "var-file", "state"];

pub fn refuse_unsaved(ctx: &Context, binary: &Binary, call: &Call) -> anyhow::Error {
    let mut options = String::from(if call.command == "destroy" { " -destroy" } else { "" });
    for (name, value) in call.flags.iter().filter(|(name, _)| REPEATED_FLAGS.contains(&name.as_str())) {
        options +=
            &format!(" -{name}{}", value.as_ref().map(|value| format!("={}", ui::quote(value))).unwrap_or_default());
    }
    let variables = if call.value("var").is_some() { ", adding your -var options to the first" } else { "" };
    anyhow::anyhow!(
        "guard.mode is \"strict\" ({}), which applies only saved plans; run these{variables}:\n{}\n{}",
        ctx.config.source("guard.mode"),
        binary.flavor.advice(ctx, &format!("plan{options} -out=tfplan")),
        binary.flavor.advice(ctx, "apply tfplan")
    )
}

/// `risks` is `None` for a plan that could not be read.
pub fn ensure_accepted(ctx: &Context, plan: &Path, risks: Option<&Risks>) -> Result<()> {
    if risks.is_some_and(Risks::is_empty) || record(ctx, plan)?.exists() {
        return Ok(());
    }
    bail!(
        "guard.mode is \"strict\" ({}), and {} {}; if it is what you want, run: {}",
        ctx.config.source("guard.mode"),
        ui::path(plan),
        if risks.is_some() { "has the risks above" } else { "cannot be checked" },
        ctx.tfshim(&format!("guard accept {}", ui::quote(plan)))
    )
}

/// Accepts these very bytes: planning again makes another plan.
pub fn accept(ctx: &Context, plan: &Path) -> Result<()> {
    fs::write_private(&record(ctx, plan)?, b"")
}

fn record(ctx: &Context, plan: &Path) -> Result<PathBuf> {
    Ok(ctx.paths.store("accepted-plans").join(hex::encode(fs::sha256_of(fs_err::File::open(plan)?)?)))
}
