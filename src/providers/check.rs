//! Finds lock files that `init` would reject, or that are incomplete.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::needs::{Needs, needs};
use super::project::Project;
use super::space::WorkingSpace;
use super::store::{FetchSettings, Published, Slot, Store};
use super::{SayNow, fetch, platforms, progress, republished};
use crate::context::Context;
use crate::driver::Binary;
use crate::run::Notices;
use crate::terraform::cli_config::{CliConfig, Route, Source};
use crate::terraform::lockfile::{Address, Constraints, Entry, LockFile};
use crate::terraform::{Flavor, platform};
use crate::terragrunt::{self, Site};
use crate::ui;

#[derive(Clone, Debug, Serialize)]
pub struct LockFinding {
    pub file: String,
    /// `None` if the whole file is at fault.
    pub provider: Option<String>,
    pub version: Option<String>,
    pub kind: Kind,
    /// For `MissingPlatforms`: those known to be missing, or else those among which some are.
    /// For `Unchecked`: those that may be missing.
    pub platforms: Vec<String>,
    /// This machine installs the provider from a mirror or an override, which cannot give `zh` hashes.
    pub mirrored: bool,
    pub message: String,
    pub fix: String,
    /// For `Unchecked`: what went wrong in the attempt to check.
    pub cause: Option<String>,
    /// `fix` is a tfshim command, which loses nothing.
    #[serde(skip)]
    pub is_mendable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Invalid,
    NoZhHashes,
    MissingPlatforms,
    MissingProvider,
    /// The entry has enough `h1` hashes, but the store cannot tell whether they are the right ones.
    Unchecked,
}

/// The flavor to use on the lock file in `dir`: OpenTofu if it wrote the file.
pub fn flavor_of(dir: &Path, asked_for: Flavor) -> Flavor {
    if LockFile::read(dir).is_ok_and(|file| file.is_some_and(|file| file.is_tofus)) { Flavor::Tofu } else { asked_for }
}

/// What is known to be wrong with the lock file in `ctx.dir`. Offline, and writes nothing.
pub fn findings(ctx: &Context, flavor: Flavor) -> Vec<LockFinding> {
    with_unchecked(ctx, flavor).into_iter().filter(|finding| finding.kind != Kind::Unchecked).collect()
}

/// As `findings`, with the entries that only `verified` can judge.
pub fn with_unchecked(ctx: &Context, flavor: Flavor) -> Vec<LockFinding> {
    match LockFile::read(&ctx.dir) {
        Ok(None) => Vec::new(),
        Ok(Some(file)) => offline(ctx, flavor, &file).findings,
        Err(error) => {
            // Without `HEAD`, git refuses this in the middle of a merge.
            let fix = format!("git checkout HEAD -- {}", ui::quote(LockFile::path(&ctx.dir)));
            vec![LockFinding { fix, is_mendable: false, ..LockFinding::of_file(ctx, format!("{error:#}")) }]
        }
    }
}

/// As `with_unchecked`, after fetching the hashes that the store lacks. An entry that is still unchecked says why.
pub fn verified(ctx: &Context, binary: &Binary, say_now: SayNow, notices: &mut Notices) -> Result<Vec<LockFinding>> {
    let file = LockFile::read(&ctx.dir)?.unwrap_or_default();
    let project = Project::open(ctx, binary, WorkingSpace::create(ctx)?, None, say_now, notices);
    let cli = project.cli.clone().unwrap_or_default();
    let judge = || {
        let slot =
            |route, address: &Address, version: &str, platform: &str| project.slot(route, address, version, platform);
        judge(ctx, binary.flavor, &file, &cli, &slot)
    };
    let slots = judge().to_fetch;
    let fetch_all = || fetch::in_parallel(&slots, |slot| fetch::record(&project, slot, |_| true));
    let fetched = progress::showing(&project, slots.iter(), fetch_all);
    let mut findings = judge().findings;
    for (slot, error) in slots.iter().zip(fetched).filter_map(|(slot, record)| Some((slot, record.err()?))) {
        let provider = Some(slot.address.to_string());
        let unchecked = findings.iter_mut().filter(|it| it.kind == Kind::Unchecked && it.provider == provider);
        unchecked.for_each(|finding| finding.cause = Some(format!("{error:#}")));
    }
    Ok(findings)
}

/// Whether the lock file is known to have an allowed version of every provider that the configuration needs.
pub fn suits_configuration(ctx: &Context, flavor: Flavor) -> bool {
    let (Ok(file), Some(needs)) = (LockFile::read(&ctx.dir), needs(ctx, flavor)) else { return false };
    let locked = file.unwrap_or_default().providers;
    let is_suited = |(address, allowed): (&Address, &Constraints)| {
        locked.get(address).is_some_and(|entry| allowed.allows(&entry.version) == Some(true))
    };
    !needs.lacks_modules && needs.providers.iter().all(is_suited)
}

