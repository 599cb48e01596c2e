//! `providers lock` and `tfshim providers fix`: lock entries from the store's records.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::origin::{self, Refused, Spinner};
use super::project::{Answer, Project, flag};
use super::shadow::Shadow;
use super::store::{Record, Slot};
use super::{Launch, check, hide, selection};
use crate::config::{CacheMode, PROJECT_FILE, is_platform};
use crate::context::Context;
use crate::driver::Binary;
use crate::process::Outcome;
use crate::project::advice;
use crate::terraform::cli_config::CliConfig;
use crate::terraform::lockfile::{self, Address, Entries, LockFile};
use crate::terraform::{Call, module};
use crate::ui;

/// With any other flag, such as `-fs-mirror`, Terraform does the work itself.
const KNOWN_FLAGS: [&str; 8] =
    ["platform", "upgrade", "no-color", "compact-warnings", "enable-plugin-cache", "test-directory", "var", "var-file"];

struct Request {
    platforms: Vec<String>,
    /// None means all.
    providers: Vec<Address>,
    is_upgrade: bool,
}

impl Request {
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
        original => original,
    };
    let (Ok(original), Some(providers)) = (original, named.collect()) else {
        return hide::launch(project, project.binary.command(&call.args), false, launch);
    };
    let original = original.unwrap_or_default();
    let platforms = if typed.is_empty() { check::platforms(ctx, &project.platform) } else { typed.clone() };
    let request = Request { platforms, providers, is_upgrade: call.is_on("upgrade") };

    let is_plain = call
        .flags
        .iter()
        .all(|(name, value)| KNOWN_FLAGS.contains(&name.as_str()) && (value.is_some() || name != "platform"))
        && typed.iter().all(|platform| is_platform(platform))
        && !project.cli.as_ref().is_some_and(CliConfig::has_cache_server);
    if is_plain && ctx.config.providers.cache == CacheMode::Store {
        let resolved = resolve(project, &request, &original).or_else(|error| {
            ui::debug(|| format!("{error:#}"));
            if error.is::<Refused>() { Ok(None) } else { Err(error) }
        });
        if let Some((file, lacking)) = ui::tolerate("cannot use the provider store", resolved).flatten() {
            // A platform that was typed may be mistyped, so it fails the command, as in Terraform.
            if let Some(slot) = lacking.first().filter(|_| !typed.is_empty()) {
                bail!("{} has no package for {}; run this again without that -platform", slot.label(), slot.platform);
            }
            for warning in lacking.iter().filter_map(|slot| lacks_platform(ctx, slot)) {
                ui::note(format_args!("warning: {warning}"));
            }
            save(project, &original, &file)?;
            announce(project, &original, &file);
            return Ok(ExitStatus::default().into());
        }
    } else {
        ui::tolerate("cannot install modules", selection::install_missing_modules(project));
    }

    let adds_platforms = is_plain && typed.is_empty() && !ctx.config.providers.platforms.is_empty();
    if !adds_platforms && call.switch("upgrade").is_none() {
        return hide::launch(project, project.binary.command(&call.args), false, launch);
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

/// Completes the lock file in `ctx.dir`, or with `upgrade` moves it to the newest allowed versions.
/// Returns whether it changed, and warnings.
pub fn fix(ctx: &Context, binary: &Binary, upgrade: bool) -> Result<(bool, Vec<String>)> {
    let original = LockFile::read(&ctx.dir)?.unwrap_or_default();
    let project = &Project::open(ctx, binary, None)?;
    let cli = project.cli.as_ref().context("the CLI configuration cannot be read")?;
    let request =
        Request { platforms: check::platforms(ctx, &project.platform), providers: Vec::new(), is_upgrade: upgrade };
    let (file, lacking) = if upgrade {
        let has_configuration = !module::config_files(&ctx.dir, binary.flavor).is_empty();
        ensure!(has_configuration, "there is no configuration to take constraints from; run this without --upgrade");
        let Some(resolved) = resolve(project, &request, &original)? else {
            let args: Vec<OsString> = request.platforms.iter().map(|platform| flag("platform", platform)).collect();
            delegate(project, &request, &original, &args, &mut |command| run_quietly(project, command))?;
            return Ok((LockFile::read(&ctx.dir)?.unwrap_or_default() != original, Vec::new()));
        };
        resolved
    } else {
        let mut entries = original.providers.clone();
        entries.retain(|address, _| !check::is_in_house(cli, address));
        complete(project, &request, &original, entries)?
    };
    for (address, entry) in &original.providers {
        let slots = request.platforms.iter().map(|platform| project.slot(address, &entry.version, platform));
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
    save(project, &original, &file)?;
    let warnings = lacking.iter().filter_map(|slot| lacks_platform(ctx, slot));
    Ok((file != original, warnings.chain(signers(project, &original, &file)).collect()))
}

/// The new lock file and the platforms that it must do without; `None` if only Terraform can tell.
fn resolve(project: &Project, request: &Request, original: &LockFile) -> Result<Option<(LockFile, Vec<Slot>)>> {
    let selection = selection::select(project, &request.pins(original), |address| request.covers(address))?;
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
    for (slot, record) in add_hashes(project, &mut entries, &request.platforms, true) {
        if record? == Record::Unsupported {
            lacking.push(slot);
        }
    }
    // An entry without hashes would accept any package.
    entries.retain(|_, entry| !entry.hashes.is_empty());
    let mut file = original.clone();
    file.providers.append(&mut entries);
    Ok((file, lacking))
}

/// Gives each entry the origin's hashes for each platform, and returns how each of those went.
pub fn add_hashes(
    project: &Project,
    entries: &mut Entries,
    platforms: &[String],
    recheck: bool,
) -> Vec<(Slot, Result<Record>)> {
    let slots: Vec<Slot> = (entries.iter())
        .flat_map(|(address, entry)| platforms.iter().map(|platform| project.slot(address, &entry.version, platform)))
        .collect();
    let records = {
        let _spinner = Spinner::start(
            &slots.iter().filter(|slot| project.shows_progress && slot.record().is_none()).collect::<Vec<_>>(),
        );
        origin::in_parallel(&slots, |slot| origin::record(project, slot, recheck))
    };
    for (slot, record) in slots.iter().zip(&records) {
        if let (Some(entry), Ok(Record::Hashes(hashes))) = (entries.get_mut(&slot.address), record) {
            entry.hashes.extend(hashes.iter().cloned());
        }
    }
    slots.into_iter().zip(records).collect()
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
        let mut file = original.clone();
        file.providers.append(&mut entries);
        save(project, original, &file)?;
    }
    Ok(outcome)
}

fn run_quietly(project: &Project, mut command: Command) -> Result<Outcome> {
    let answer = Answer::of(command.arg("-no-color"), Duration::from_secs(3600))?;
    ensure!(
        answer.succeeded,
        "{}; see the details with: {}",
        answer.headline(),
        advice::terraform(project.ctx, project.binary.flavor, "providers lock -upgrade")
    );
    Ok(ExitStatus::default().into())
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

/// Says in one line what became of the lock file.
pub fn announce(project: &Project, original: &LockFile, file: &LockFile) {
    let path = LockFile::path(&project.ctx.dir);
    let path = ui::path(path.strip_prefix(project.ctx.env.cwd()).unwrap_or(&path));
    let changed = file.providers.iter().filter(|(address, entry)| original.providers.get(address) != Some(entry));
    let changed: Vec<String> =
        changed.map(|(address, entry)| format!("{} {}", address.short(), entry.version)).collect();
    if changed.is_empty() {
        ui::note(format_args!("{path} needs no changes"));
    } else {
        let signers: String = signers(project, original, file).iter().map(|signer| format!(" ({signer})")).collect();
        ui::note(format_args!("locked {} in {path}; review the change and commit it{signers}", changed.join(", ")));
    }
}

/// Who signed each newly locked version, where HashiCorp did not. Terraform says so only of its own downloads.
pub fn signers(project: &Project, original: &LockFile, file: &LockFile) -> Vec<String> {
    let new = file.providers.iter().filter(|(address, entry)| original.entry(address, &entry.version).is_none());
    let slots = new.map(|(address, entry)| project.slot(address, &entry.version, &project.platform));
    slots.filter_map(|slot| Some(format!("{}: {}", slot.address.short(), ui::inline(&slot.signer()?)))).collect()
}

/// The warning, unless the user has said that they know.
pub fn lacks_platform(ctx: &Context, slot: &Slot) -> Option<String> {
    (!check::is_excused(ctx, slot)).then(|| {
        format!(
            "{} has no package for {1}, so that platform is not locked; to accept that, add \"{2}:{1}\" to \
             providers.unsupported in {PROJECT_FILE}",
            slot.label(),
            slot.platform,
            ui::inline(&slot.address.short()),
        )
    })
}
