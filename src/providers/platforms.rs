//! The platforms that a lock file is to cover, and their hashes.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::fetch::{self, Refused};
use super::project::Project;
use super::store::{Published, Slot};
use super::{STORE_FAILED, progress};
use crate::config::PROJECT_FILE;
use crate::context::Context;
use crate::run::Notice;
use crate::terraform::Flavor;
use crate::terraform::cli_config::Route;
use crate::terraform::lockfile::{self, Address, Entries, Entry};
use crate::ui;

/// The configured platforms, or else this machine's.
pub fn wanted(ctx: &Context, own: &str) -> Vec<String> {
    let configured = &ctx.config.providers.platforms;
    if configured.is_empty() { vec![own.to_owned()] } else { configured.clone() }
}

/// The configured platforms, if any, with this machine's, without which `init` is of no use.
pub fn for_init(ctx: &Context, own: &str) -> Vec<String> {
    let mut platforms = ctx.config.providers.platforms.clone();
    if !platforms.is_empty() && !platforms.iter().any(|platform| platform == own) {
        platforms.push(own.to_owned());
    }
    platforms
}

pub fn h1s(hashes: &BTreeSet<String>) -> impl Iterator<Item = &String> {
    hashes.iter().filter(|hash| lockfile::is_h1(hash))
}

/// Gives each entry the hashes of each platform, and returns how each of those went. `recheck` asks
/// again about a platform that was unsupported.
pub fn add(
    project: &Project,
    entries: &mut Entries,
    platforms: &[String],
    route: &dyn Fn(&Address) -> Route,
    recheck: bool,
) -> Vec<(Slot, Result<Published>)> {
    let mut slots = Vec::new();
    for (address, entry) in entries.iter() {
        slots.extend(platforms.iter().map(|platform| project.slot(route(address), address, &entry.version, platform)));
    }
    let fetch = |slot: &Slot| fetch::record(project, slot, |record| recheck && *record == Published::Unsupported);
    let missing = slots.iter().filter(|slot| slot.record().is_none());
    let records = progress::showing(project, missing, || fetch::in_parallel(&slots, fetch));
    let before = entries.clone();
    let mut add = |slot: &Slot, record: Published| {
        if let (Some(before), Some(entry), Published::Hashes(hashes)) =
            (before.get(&slot.address), entries.get_mut(&slot.address), &record)
        {
            let is_altered = contradicts(project.binary.flavor, before, hashes, slot.zip_hash().as_deref());
            ensure!(!is_altered, altered(slot));
            entry.hashes.extend(hashes.iter().cloned());
        }
        Ok(record)
    };
    let results: Vec<_> = slots.iter().zip(records).map(|(slot, record)| add(slot, record?)).collect();
    slots.into_iter().zip(results).collect()
}

/// As `add`, for `init`, which a missing platform does not stop.
pub fn add_or_warn(project: &Project, entries: &mut Entries, platforms: &[String], recheck: bool) {
    for (slot, record) in add(project, entries, platforms, &|address| project.route(address), recheck) {
        match record {
            Ok(Published::Hashes(_)) => {}
            Ok(Published::Unsupported) => {
                if let Some(warning) = unsupported(project.ctx, &slot) {
                    project.tell(Notice::warning(warning));
                }
            }
            Err(error) if error.is::<Refused>() => project.tell(
                Notice::warning(error)
                    .with_remedy(format!("Complete the lock file later with: {}", project.ctx.tfshim("providers fix"))),
            ),
            Err(error) => project.tell(Notice::failed(STORE_FAILED, &error)),
        }
    }
}

/// Whether this would lock a mirror's package although the entry's signed hashes do not include its zip file's.
fn contradicts(flavor: Flavor, entry: &Entry, recorded: &BTreeSet<String>, zip: Option<&str>) -> bool {
    // OpenTofu also locks the `zh` of each package that it has had from a mirror.
    let unsigned = if flavor == Flavor::Tofu { entry.h1_count() } else { 0 };
    let is_new = h1s(recorded).any(|h1| !entry.hashes.contains(h1));
    entry.zh_count() > unsigned && is_new && zip.is_some_and(|zip| !entry.hashes.contains(zip))
}

fn altered(slot: &Slot) -> Refused {
    Refused(format!(
        "the mirror's package of {} for {} is not the one whose signed checksum is in {}, so it was not locked\n\
         ask whoever keeps the mirror",
        slot.label(),
        slot.platform,
        lockfile::FILE_NAME
    ))
}

/// Whether `providers.unsupported` says that the provider has no package for this platform.
pub fn is_excused(ctx: &Context, slot: &Slot) -> bool {
    let names = [slot.address.short(), slot.address.to_string()].map(|name| format!("{name}:{}", slot.platform));
    ctx.config.providers.unsupported.iter().any(|entry| names.iter().any(|name| name.eq_ignore_ascii_case(entry)))
}

/// The warning for a platform that has no package, unless the user has said that they know.
pub fn unsupported(ctx: &Context, slot: &Slot) -> Option<String> {
    let (label, platform, name) = (slot.label(), &slot.platform, slot.address.short());
    let place = if slot.route.may_be_signed() { "" } else { " in the mirror" };
    (!is_excused(ctx, slot)).then(|| {
        format!(
            "{label} has no package for {platform}{place}, so that platform is not locked\nto accept that, add \
             \"{}:{platform}\" to providers.unsupported in {PROJECT_FILE}",
            ui::inline(&name),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_adds_no_hash_that_the_signed_ones_contradict() {
        let set = |words: &str| words.split(' ').map(str::to_owned).collect::<BTreeSet<_>>();
        for (flavor, locked, zip, expected) in [
            (Flavor::Terraform, "h1:a zh:a zh:b", Some("zh:b"), false),
            (Flavor::Terraform, "h1:a zh:a zh:b", Some("zh:other"), true),
            (Flavor::Terraform, "h1:a h1:b zh:a zh:b", Some("zh:repacked"), false),
            (Flavor::Terraform, "h1:a", Some("zh:other"), false),
            (Flavor::Tofu, "h1:a zh:a", Some("zh:b"), false),
            (Flavor::Tofu, "h1:a zh:a zh:b", Some("zh:other"), true),
        ] {
            let entry = Entry { hashes: set(locked), ..Entry::default() };
            assert_eq!(contradicts(flavor, &entry, &set("h1:b"), zip), expected, "{locked} {zip:?}");
        }
    }
}
