//! A registry or a mirror can publish a version again with other contents. The store's records are then
//! out of date, and no teammate can use a lock file that is made from them. So a record that is in doubt
//! is fetched again.

use std::collections::BTreeSet;

use anyhow::Result;

use super::fetch;
use super::project::Project;
use super::store::Slot;
use crate::terraform::cli_config::Route;
use crate::terraform::lockfile::{self, Address, Entry};

/// Fetches again what the store has recorded of this version, where the lock entry disagrees with it.
/// With `starts_afresh`, for `-upgrade` of a provider that is not locked, it does so anyway: deleting the
/// lock file and upgrading is how people get over a version that was published again.
pub fn refresh(
    project: &Project,
    (address, entry): (&Address, &Entry),
    route: &Route,
    platforms: &[String],
    starts_afresh: bool,
) -> Result<()> {
    let platforms: BTreeSet<&String> = platforms.iter().chain([&project.platform]).collect();
    let slot = |platform: &String| project.slot(route.clone(), address, &entry.version, platform);
    let mut slots: Vec<Slot> = platforms.into_iter().map(slot).collect();
    slots.retain(|slot| slot.hashes().is_some());
    let doubted = in_doubt(entry, &slots);
    slots.retain(|slot| starts_afresh || doubted.contains(&slot.platform));
    slots.iter().try_for_each(|slot| fetch::record(project, slot, |_| true).map(drop))
}

/// The platforms whose records may be from another publication than the entry's hashes.
pub fn in_doubt(entry: &Entry, slots: &[Slot]) -> BTreeSet<String> {
    let recorded = |slot: &Slot| Some((slot.platform.clone(), agrees(entry, &slot.hashes()?, slot.zip_hash())));
    let (agreeing, others): (Vec<_>, Vec<_>) = slots.iter().filter_map(recorded).partition(|(_, agrees)| *agrees);
    // An origin signs every platform's hash, so a signed entry agrees with all of its records. Any other
    // entry may simply lack a platform, and one record that agrees is enough.
    let must_agree_with_all = entry.has_zh() && slots.iter().all(|slot| slot.route.is_origin());
    if entry.hashes.is_empty() || (!must_agree_with_all && !agreeing.is_empty()) {
        return BTreeSet::new();
    }
    let is_fresh = |platform: &String| slots.iter().any(|slot| slot.platform == *platform && slot.is_fresh());
    others.into_iter().map(|(platform, _)| platform).filter(|platform| !is_fresh(platform)).collect()
}

/// One `zh` in common proves nothing: a release's signed manifest is the same file in most releases.
fn agrees(entry: &Entry, recorded: &BTreeSet<String>, zip: Option<String>) -> bool {
    let is_locked = |hash: &String| entry.hashes.contains(hash);
    let (signed, own): (Vec<String>, Vec<String>) = recorded.iter().cloned().partition(|hash| lockfile::is_zh(hash));
    own.iter().chain(&zip).any(is_locked) || (!signed.is_empty() && signed.iter().all(is_locked))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_agrees_by_its_own_hash_or_by_all_the_signed_ones() {
        let set = |words: &str| words.split(' ').map(str::to_owned).collect::<BTreeSet<_>>();
        for (locked, recorded, zip, expected) in [
            ("h1:a", "h1:a zh:a zh:manifest", None, true),
            ("h1:b zh:a zh:manifest", "h1:a zh:a zh:manifest", None, true),
            ("h1:new zh:new zh:manifest", "h1:a zh:a zh:manifest", None, false),
            ("h1:b zh:a zh:b", "h1:a", Some("zh:a"), true),
            ("h1:b zh:a zh:b", "h1:a", None, false),
        ] {
            let entry = Entry { hashes: set(locked), ..Entry::default() };
            assert_eq!(agrees(&entry, &set(recorded), zip.map(str::to_owned)), expected, "{locked} {recorded}");
        }
    }
}
