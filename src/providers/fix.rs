//! `tfshim providers fix`: mends a lock file, and completes it from wherever this machine can reach.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::check::{self, Kind};
use super::lock::{Delegated, Request, complete, resolve, save, tolerate};
use super::project::{Answer, Project, flag};
use super::space::WorkingSpace;
use super::{SayNow, explain, platforms, selection};
use crate::context::Context;
use crate::driver::Binary;
use crate::project::advice;
use crate::run::Notices;
use crate::terraform::cli_config::{CliConfig, Route};
use crate::terraform::lockfile::{self, Address, Entries, LockFile};
use crate::terraform::module;
use crate::terragrunt;

/// What `fix` did.
pub struct Fixed {
    pub has_changed: bool,
    pub warnings: Vec<String>,
}

/// Mends and completes the lock file in `ctx.dir`, or with `upgrade` moves it to the newest allowed versions.
pub fn fix(ctx: &Context, binary: &Binary, upgrade: bool, say_now: SayNow, notices: &mut Notices) -> Result<Fixed> {
    let original = LockFile::read(&ctx.dir)?.unwrap_or_default();
    let cli = CliConfig::in_force(&ctx.env, &ctx.dir, binary.flavor)?;
    let project = Project::open(ctx, binary, WorkingSpace::create(ctx)?, None, say_now, notices);
    fix_in(&project, &cli, &original, upgrade)
}

fn fix_in(project: &Project, cli: &CliConfig, original: &LockFile, upgrade: bool) -> Result<Fixed> {
    let (ctx, flavor) = (project.ctx, project.binary.flavor);
    let request = Request {
        platforms: platforms::wanted(ctx, &project.platform),
        providers: Vec::new(),
        is_upgrade: upgrade,
        route: &|address| cli.locking_route(address),
    };
    let (file, lacking) = if upgrade {
        ensure!(
            !terragrunt::names_a_source(&ctx.dir),
            "this unit's constraints are in the module that Terragrunt downloads; run: {}",
            advice::terraform(ctx, flavor, "init -upgrade")
        );
        let has_configuration = !module::config_files(&ctx.dir, flavor).is_empty();
        ensure!(has_configuration, "there is no configuration to take constraints from; run this without --upgrade");
        let Some(resolved) = resolve(project, &request, original)? else {
            upgrade_by_terraform(project, &request, original)?;
            let has_changed = LockFile::read(&ctx.dir)?.unwrap_or_default() != *original;
            return Ok(Fixed { has_changed, warnings: Vec::new() });
        };
        resolved
    } else {
        let mut entries = original.providers.clone();
        entries.retain(|address, _| !check::is_in_house(cli, address));
        entries.extend(select_unlocked(project, &request, original, cli));
        match complete(project, &request, original, entries) {
            // Mending needs no registry.
            Err(error) if !original.faults.is_empty() => {
                original.write(&ctx.dir, flavor)?;
                return Err(error.context("it was mended, but not completed"));
            }
            completed => completed?,
        }
    };
    refuse_foreign_checksums(project, &request, original, &file)?;
    save(project, original, &file)?;
    let mut warnings: Vec<String> = lacking.iter().filter_map(|slot| platforms::unsupported(ctx, slot)).collect();
    warnings.extend(explain::signers(project, original, &file, request.route));
    for finding in check::against_configuration(ctx, flavor, &file, cli) {
        // `init` either adds the provider, or says why no version of it could be selected.
        let command =
            if finding.kind == Kind::MissingProvider { advice::terraform(ctx, flavor, "init") } else { finding.fix };
        warnings.push(format!("{}; run: {command}", finding.message));
    }
    Ok(Fixed { has_changed: file != *original, warnings })
}

/// The versions that `init` would select for the providers that the file lacks.
fn select_unlocked(project: &Project, request: &Request, original: &LockFile, cli: &CliConfig) -> Entries {
    let findings = check::against_configuration(project.ctx, project.binary.flavor, original, cli);
    if findings.iter().all(|finding| finding.kind != Kind::MissingProvider) {
        return Entries::new();
    }
    let is_wanted = |address: &Address| check::should_be_added(address, original, cli);
    let routes = |address: &Address| is_wanted(address).then(|| (request.route)(address));
    let selection = tolerate(project, selection::from_terraform(project, &original.providers, &routes));
    selection.unwrap_or_default().providers.into_iter().filter(|(address, _)| is_wanted(address)).collect()
}

fn refuse_foreign_checksums(project: &Project, request: &Request, original: &LockFile, file: &LockFile) -> Result<()> {
    for (address, entry) in original.providers.iter().filter(|(address, _)| (request.route)(address).is_origin()) {
        let slots = request.platforms.iter().map(|it| project.slot(Route::origin(), address, &entry.version, it));
        let signed: BTreeSet<String> =
            slots.filter_map(|slot| slot.hashes()).flatten().filter(|hash| lockfile::is_zh(hash)).collect();
        let is_kept = file.entry(address, &entry.version).is_some();
        // A full set of hashes shares the manifest's with most other releases.
        let shared_by_chance = usize::from(entry.zh_count() > 2 && signed.len() > 2);
        ensure!(
            !is_kept
                || !entry.has_zh()
                || signed.is_empty()
                || signed.intersection(&entry.hashes).count() > shared_by_chance,
            "the locked checksums of {} {} are not those of its registry, so nothing was changed\n\
             find out why, then remove its block from {}",
            address.short(),
            entry.version,
            lockfile::FILE_NAME
        );
    }
    Ok(())
}

/// Where the versions could not be found out, Terraform does it all, or says why it cannot.
fn upgrade_by_terraform(project: &Project, request: &Request, original: &LockFile) -> Result<()> {
    let mut args: Vec<OsString> = request.platforms.iter().map(|platform| flag("platform", platform)).collect();
    let routes: Vec<Route> = original.providers.keys().map(request.route).collect();
    let mut details = "providers lock -upgrade";
    if let Some(route) = routes.first().filter(|first| routes.iter().all(|route| route == *first))
        && let Some((name, mirror)) = route.0.first().and_then(|source| source.lock_flag())
    {
        args.push(flag(name, mirror));
        details = "init -upgrade";
    }
    let (mut command, delegated) = Delegated::new(project, request, original, &args)?;
    let answer = Answer::of(command.arg("-no-color"), Duration::from_secs(3600))?;
    let details = advice::terraform(project.ctx, project.binary.flavor, details);
    ensure!(answer.succeeded, "{}; see the details with: {details}", answer.headline());
    delegated.save(project)
}
