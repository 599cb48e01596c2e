//! `tfshim rehearse`.

use std::ffi::OsString;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde_json::json;

use super::{Session, Status};
use crate::context::Context;
use crate::driver::{BackendAccess, Binary, Capability};
use crate::env::Env;
use crate::guard::rehearsal::{Baseline, Difference, Install, Rehearsal, Side, Trial};
use crate::guard::strict;
use crate::guard::var_files::VarFiles;
use crate::guard::versions::Versions;
use crate::project::{StateRef, advice};
use crate::providers::check;
use crate::run::Notice;
use crate::terraform::version::Constraints;
use crate::terraform::{Call, Flavor};
use crate::version::select;
use crate::{terragrunt, ui};

/// The switches of ours that may follow the options for the plans.
const OWN_SWITCHES: [&str; 4] = ["upgrade-providers", "json", "tofu", "here"];

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The version to try, in any form that a pin may have [default: today's with --upgrade-providers, or if
    /// a pin has changed since the last apply; otherwise `latest`]
    version: Option<String>,
    /// Try the newest providers that the constraints allow
    #[arg(long)]
    upgrade_providers: bool,
    /// Options for both plans, such as -var-file=prod.tfvars
    #[arg(last = true)]
    plan_args: Vec<OsString>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let (ctx, state, in_use) = (&session.ctx, session.state()?, session.binary()?);
    let select = |version: &str| select::select_version(ctx, in_use.flavor, version, &Notice::print);
    let mut named = options.version.as_deref().map(select).transpose()?;
    let locked = Baseline::locked(ctx)?;
    let mut baseline = match &named {
        Some(named) if named.version(ctx) != in_use.version(ctx) => locked.clone(),
        _ if options.upgrade_providers => Baseline { version: None, ..Baseline::last_applied(ctx, &state, &in_use)? },
        _ => Baseline::last_applied(ctx, &state, &in_use)?,
    };
    let old = match &baseline.version {
        Some(version) => select(&version.to_string()).context("the version of the last apply cannot be had")?,
        None => in_use.clone(),
    };
    // Otherwise an upgrade may be under way, and only the first plan can tell what to compare it with.
    let is_settled = baseline == locked && check::suits_configuration(ctx, in_use.flavor);
    if is_settled && named.is_none() && !options.upgrade_providers {
        named = Some(select("latest")?);
    }
    let keeps_binary = named.as_ref().is_none_or(|it| it.version(ctx).is_some_and(|it| Some(it) == old.version(ctx)));
    if is_settled && keeps_binary && !options.upgrade_providers {
        return report(session, &[], &Difference::default(), None);
    }
    ensure_state_exists(ctx, &state, [&old, &in_use], options)?;

    let rehearsal = Rehearsal::prepare(ctx, state.backend(), &options.plan_args, &Notice::print)?;
    if is_settled && keeps_binary {
        let newest = showing(ctx, "looking for newer providers", || rehearsal.newest_providers(&old))?;
        if newest.as_ref() == Some(&locked.providers) {
            return report(session, &[], &Difference::default(), None);
        }
    }
    let trial = |side: Side| showing(ctx, "planning", || rehearsal.trial(&side));
    // 0.14 changed where providers are installed.
    let is_ancient = |binary: &Binary| !binary.can(ctx, Capability::LockFile);
    let installs = if is_ancient(&old) && baseline.version.is_some() { Install::Locked } else { Install::Nothing };
    ui::note(if baseline == locked { "planning with today's versions" } else { "planning with the earlier versions" });
    let mut before = trial(Side { binary: &old, providers: &baseline.providers, installs })?;
    // The last apply on this machine may be long ago. Newer providers can be compared with today's instead.
    if before.plan.is_none() && baseline != locked && options.upgrade_providers {
        ui::note("those cannot plan this project; planning with today's versions");
        baseline = locked.clone();
        before = trial(Side { binary: &old, providers: &baseline.providers, installs })?;
    }
    if before.plan.is_none() {
        let which = if baseline == locked { "today's plan" } else { "the plan with the earlier versions" };
        let remedy = remedy(ctx, &state, in_use.flavor, options, &before);
        return Err(anyhow!("there is nothing to compare with, because {which} fails{remedy}"));
    }

    let is_under_way = baseline != locked || !before.preparation.unlocks.is_empty();
    let candidate = match named {
        Some(named) => named,
        None if options.upgrade_providers || is_under_way => in_use,
        None => select("latest")?,
    };
    let installs = match is_ancient(&old) || is_ancient(&candidate) {
        _ if options.upgrade_providers => Install::Newest,
        true => Install::Locked,
        false => Install::Nothing,
    };
    ui::note("planning with the new versions");
    let mut after = trial(Side { binary: &candidate, providers: &Default::default(), installs })?;
    if after.preparation.lifts_required_version {
        after.errors.insert(0, "required_version does not allow the candidate".to_owned());
    }
    after.errors.extend(refusal_by_terragrunt(ctx, &candidate));

    let upgrades = Versions::in_use(rehearsal.ctx(), &candidate).changes_since(&baseline.versions(ctx, &old));
    let upgrades: Vec<String> = upgrades.into_iter().map(|change| change.text).collect();
    let difference = Difference::between(&before, &after);
    // If the earlier versions needed `-reconfigure` too, the project has taken that step already.
    let reconfigures = after.preparation.reconfigures && !before.preparation.reconfigures;
    let unlocks = !before.preparation.unlocks.is_empty();
    let init =
        [(reconfigures, " -reconfigure"), (unlocks, " -upgrade")].into_iter().filter(|(is_needed, _)| *is_needed);
    let init: String = init.map(|(_, option)| option).collect();
    let init = (!init.is_empty()).then(|| advice::terraform(ctx, candidate.flavor, &format!("init{init}")));
    let status = report(session, &upgrades, &difference, init.as_deref())?;
    if let Some(init) = init.filter(|_| !session.json) {
        let settings = if reconfigures { ", with your usual -backend-config options" } else { "" };
        ui::print(format_args!("When you upgrade, run this first{settings}: {init}"));
    }
    Ok(status)
}