struct Verdict {
    findings: Vec<LockFinding>,
    /// What would have to be fetched to judge the unchecked entries.
    to_fetch: Vec<Slot>,
}

fn offline(ctx: &Context, flavor: Flavor, file: &LockFile) -> Verdict {
    let flavor = if file.is_tofus { Flavor::Tofu } else { flavor };
    let (cli, store) = (CliConfig::load(&ctx.env, &ctx.dir, flavor).unwrap_or_default(), Store::open(ctx));
    // OpenTofu's records from 1.12 on are kept apart from older ones. With no binary to ask, either kind will do.
    judge(ctx, flavor, file, &cli, &|route, address, version, platform| {
        let [older, newer] = [false, true].map(|locks_all_platforms| {
            let settings = FetchSettings { env: &ctx.env, flavor, cli: Some(&cli), locks_all_platforms };
            store.slot(settings, route.clone(), address, version, platform)
        });
        if older.record().is_some() { older } else { newer }
    })
}

type SlotOf<'a> = &'a dyn Fn(Route, &Address, &str, &str) -> Slot;

fn judge(ctx: &Context, flavor: Flavor, file: &LockFile, cli: &CliConfig, slot: SlotOf) -> Verdict {
    let mut findings: Vec<LockFinding> =
        file.faults.iter().map(|fault| LockFinding::of_file(ctx, fault.clone())).collect();
    findings.extend(against_configuration(ctx, flavor, file, cli));
    let (wanted, mut to_fetch) = (platforms::wanted(ctx, &platform::native()), Vec::new());
    for (address, entry) in file.providers.iter().filter(|(address, _)| !is_in_house(cli, address)) {
        let about = |kind, lack: &str| LockFinding {
            kind,
            mirrored: !cli.route(address).is_origin(),
            ..LockFinding::of_entry(ctx, address, entry, lack)
        };
        let route = cli.locking_route(address);
        if route.may_be_signed() && !entry.has_zh() {
            findings.push(about(
                Kind::NoZhHashes,
                "has no zh: hashes, so init fails on any platform that it does not list",
            ));
        }
        let slots = wanted.iter().map(|platform| slot(route.clone(), address, &entry.version, platform));
        let slots: Vec<Slot> = slots.filter(|slot| !platforms::is_excused(ctx, slot)).collect();
        let doubted = republished::in_doubt(entry, &slots);
        let trusted = |slot: &Slot| slot.record().filter(|_| !doubted.contains(&slot.platform));
        let records: Vec<_> = slots.iter().map(|slot| (slot.platform.as_str(), trusted(slot))).collect();
        let Some((kind, platforms, lack)) = missing_platforms(entry, &records) else { continue };
        findings.push(LockFinding { platforms, ..about(kind, &lack) });
        if kind == Kind::Unchecked {
            to_fetch.extend(slots.into_iter().filter(|slot| trusted(slot).is_none()));
        }
    }
    Verdict { findings, to_fetch }
}

/// Providers that the configuration needs and the file lacks, and locked versions that it no longer allows.
pub(super) fn against_configuration(
    ctx: &Context,
    flavor: Flavor,
    file: &LockFile,
    cli: &CliConfig,
) -> Vec<LockFinding> {
    let mut findings = Vec::new();
    // Terragrunt adds a module and generated files to those of a unit.
    if terragrunt::site(&ctx.dir, &ctx.paths) != Site::Itself {
        return findings;
    }
    let Needs { local, has_remote_modules, .. } = needs(ctx, flavor).unwrap_or_default();
    for (address, constraints) in local {
        // A prerelease is allowed only where a constraint names it, and a downloaded module may do so.
        let is_forbidden = |version: &str| {
            constraints.allows(version) == Some(false) || (!has_remote_modules && constraints.passes_over(version))
        };
        match file.providers.get(&address) {
            Some(entry) if is_forbidden(&entry.version) => {
                let asked = constraints.normal_form().unwrap_or_default();
                let finding = LockFinding::of_entry(
                    ctx,
                    &address,
                    entry,
                    &format!("does not fit the configuration's \"{asked}\""),
                );
                findings.push(LockFinding { fix: fix_command(ctx, " --upgrade"), ..finding });
            }
            None if should_be_added(&address, file, cli) => findings.push(LockFinding {
                provider: Some(address.to_string()),
                kind: Kind::MissingProvider,
                ..LockFinding::of_file(
                    ctx,
                    format!("{} is needed by the configuration, but not locked", address.short()),
                )
            }),
            _ => {}
        }
    }
    findings
}

