//! `tfshim rehearse`.

use std::ffi::OsString;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::{Session, Status};
use crate::config::CacheMode;
use crate::driver::{Binary, Workdir};
use crate::guard::rehearsal::{Difference, Rehearsal, Trial};
use crate::guard::versions::Versions;
use crate::run::{Notice, Notices};
use crate::terraform::{Call, output};
use crate::version::select;
use crate::{providers, ui};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The version to try, in any form that a pin may have [default: `latest`, or today's with --upgrade-providers]
    version: Option<String>,
    /// Try the newest providers that the constraints allow
    #[arg(long)]
    upgrade_providers: bool,
    /// Options for both plans
    #[arg(last = true)]
    plan_args: Vec<OsString>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let (ctx, state, today) = (&session.ctx, session.state()?, session.binary()?);
    let candidate = match options.version.as_deref() {
        None if options.upgrade_providers => today.clone(),
        wanted => select::select_version(ctx, today.flavor, wanted.unwrap_or("latest"), &Notice::print)?,
    };
    if let Some(backend) = state.backend() {
        ensure!(
            !backend.is_hosted(),
            "the {} backend plans on its own servers, so it cannot be rehearsed here",
            backend.kind
        );
        let exists = Workdir::attempt(ctx, &today, backend, |workdir| workdir.has_workspace(&state.workspace))?;
        ensure!(exists == Some(true), "{} cannot be found; check the workspace and your login", state.label);
    }

    let rehearsal = Rehearsal::prepare(ctx, &options.plan_args)?;
    let versions_today = Versions::in_use(ctx, &today);
    ui::note("planning with today's versions");
    let baseline = rehearsal.plan(&today)?;
    baseline.plan.as_ref().with_context(|| {
        let (errors, tool) = (baseline.errors.join("; "), today.flavor.command());
        format!("there is nothing to compare with, because today's plan fails ({errors}); to see why, run: {tool} plan")
    })?;

    ui::note("planning with the candidate's");
    // 0.14 changed where providers are installed.
    let needs_init = options.upgrade_providers || today.predates(ctx, 0, 14) || candidate.predates(ctx, 0, 14);
    let attempt = || try_candidate(&rehearsal, &candidate, needs_init, options.upgrade_providers);
    let mut trial = attempt()?;
    // The constraint will have to change anyway, and the user wants to know what lies behind it.
    if trial.errors.iter().any(|error| output::rejects_its_version(error)) {
        rehearsal.lift_required_version()?;
        trial = attempt()?;
        trial.errors.insert(0, "required_version does not allow the candidate".to_owned());
    }

    let upgrades = Versions::in_use(rehearsal.ctx(), &candidate).changes_since(&versions_today);
    let difference = Difference::between(&baseline, &trial);
    if session.json {
        ui::print_json(&json!({ "upgrades": upgrades, "changes": difference.changes, "errors": difference.errors }))?;
    } else {
        print_difference(&upgrades, &difference);
    }
    Ok(if difference.is_empty() { Status::Fine } else { Status::FoundSomething })
}

fn try_candidate(rehearsal: &Rehearsal, binary: &Binary, needs_init: bool, upgrade: bool) -> Result<Trial> {
    if needs_init {
        let ctx = rehearsal.ctx();
        rehearsal.detach()?;
        let args = ["init", "-backend=false", "-get=false", "-input=false", "-no-color"].into_iter();
        let args = args.chain(upgrade.then_some("-upgrade")).map(OsString::from).collect();
        let init = Call::parse(args, &crate::env::Env::new(&ctx.dir, &[]));
        let mut errors = Vec::new();
        let mut launch = |mut command: std::process::Command| {
            // This `init` is ours, and may clone modules.
            for name in crate::env::GIT_REPOSITORY_VARIABLES {
                command.env_remove(name);
            }
            rehearsal.launch(command, &mut errors)
        };
        let outcome = match ctx.config.providers.cache {
            CacheMode::Off => launch(binary.command(&init.args))?,
            _ => Notices::printing(|notices| providers::run(ctx, binary, &init, &mut launch, &Notice::print, notices))?,
        };
        if !outcome.status.success() {
            return Ok(Trial { plan: None, errors });
        }
    }
    rehearsal.plan(binary)
}

fn print_difference(upgrades: &[String], difference: &Difference) {
    match upgrades {
        [] => ui::print("Rehearsed: no version would change"),
        _ => ui::print(format_args!("Rehearsed: {}", upgrades.join(", "))),
    }
    for change in &difference.changes {
        let cause = match (change.vanished, change.attributes.join(", ")) {
            (true, _) => " (it vanishes during the refresh)".to_owned(),
            (false, attributes) if attributes.is_empty() => attributes,
            (false, attributes) => format!(" (because of {attributes})"),
        };
        ui::print(ui::inline(&format!("  {} {}{cause}", change.action.verb(), change.address)));
    }
    difference.errors.iter().for_each(|error| ui::print(format_args!("  error: {error}")));
    ui::print(match difference.is_empty() {
        true => "The upgrade would add nothing to today's plan. Nothing was changed.",
        false => "The upgrade would add the above to today's plan. Nothing was changed.",
    });
}