fn report(session: &Session, upgrades: &[String], difference: &Difference, init: Option<&str>) -> Result<Status> {
    if session.json {
        let Difference { changes, errors } = difference;
        ui::print_json(&json!({ "upgrades": upgrades, "changes": changes, "errors": errors, "init": init }))?;
    } else {
        print_difference(upgrades, difference);
    }
    Ok(if difference.is_empty() { Status::Fine } else { Status::FoundSomething })
}

fn showing<T>(ctx: &Context, doing: &str, work: impl FnOnce() -> T) -> T {
    let progress = ui::Progress::start(&ctx.env);
    progress.set(doing);
    work()
}

/// The plans run without Terragrunt, so they do not meet its own check of the version.
fn refusal_by_terragrunt(ctx: &Context, candidate: &Binary) -> Option<String> {
    let (constraint, file) = terragrunt::version_constraint(ctx.project_dir())?;
    let is_allowed = Constraints::parse(&constraint)?.allows(&candidate.version(ctx)?);
    (!is_allowed).then(|| format!("terraform_version_constraint in {} does not allow the candidate", ui::path(&file)))
}

/// A plan would create a workspace that is missing.
fn ensure_state_exists(ctx: &Context, state: &StateRef, binaries: [&Binary; 2], options: &Options) -> Result<()> {
    let Some(backend) = state.backend() else { return Ok(()) };
    ensure!(
        !backend.is_hosted(),
        "the {} backend plans on its own servers, so it cannot be rehearsed here",
        backend.kind
    );
    let plan = Call::parse([&["plan".into()], &options.plan_args[..]].concat(), &ctx.env);
    let backend = backend.clone().opened_by(ctx, &plan);
    let ask = |binary| BackendAccess::attempt(ctx, binary, &backend, |access| access.has_workspace(&state.workspace));
    // Only one of them may be able to read what `init` recorded.
    let exists = match ask(binaries[0])? {
        None if binaries[0].path != binaries[1].path => ask(binaries[1])?,
        answer => answer,
    };
    ensure!(exists == Some(true), "{} cannot be found; check the workspace and your login", state.name);
    Ok(())
}