/// For a provider that has no entry: whether `fix` can give it one, and it is not merely locked under
/// the other product's registry.
pub(super) fn should_be_added(address: &Address, file: &LockFile, cli: &CliConfig) -> bool {
    let can_be_asked = !cli.is_overridden(address) && !cli.route(address).0.contains(&Source::Other);
    can_be_asked && !is_in_house(cli, address) && file.providers.keys().all(|it| it.short() != address.short())
}

impl LockFinding {
    fn of_file(ctx: &Context, message: String) -> Self {
        Self {
            file: LockFile::path(&ctx.dir).to_string_lossy().into_owned(),
            provider: None,
            version: None,
            kind: Kind::Invalid,
            platforms: Vec::new(),
            mirrored: false,
            message,
            cause: None,
            fix: fix_command(ctx, ""),
            is_mendable: true,
        }
    }

    fn of_entry(ctx: &Context, address: &Address, entry: &Entry, fault: &str) -> Self {
        let message = format!("{} {} {fault}", address.short(), entry.version);
        Self {
            provider: Some(address.to_string()),
            version: Some(entry.version.clone()),
            ..Self::of_file(ctx, message)
        }
    }
}

/// An `h1` does not name its platform. The store's records do, and for the rest there must at least
/// be enough hashes left over.
fn missing_platforms(entry: &Entry, records: &[(&str, Option<Published>)]) -> Option<(Kind, Vec<String>, String)> {
    let (mut missing, mut unknown, mut spare) = (Vec::new(), Vec::new(), entry.h1_count());
    for (platform, record) in records {
        match record {
            Some(Published::Unsupported) => {}
            Some(Published::Hashes(hashes)) => {
                let (listed, unlisted): (Vec<&String>, Vec<_>) =
                    platforms::h1s(hashes).partition(|h1| entry.hashes.contains(*h1));
                match (listed.is_empty(), unlisted.is_empty()) {
                    (true, _) => missing.push((*platform).to_owned()),
                    (false, true) => spare = spare.saturating_sub(1),
                    // The record holds the `h1` of every platform, and does not say which is which.
                    (false, false) => unknown.push((*platform).to_owned()),
                }
            }
            None => unknown.push((*platform).to_owned()),
        }
    }
    if spare == 0 {
        missing.append(&mut unknown);
    }
    if !missing.is_empty() {
        let lack = format!("has no h1: hash for {}", missing.join(", "));
        return Some((Kind::MissingPlatforms, missing, lack));
    }
    let lack = format!("has h1: hashes for only {spare} of {}", unknown.join(", "));
    if spare < unknown.len() {
        return Some((Kind::MissingPlatforms, unknown, lack));
    }
    let lack = format!("could not be checked for {}", unknown.join(", "));
    (!unknown.is_empty()).then_some((Kind::Unchecked, unknown, lack))
}

/// A private provider that is installed from disk may have no registry to be locked against.
pub(super) fn is_in_house(cli: &CliConfig, address: &Address) -> bool {
    !address.is_public() && cli.route(address).has_directory()
}

fn fix_command(ctx: &Context, flags: &str) -> String {
    match ctx.dir.strip_prefix(ctx.env.cwd()).unwrap_or(&ctx.dir) {
        dir if dir.as_os_str().is_empty() => format!("tfshim providers fix{flags}"),
        dir => format!("tfshim providers fix{flags} {}", ui::quote(Path::new(".").join(dir))),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn platforms_are_named_from_records_and_a_count_never_clears_an_entry() {
        let set = |words: &str| words.split(' ').map(str::to_owned).collect::<BTreeSet<_>>();
        let known = |words| Some(Published::Hashes(set(words)));
        for (locked, a, b, missing) in [
            ("h1:a h1:b", known("h1:a"), known("h1:b"), ""),
            ("h1:a h1:c", known("h1:a"), known("h1:b"), "b"),
            ("h1:a", known("h1:a"), None, "b"),
            ("h1:a", known("h1:a"), Some(Published::Unsupported), ""),
            ("h1:a", None, None, "a b"),
            ("h1:a h1:c", None, None, "a b?"),
            ("h1:a h1:c", known("h1:a"), None, "b?"),
            // As OpenTofu records them from 1.12.
            ("h1:a", known("h1:a h1:b"), known("h1:a h1:b"), "a b"),
            ("h1:a h1:b", known("h1:a h1:b"), None, "b?"),
        ] {
            let entry = Entry { hashes: set(locked), ..Entry::default() };
            let shown = |(kind, platforms, _): (Kind, Vec<String>, String)| {
                platforms.join(" ") + if kind == Kind::Unchecked { "?" } else { "" }
            };
            let found = missing_platforms(&entry, &[("a", a), ("b", b)]);
            assert_eq!(found.map(shown).unwrap_or_default(), missing, "{locked}");
        }
    }
}
