//! `providers lock` and `tfshim providers fix`: lock entries from the store's records.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::fetch::Refused;
use super::modules::DownloadFailed;
use super::project::{Answer, Project, flag};
use super::shadow::Shadow;
use super::store::{Record, Slot};
use super::{Launch, STORE_FAILED, SayNow, cache, check, explain, platforms, selection};
use crate::config::{CacheMode, is_platform};
use crate::context::Context;
use crate::driver::Binary;
use crate::process::Outcome;
use crate::project::advice;
use crate::run::{Notice, Notices};
use crate::terraform::cli_config::{CliConfig, Route};
use crate::terraform::lockfile::{self, Address, Entries, LockFile};
use crate::terraform::{Call, module};
use crate::ui;

/// With any other flag, such as `-fs-mirror`, Terraform does the work itself.
const KNOWN_FLAGS: [&str; 8] =
    ["platform", "upgrade", "no-color", "compact-warnings", "enable-plugin-cache", "test-directory", "var", "var-file"];

struct Request<'a> {
    platforms: Vec<String>,
    /// None means all.
    providers: Vec<Address>,
    is_upgrade: bool,
    /// Where each provider's hashes come from.
    route: &'a (dyn Fn(&Address) -> Route + Sync),
}

impl Request<'_> {
    fn covers(&self, address: &Address) -> bool {
        self.providers.is_empty() || self.providers.contains(address)
    }

    fn pins(&self, file: &LockFile) -> Entries {
        let mut pins = file.providers.clone();
        pins.retain(|address, _| !(self.is_upgrade && self.covers(address)));
        pins
    }
}

pub fn run(project: &Project, call: &Call, launch: Launch) -> Result<Outcome> {
    let (ctx, flavor) = (project.ctx, project.binary.flavor);
    let typed: Vec<String> = call.values("platform").map(|value| value.to_string_lossy().into_owned()).collect();
    let named = call.positionals.iter().map(|name| Address::complete(name.to_str()?, flavor));
    // Terraform reports a broken lock file or a bad argument itself, unless it would stumble on `-upgrade` first.
    let original = match LockFile::read(&ctx.dir) {
        Err(error) if call.switch("upgrade").is_some() => return Err(error),
        Ok(Some(file)) if !file.faults.is_empty() && call.switch("upgrade").is_none() => None,
        original => original.ok().map(Option::unwrap_or_default),
    };
    let as_typed = || cache::prepare(project, project.binary.command(&call.args), false);
    let (Some(original), Some(providers)) = (original, named.collect()) else {
        return launch(as_typed());
    };
    let platforms = if typed.is_empty() { platforms::wanted(ctx, &project.platform) } else { typed.clone() };
    // Like Terraform, it goes to the origins whatever the CLI configuration says.
    let request = Request { platforms, providers, is_upgrade: call.is_on("upgrade"), route: &|_| Route::origin() };

    let is_plain = call
        .flags
        .iter()
        .all(|(name, value)| KNOWN_FLAGS.contains(&name.as_str()) && (value.is_some() || name != "platform"))
        && typed.iter().all(|platform| is_platform(platform))
        && !project.cli.as_ref().is_some_and(CliConfig::has_cache_server);
    if is_plain && ctx.config.providers.cache == CacheMode::Store {
        if let Some((file, lacking)) = tolerate(project, resolve(project, &request, &original)).flatten() {
            // A platform that was typed may be mistyped, so it fails the command, as in Terraform.
            if let Some(slot) = lacking.first().filter(|_| !typed.is_empty()) {
                bail!("{} has no package for {}; run this again without that -platform", slot.label(), slot.platform);
            }
            for warning in lacking.iter().filter_map(|slot| platforms::unsupported(ctx, slot)) {
                project.tell(Notice::warning(warning));
            }
            save(project, &original, &file)?;
            explain::lock_file_change(project, &original, &file, request.route);
            return Ok(ExitStatus::default().into());
        }
    } else {
        tolerate(project, selection::install_missing_modules(project));
    }

    let adds_platforms = is_plain && typed.is_empty() && !ctx.config.providers.platforms.is_empty();
    if !adds_platforms && call.switch("upgrade").is_none() {
        return launch(as_typed());
    }
    let mut args: Vec<OsString> =
        request.platforms.iter().filter(|_| adds_platforms).map(|p| flag("platform", p)).collect();
    for (name, value) in call.flags.iter().filter(|(name, _)| name != "upgrade") {
        args.push(match (name.as_str(), value) {
            ("fs-mirror" | "var-file", Some(path)) => flag(name, ctx.dir.join(path)),
            (_, Some(value)) => flag(name, value),
            (_, None) => format!("-{name}").into(),
        });
    }
    args.extend(call.positionals.iter().cloned());
    delegate(project, &request, &original, &args, launch)
}

/// Terraform runs next, and explains a refusal better than we can.
fn tolerate<T>(project: &Project, result: Result<T>) -> Option<T> {
    let error = match result {
        Ok(value) => return Some(value),
        Err(error) => error,
    };
    if let Some(failure) = error.downcast_ref::<DownloadFailed>() {
        project.tell(failure.notice("warning: a module cannot be downloaded:"));
    } else if error.is::<Refused>() {
        ui::debug(|| format!("{error:#}"));
    } else {
        project.tell(Notice::failed(STORE_FAILED, &error));
    }
    None
}