/// The rest of the message about a first plan that failed.
fn remedy(ctx: &Context, state: &StateRef, flavor: Flavor, options: &Options, failed: &Trial) -> String {
    let missing = &failed.obstacles.missing_variables;
    if missing.is_empty() {
        let (purpose, command) =
            if failed.obstacles.needs_modules { ("install the modules", "init") } else { ("see why", "plan") };
        let command = advice::terraform(ctx, flavor, command);
        return format!(" ({})\nTo {purpose}, run: {command}", failed.errors.join("; "));
    }
    let given = Call::parse([&["plan".into()], &options.plan_args[..]].concat(), &Env::new(&ctx.dir, &[]));
    let mut files = VarFiles::likely(ctx, state);
    files.retain(|file| !given.values("var-file").any(|given| given == file.as_str()));
    let more: String = if files.is_empty() {
        missing.iter().map(|name| format!(" -var {}=VALUE", ui::quote(name))).collect()
    } else {
        files.iter().map(|file| format!(" -var-file={}", ui::quote(file))).collect()
    };
    let version = options.version.iter().map(|version| format!(" {}", ui::quote(version)));
    let own: String = version.chain(options.upgrade_providers.then(|| " --upgrade-providers".to_owned())).collect();
    if let Some(exec) = advice::with_inputs(ctx).filter(|_| options.plan_args.is_empty()) {
        let names = ui::inline(&missing.join(", ")).into_owned();
        return format!(
            ".\nIt needs a value for: {names}\nTo give it the unit's inputs, run: {exec} tfshim rehearse{own}"
        );
    }
    let given: String = given.flags.iter().map(strict::spell).collect();
    format!(
        ".\nIt needs a value for: {}\nGive the variables after `--`, as you would to a plan: {} --{given}{more}",
        ui::inline(&missing.join(", ")),
        state.tfshim(ctx, &format!("rehearse{own}"))
    )
}

/// For Terraform's options with no `--` before them, where the parser would complain of an unknown `-v`.
pub fn missing_dashes(env: &Env, args: &[OsString]) -> Option<anyhow::Error> {
    let start = args.iter().position(|word| word == "rehearse")?;
    let is_terraforms = |word: &OsString| match word.as_encoded_bytes() {
        [b'-', b'-', name @ ..] => name.starts_with(b"var"),
        [b'-', first, _, ..] => first.is_ascii_lowercase(),
        _ => false,
    };
    let first = start + args[start..].iter().take_while(|word| *word != "--").position(is_terraforms)?;
    // Only OpenTofu's way of reading options finds them after other words too.
    let words = [&["plan".into()], &args[first..]].concat();
    let rest = Call::parse_for(Flavor::Tofu, words, &Env::new(env.cwd(), &[]));
    let (own, for_plans): (Vec<_>, Vec<_>) = rest.flags.iter().partition(|(name, _)| OWN_SWITCHES.contains(&&**name));
    // Further words that are no options may be the pieces of a secret.
    let is_version =
        |word: &&OsString| word.to_str().is_some_and(|word| word == "latest" || Constraints::parse(word).is_some());
    let version = rest.positionals.first().filter(is_version);
    let before: String = args[..first].iter().chain(version).map(|word| format!(" {}", ui::quote(word))).collect();
    let own: String = own.iter().map(|(name, _)| format!(" --{name}")).collect();
    let for_plans: String = for_plans.into_iter().map(strict::spell).collect();
    Some(anyhow!("the options for the plans go after `--`; run: tfshim{before}{own} --{for_plans}"))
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
