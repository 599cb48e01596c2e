//! `providers lock`: lock entries from the store's records.

use std::ffi::OsString;
use std::process::{Command, ExitStatus};

use anyhow::{Result, bail};

use super::fetch::Refused;
use super::modules::DownloadFailed;
use super::project::{Project, flag};
use super::store::{Published, Slot};
use super::{Next, Pending, STORE_FAILED, cache, explain, fetch, platforms, progress, republished, selection};
use crate::config::{CacheMode, is_platform};
use crate::driver::HelperDir;
use crate::run::Notice;
use crate::terraform::Call;
use crate::terraform::cli_config::{CliConfig, Route};
use crate::terraform::lockfile::{Address, Entries, Entry, LockFile};
use crate::ui;

/// With any other flag, such as `-fs-mirror`, Terraform does the work itself.
const KNOWN_FLAGS: [&str; 8] =
    ["platform", "upgrade", "no-color", "compact-warnings", "enable-plugin-cache", "test-directory", "var", "var-file"];

pub struct Request<'a> {
    pub platforms: Vec<String>,
    /// None means all.
    pub providers: Vec<Address>,
    pub is_upgrade: bool,
    /// Where each provider's hashes come from.
    pub route: &'a (dyn Fn(&Address) -> Route + Sync),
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

pub(super) fn prepare<'a>(project: Project<'a>, call: &Call) -> Result<(Next, Pending<'a>)> {
    Ok(match choose(&project, call)? {
        (next, Some(delegated)) => (next, Pending::SaveLockFile(Box::new(delegated), project)),
        (next, None) => (next, Pending::TidyUp(project)),
    })
}

/// Locks from the store if it can. Otherwise Terraform does it, as typed or with other arguments.
fn choose(project: &Project, call: &Call) -> Result<(Next, Option<Delegated>)> {
    let (ctx, flavor) = (project.ctx, project.binary.flavor);
    let typed: Vec<String> = call.values("platform").map(|value| value.to_string_lossy().into_owned()).collect();
    let named = call.positionals.iter().map(|name| Address::complete(name.to_str()?, flavor));
    // Terraform reports a broken lock file or a bad argument itself, unless it would stumble on `-upgrade` first.
    let original = match LockFile::read(&ctx.dir) {
        Err(error) if call.switch("upgrade").is_some() => return Err(error),
        Ok(Some(file)) if !file.faults.is_empty() && call.switch("upgrade").is_none() => None,
        original => original.ok().map(Option::unwrap_or_default),
    };
    let as_typed = || Ok((cache::prepare(project, project.binary.command(&call.args)).into(), None));
    let (Some(original), Some(providers)) = (original, named.collect()) else {
        return as_typed();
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
            if let Some(slot) = lacking.first()
                && !typed.is_empty()
            {
                bail!("{} has no package for {}; run this again without that -platform", slot.label(), slot.platform);
            }
            for warning in lacking.iter().filter_map(|slot| platforms::unsupported(ctx, slot)) {
                project.tell(Notice::warning(warning));
            }
            save(project, &original, &file)?;
            explain::lock_file_change(project, &original, &file, request.route);
            return Ok((Next::Exit(ExitStatus::default()), None));
        }
    } else {
        tolerate(project, selection::install_missing_modules(project));
    }

    let adds_platforms = is_plain && typed.is_empty() && !ctx.config.providers.platforms.is_empty();
    if !adds_platforms && call.switch("upgrade").is_none() {
        return as_typed();
    }
    let mut args: Vec<OsString> = Vec::new();
    if adds_platforms {
        args.extend(request.platforms.iter().map(|platform| flag("platform", platform)));
    }
    for (name, value) in call.flags.iter().filter(|(name, _)| name != "upgrade") {
        args.push(match (name.as_str(), value) {
            ("fs-mirror" | "var-file", Some(path)) => flag(name, ctx.dir.join(path)),
            (_, Some(value)) => flag(name, value),
            (_, None) => format!("-{name}").into(),
        });
    }
    args.extend(call.positionals.iter().cloned());
    let (command, delegated) = Delegated::new(project, &request, &original, &args)?;
    Ok((command.into(), Some(delegated)))
}

/// Terraform runs next, and explains a refusal better than we can.
pub fn tolerate<T>(project: &Project, result: Result<T>) -> Option<T> {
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

/// The new lock file and the platforms that it must do without; `None` if only Terraform can tell.
pub fn resolve(project: &Project, request: &Request, original: &LockFile) -> Result<Option<(LockFile, Vec<Slot>)>> {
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

pub fn complete(
    project: &Project,
    request: &Request,
    original: &LockFile,
    mut entries: Entries,
) -> Result<(LockFile, Vec<Slot>)> {
    let refresh = |&(address, entry): &(&Address, &Entry)| {
        let starts_afresh = request.is_upgrade && !original.providers.contains_key(address);
        republished::refresh(project, (address, entry), &(request.route)(address), &request.platforms, starts_afresh)
    };
    let refresh_all = || fetch::in_parallel(&entries.iter().collect::<Vec<_>>(), refresh);
    progress::showing(project, std::iter::empty(), refresh_all).into_iter().collect::<Result<()>>()?;
    let mut lacking = Vec::new();
    for (slot, record) in platforms::add(project, &mut entries, &request.platforms, request.route, true) {
        if record? == Published::Unsupported {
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

/// Terraform locks a stand-in for the project, so that the real file changes only on success.
pub struct Delegated {
    dir: HelperDir,
    original: LockFile,
}

impl Delegated {
    pub fn new(
        project: &Project,
        request: &Request,
        original: &LockFile,
        args: &[OsString],
    ) -> Result<(Command, Self)> {
        let dir = project.with_lock_file(&request.pins(original))?;
        let mut command = project.isolated(&dir)?;
        command.args(["providers", "lock"]).args(args);
        Ok((command, Self { dir, original: original.clone() }))
    }

    /// Once the command has succeeded.
    pub fn save(self, project: &Project) -> Result<()> {
        let mut entries = LockFile::read(self.dir.path())?.unwrap_or_default().providers;
        keep_hashes(&mut entries, &self.original);
        save(project, &self.original, &amended(&self.original, entries))
    }
}

pub fn keep_hashes(entries: &mut Entries, original: &LockFile) {
    for (address, entry) in entries {
        let before = original.entry(address, &entry.version);
        entry.hashes.extend(before.into_iter().flat_map(|before| before.hashes.clone()));
    }
}

pub fn save(project: &Project, original: &LockFile, file: &LockFile) -> Result<()> {
    if file == original { Ok(()) } else { file.write(&project.ctx.dir, project.binary.flavor) }
}