/// What `fix` did.
pub struct Fixed {
    pub has_changed: bool,
    pub warnings: Vec<String>,
}

/// Mends and completes the lock file in `ctx.dir`, or with `upgrade` moves it to the newest allowed versions.
pub fn fix(ctx: &Context, binary: &Binary, upgrade: bool, say_now: SayNow, notices: &mut Notices) -> Result<Fixed> {
    let original = LockFile::read(&ctx.dir)?.unwrap_or_default();
    let project = Project::open(ctx, binary, None, say_now)?;
    let fixed = fix_in(&project, &original, upgrade);
    project.close(notices);
    fixed
}

fn fix_in(project: &Project, original: &LockFile, upgrade: bool) -> Result<Fixed> {
    let (ctx, flavor) = (project.ctx, project.binary.flavor);
    let cli = project.cli.as_ref().context("the CLI configuration cannot be read")?;
    let request = Request {
        platforms: platforms::wanted(ctx, &project.platform),
        providers: Vec::new(),
        is_upgrade: upgrade,
        route: &|address| cli.locking_route(address),
    };
    let (file, lacking) = if upgrade {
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
    let conflicts = check::conflicts(ctx, flavor, &file);
    warnings.extend(conflicts.into_iter().map(|finding| format!("{}; run: {}", finding.message, finding.fix)));
    Ok(Fixed { has_changed: file != *original, warnings })
}

fn refuse_foreign_checksums(project: &Project, request: &Request, original: &LockFile, file: &LockFile) -> Result<()> {
    for (address, entry) in original.providers.iter().filter(|(address, _)| (request.route)(address).is_origin()) {
        let slots = request.platforms.iter().map(|it| project.slot(Route::origin(), address, &entry.version, it));
        let signed: BTreeSet<String> =
            slots.filter_map(|slot| slot.hashes()).flatten().filter(|hash| lockfile::is_zh(hash)).collect();
        let is_kept = file.entry(address, &entry.version).is_some();
        ensure!(
            !is_kept || !entry.has_zh() || signed.is_empty() || !signed.is_disjoint(&entry.hashes),
            "the locked checksums of {} {} are not those of its registry, so nothing was changed; \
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
    let mut run_quietly = |mut command: Command| {
        let answer = Answer::of(command.arg("-no-color"), Duration::from_secs(3600))?;
        let details = advice::terraform(project.ctx, project.binary.flavor, details);
        ensure!(answer.succeeded, "{}; see the details with: {details}", answer.headline());
        Ok(ExitStatus::default().into())
    };
    delegate(project, request, original, &args, &mut run_quietly).map(drop)
}

/// The new lock file and the platforms that it must do without; `None` if only Terraform can tell.
fn resolve(project: &Project, request: &Request, original: &LockFile) -> Result<Option<(LockFile, Vec<Slot>)>> {
    let routes = |address: &Address| request.covers(address).then(|| (request.route)(address));
    let selection = selection::from_terraform(project, &request.pins(original), &routes)?;
    let mut entries = selection.providers;
    entries.retain(|address, _| request.covers(address));
    let has_named = request.providers.iter().all(|named| entries.contains_key(named));
    if !selection.is_complete || !has_named || project.cli.is_none() {
        return Ok(None);
    }
    keep_hashes(&mut entries, original);
    complete(project, request, original, entries).map(Some)
}

fn complete(
    project: &Project,
    request: &Request,
    original: &LockFile,
    mut entries: Entries,
) -> Result<(LockFile, Vec<Slot>)> {
    let mut lacking = Vec::new();
    for (slot, record) in platforms::add(project, &mut entries, &request.platforms, request.route, true) {
        if record? == Record::Unsupported {
            lacking.push(slot);
        }
    }
    // An entry without hashes would accept any package.
    entries.retain(|_, entry| !entry.hashes.is_empty());
    Ok((amended(original, entries), lacking))
}

fn amended(original: &LockFile, entries: Entries) -> LockFile {
    original.with(original.providers.clone().into_iter().chain(entries).collect())
}

/// Has Terraform lock a shadow of the project, so that the real file changes only on success.
fn delegate(
    project: &Project,
    request: &Request,
    original: &LockFile,
    args: &[OsString],
    launch: Launch,
) -> Result<Outcome> {
    let shadow = Shadow::new(project, &request.pins(original))?;
    let mut command = shadow.command(project)?;
    command.args(["providers", "lock"]).args(args);
    let outcome = launch(command)?;
    if outcome.status.success() {
        let mut entries = shadow.lock_file()?.providers;
        keep_hashes(&mut entries, original);
        save(project, original, &amended(original, entries))?;
    }
    Ok(outcome)
}

pub fn keep_hashes(entries: &mut Entries, original: &LockFile) {
    for (address, entry) in entries {
        let before = original.entry(address, &entry.version);
        entry.hashes.extend(before.into_iter().flat_map(|before| before.hashes.clone()));
    }
}

fn save(project: &Project, original: &LockFile, file: &LockFile) -> Result<()> {
    if file == original { Ok(()) } else { file.write(&project.ctx.dir, project.binary.flavor) }
}
