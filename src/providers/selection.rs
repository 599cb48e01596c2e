//! Which providers a configuration needs, at which versions and under which constraints, found
//! without a download and without touching the project's lock file or backend.
//!
//! Starting Terraform is most of what this costs. So plain files are read here, and Terraform is
//! asked only for the newest versions; of other configurations it is asked everything.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::needs::{Needs, needs};
use super::project::{Answer, Project, flag};
use super::{fetch, installed, modules};
use crate::driver::HelperDir;
use crate::terraform::cli_config::{CliConfig, Route, Source};
use crate::terraform::lockfile::{Address, Constraints, Entries, Entry, LockFile, Release};
use crate::terraform::output::providers::Reply;
use crate::{fs, ui};

const QUERY_LIMIT: Duration = Duration::from_secs(120);

/// No registry has packages for this platform.
const NO_PLATFORM: &str = "tfshim_none";

/// Where to ask about a provider that is not pinned; `None` leaves it out.
pub type Routes<'a> = &'a (dyn Fn(&Address) -> Option<Route> + Sync);

#[derive(Debug, Default)]
pub struct Selection {
    /// Without hashes.
    pub providers: Entries,
    /// Needed too, but without a route.
    pub left_out: Vec<Address>,
    /// The configuration could be read, and every provider that it needs is in one of the two.
    pub is_complete: bool,
}

/// Providers in `pins` keep their versions. With `gets_modules`, those that are missing or out of
/// date are installed first.
pub fn from_files(
    project: &Project,
    first: Needs,
    pins: &Entries,
    routes: Routes,
    gets_modules: bool,
) -> Result<Selection> {
    let unpinned = |needs: &Needs| -> BTreeMap<Address, Constraints> {
        let mut providers = needs.providers.clone();
        providers.retain(|address, _| !pins.contains_key(address) && routes(address).is_some());
        providers
    };
    let (needs, mut versions) = if gets_modules {
        // Modules seldom change which versions are the newest allowed, so those are looked up while the modules download.
        let asked = unpinned(&first);
        let (has_modules, guess) = both(|| modules::install(project), || newest(project, &asked, routes));
        if !has_modules? {
            return Ok(Selection::default());
        }
        let Some(needs) = needs(project.ctx, project.binary.flavor) else {
            return from_terraform(project, pins, routes);
        };
        let mut guess = guess?;
        guess.retain(|address, version| match (needs.providers.get(address), asked.get(address)) {
            (Some(now), Some(before)) => now.includes(before) && now.allows(version) == Some(true),
            _ => false,
        });
        (needs, guess)
    } else {
        (first, BTreeMap::new())
    };
    if needs.lacks_modules {
        return Ok(Selection::default());
    }
    let mut open = unpinned(&needs);
    open.retain(|address, _| !versions.contains_key(address));
    versions.extend(newest(project, &open, routes)?);
    versions.extend(pins.iter().map(|(address, entry)| (address.clone(), entry.version.clone())));

    let mut selection = Selection { is_complete: true, ..Selection::default() };
    for (address, constraints) in needs.providers {
        match versions.remove(&address) {
            // `init` is about to refuse the pin.
            Some(version) if constraints.allows(&version) == Some(false) => return Ok(Selection::default()),
            Some(version) => {
                let entry = Entry { version, constraints: constraints.normal_form(), ..Entry::default() };
                selection.providers.insert(address, entry);
            }
            None if routes(&address).is_none() => selection.left_out.push(address),
            None => selection.is_complete = false,
        }
    }
    Ok(selection)
}

/// The newest version of each provider that its constraints allow.
fn newest(
    project: &Project,
    wanted: &BTreeMap<Address, Constraints>,
    routes: Routes,
) -> Result<BTreeMap<Address, String>> {
    let (mut versions, mut open) = (BTreeMap::new(), Vec::new());
    for (address, constraints) in wanted {
        match constraints.only() {
            Some(version) => drop(versions.insert(address.clone(), version)),
            None => open.push(address.clone()),
        }
    }
    versions.extend(ask_each_source(&open, routes, |source, addresses| {
        let required = |address| (address, wanted.get(address).and_then(Constraints::normal_form));
        let dir = project.requiring(&addresses.iter().map(required).collect::<Vec<_>>())?;
        let mut command = project.isolated(&dir)?;
        let answer = Answer::of(lock_for_no_platform(&mut command, source), QUERY_LIMIT)?;
        Ok(Reply::read(&answer.words(), project.binary.flavor))
    })?);
    Ok(versions)
}

fn ask_each_source(
    addresses: &[Address],
    routes: Routes,
    ask: impl Fn(&Source, &[Address]) -> Result<Reply> + Sync,
) -> Result<BTreeMap<Address, String>> {
    let routes: Vec<(&Address, Route)> = addresses.iter().filter_map(|it| Some((it, routes(it)?))).collect();
    let sources: BTreeSet<&Source> = routes.iter().flat_map(|(_, route)| &route.0).collect();
    let sources: Vec<&Source> = sources.into_iter().collect();
    let replies = fetch::in_parallel(&sources, |source| {
        let covered = routes.iter().filter(|(_, route)| route.0.contains(source));
        let reply = ask(source, &covered.map(|(address, _)| (*address).clone()).collect::<Vec<_>>())?;
        Ok((*source, reply))
    });
    let replies: BTreeMap<&Source, Reply> = replies.into_iter().collect::<Result<_>>()?;
    let choose = |(address, route): &(&Address, Route)| {
        let version = newest_offer(address, route.0.iter().filter_map(|source| replies.get(source)))?;
        Some(((*address).clone(), version))
    };
    Ok(routes.iter().filter_map(choose).collect())
}

