//! Asks Terraform which providers a configuration needs, at which versions and under which
//! constraints, without a download and without touching the project's lock file or backend.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;

use super::installed;
use super::project::{Answer, Project, flag};
use super::shadow::Shadow;
use crate::terraform::cli_config::CliConfig;
use crate::terraform::lockfile::{Address, Entries, Entry};
use crate::terraform::output::providers::Reply;
use crate::{fs, ui};

const QUERY_LIMIT: Duration = Duration::from_secs(120);
const MODULES_LIMIT: Duration = Duration::from_secs(900);

/// No registry has packages for this platform.
const NO_PLATFORM: &str = "tfshim_none";

#[derive(Debug, Default)]
pub struct Selection {
    /// Without hashes.
    pub providers: Entries,
    /// The configuration is valid, and every wanted provider is here.
    pub is_complete: bool,
}

/// Providers in `pins` keep their versions. Of the others, registries are asked only about the
/// `wanted` ones, and the rest are left out. Missing modules are installed first.
pub fn select(project: &Project, pins: &Entries, wanted: impl Fn(&Address) -> bool) -> Result<Selection> {
    let mut versions = without_hashes(pins);
    let (mut needed, mut unpinned) = (Vec::new(), Vec::new());
    // With nothing pinned and everything wanted, a survey could tell nothing that the probe will not.
    if !pins.is_empty() || !project.cli.as_ref().is_some_and(CliConfig::has_only_origins) {
        let Some(reply) = with_modules(project, || survey(project, &versions, &[]))? else {
            return Ok(Selection::default());
        };
        if let Some(providers) = reply.locked {
            return Ok(Selection { providers, is_complete: true });
        }
        if reply.failed.is_empty() {
            return Ok(Selection::default());
        }
        (needed, unpinned) = (reply.fetched, reply.failed.into_iter().filter(&wanted).collect());
        if unpinned.is_empty() {
            return only(project, &versions, &needed, true);
        }
    }
    let Some(reply) = with_modules(project, || probe(project, &versions, &unpinned))? else {
        return Ok(Selection::default());
    };
    let has_all =
        (reply.failed.iter().filter(|address| wanted(address))).all(|address| reply.chosen.contains_key(address));
    let is_complete = reply.locked.is_some() || (has_all && !reply.failed.is_empty());
    needed.extend(reply.chosen.keys().cloned());
    versions.extend(reply.chosen);
    only(project, &versions, &needed, is_complete)
}

/// The selection of just the `needed` providers, with their constraints.
fn only(project: &Project, versions: &Entries, needed: &[Address], is_complete: bool) -> Result<Selection> {
    if needed.is_empty() {
        return Ok(Selection { providers: Entries::new(), is_complete });
    }
    let locked = survey(project, versions, needed)?.locked;
    Ok(Selection { is_complete: is_complete && locked.is_some(), providers: locked.unwrap_or_default() })
}

pub fn install_missing_modules(project: &Project) -> Result<()> {
    with_modules(project, || survey(project, &Entries::new(), &[])).map(drop)
}

/// `None` if the configuration cannot be loaded without the user's own command.
fn with_modules(project: &Project, ask: impl Fn() -> Result<Reply>) -> Result<Option<Reply>> {
    let Some(flags) = &project.module_flags else {
        return Ok(None);
    };
    let reply = ask()?;
    if !reply.lacks_modules || !project.may_get_modules {
        return Ok(Some(reply));
    }
    let answer = Answer::of(project.command(&project.ctx.dir).args(["get", "-no-color"]).args(flags), MODULES_LIMIT)?;
    if !answer.succeeded {
        ui::debug(|| format!("cannot install modules: {}", answer.headline()));
        return Ok(None);
    }
    ask().map(Some)
}

/// Locks the configuration, offline, against a mirror of empty stand-ins for `versions`.
fn survey(project: &Project, versions: &Entries, only: &[Address]) -> Result<Reply> {
    let shadow = Shadow::new(project, versions)?;
    let mirror = shadow.own.join("mirror");
    fs::create_private_dir(&mirror)?;
    for (address, entry) in versions {
        let package = installed::package_path(&mirror, address, &entry.version, NO_PLATFORM);
        fs::create_private_dir(&package)?;
        fs_err::write(package.join(format!("terraform-provider-{}", address.name)), "")?;
    }
    ask(project, &shadow, Some(flag("fs-mirror", mirror)), only)
}

/// Has Terraform select versions at their registries. It then finds no package to download, and
/// names each version in its complaint.
fn probe(project: &Project, pins: &Entries, only: &[Address]) -> Result<Reply> {
    ask(project, &Shadow::new(project, pins)?, None, only)
}

fn ask(project: &Project, shadow: &Shadow, mirror: Option<OsString>, only: &[Address]) -> Result<Reply> {
    let mut command = shadow.command(project)?;
    command.args(["providers", "lock", "-no-color"]).arg(flag("platform", NO_PLATFORM)).args(mirror);
    command.args(project.module_flags.iter().flatten()).args(only.iter().map(Address::to_string));
    // These calls are mostly start-up, which collecting garbage less often makes shorter.
    command.env("GOGC", "400");
    let answer = Answer::of(&mut command, QUERY_LIMIT)?;
    let mut reply = Reply::read(&answer.words(), project.binary.flavor);
    if answer.succeeded {
        let mut locked = shadow.lock_file()?.providers;
        locked.retain(|_, entry| !entry.hashes.is_empty());
        reply.locked = Some(without_hashes(&locked));
    } else if reply.failed.is_empty() {
        ui::debug(|| format!("asking which providers are needed: {}", answer.headline()));
    }
    Ok(reply)
}

fn without_hashes(entries: &Entries) -> Entries {
    let bare = |entry: &Entry| Entry { hashes: Default::default(), ..entry.clone() };
    entries.iter().map(|(address, entry)| (address.clone(), bare(entry))).collect()
}