/// `None` if a source gave no clear answer, for it may have a newer version than the others.
fn newest_offer<'a>(address: &Address, replies: impl Iterator<Item = &'a Reply>) -> Option<String> {
    let mut offers = Vec::new();
    for reply in replies.filter(|reply| !reply.absent.contains(address)) {
        offers.push(&reply.chosen.get(address)?.version);
    }
    offers.into_iter().max_by_key(|version| Release::parse(version)).cloned()
}

fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, &second);
        (first(), thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(&second))
    })
}

/// As `from_files`, for any configuration, and only if Terraform finds it valid.
pub fn from_terraform(project: &Project, pins: &Entries, routes: Routes) -> Result<Selection> {
    let mut versions = without_hashes(pins);
    // With nothing pinned and no mirror, the registries can be asked at once.
    let asks_origins = pins.is_empty() && project.cli.as_ref().is_some_and(CliConfig::has_only_origins);
    let first = || {
        if asks_origins {
            select_at(project, &versions, &Source::Origin, &[])
        } else {
            lock_offline(project, &versions, &[])
        }
    };
    let Some(reply) = with_modules(project, first)? else {
        return Ok(Selection::default());
    };
    if let Some(providers) = reply.locked {
        return Ok(Selection { providers, left_out: Vec::new(), is_complete: true });
    }
    if reply.failed.is_empty() {
        return Ok(Selection::default());
    }
    let (unpinned, left_out): (Vec<_>, Vec<_>) = reply.failed.into_iter().partition(|it| routes(it).is_some());
    let chosen = if asks_origins {
        reply.chosen.into_iter().map(|(address, entry)| (address, entry.version)).collect()
    } else {
        ask_each_source(&unpinned, routes, |source, addresses| select_at(project, &versions, source, addresses))?
    };
    let is_complete = unpinned.iter().all(|address| chosen.contains_key(address));
    let needed: Vec<Address> = reply.fetched.into_iter().chain(chosen.keys().cloned()).collect();
    versions.extend(chosen.into_iter().map(|(address, version)| (address, Entry { version, ..Entry::default() })));
    if needed.is_empty() {
        return Ok(Selection { providers: Entries::new(), left_out, is_complete });
    }
    // Only a lock file that Terraform has written gives the constraints.
    let locked = lock_offline(project, &versions, &needed)?.locked;
    Ok(Selection { is_complete: is_complete && locked.is_some(), providers: locked.unwrap_or_default(), left_out })
}

pub fn install_missing_modules(project: &Project) -> Result<()> {
    with_modules(project, || lock_offline(project, &Entries::new(), &[])).map(drop)
}

/// `None` if the configuration cannot be loaded without the user's own command.
fn with_modules(project: &Project, ask: impl Fn() -> Result<Reply>) -> Result<Option<Reply>> {
    if project.module_flags.is_none() {
        return Ok(None);
    }
    let reply = ask()?;
    if !reply.lacks_modules {
        return Ok(Some(reply));
    }
    modules::install(project)?.then(ask).transpose()
}

/// Learns offline which providers are needed, by locking against a mirror of empty stand-ins for `versions`.
fn lock_offline(project: &Project, versions: &Entries, only: &[Address]) -> Result<Reply> {
    let dir = project.with_lock_file(versions)?;
    let mirror = dir.file("mirror");
    fs::create_private_dir(&mirror)?;
    for (address, entry) in versions {
        let package = installed::package_path(&mirror, address, &entry.version, NO_PLATFORM);
        fs::create_private_dir(&package)?;
        fs_err::write(package.join(format!("terraform-provider-{}", address.name)), "")?;
    }
    ask(project, &dir, &Source::Directory(mirror), only)
}

/// Has Terraform select versions at a source. It then finds no package to download, and
/// names each version in its complaint.
fn select_at(project: &Project, pins: &Entries, source: &Source, only: &[Address]) -> Result<Reply> {
    ask(project, &project.with_lock_file(pins)?, source, only)
}

fn lock_for_no_platform<'a>(command: &'a mut Command, source: &Source) -> &'a mut Command {
    command.args(["providers", "lock", "-no-color"]).arg(flag("platform", NO_PLATFORM));
    // These calls are mostly start-up, which collecting garbage less often makes shorter.
    command.args(source.lock_flag().map(|(name, value)| flag(name, value))).env("GOGC", "400")
}

fn ask(project: &Project, dir: &HelperDir, source: &Source, only: &[Address]) -> Result<Reply> {
    let mut command = project.isolated(dir)?;
    lock_for_no_platform(&mut command, source);
    command.args(project.module_flags.iter().flatten()).args(only.iter().map(Address::to_string));
    let answer = Answer::of(&mut command, QUERY_LIMIT)?;
    let mut reply = Reply::read(&answer.words(), project.binary.flavor);
    if answer.succeeded {
        let mut locked = LockFile::read(dir.path())?.unwrap_or_default().providers;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terraform::Flavor;

    #[test]
    fn the_newest_version_of_any_source_wins_if_all_have_answered() {
        let has = |version| format!("- a.test/b/c: provider a.test/b/c {version} is not available for x_y");
        let (lacks, fails) = ("- a.test/b/c: no available releases match", "- a.test/b/c: could not connect");
        for (texts, expected) in [
            ([has("3.9.0"), has("3.10.0")], Some("3.10.0")),
            ([lacks.into(), has("3.9.0")], Some("3.9.0")),
            ([has("3.9.0"), fails.into()], None),
            ([lacks.into(), lacks.into()], None),
        ] {
            let replies = texts.each_ref().map(|text| Reply::read(text, Flavor::Terraform));
            let address = Address::parse("a.test/b/c").unwrap();
            assert_eq!(newest_offer(&address, replies.iter()).as_deref(), expected, "{texts:?}");
        }
    }
}
