//! What `init` is given, decided from facts alone. The aim is the lock file that Terraform would
//! write with no cache, to the byte.

use std::collections::{BTreeMap, BTreeSet};

use crate::terraform::lockfile::{self, Address, Entries, Entry};

/// What the call and the settings ask for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub is_upgrade: bool,
    pub is_readonly: bool,
    /// The configured platforms and this machine's, or none if none is configured.
    pub platforms: Vec<String>,
    /// OpenTofu writes fresh constraints for a provider that it finds installed too.
    pub refreshes_all_constraints: bool,
}

/// The project as `init` found it.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub locked: Entries,
    /// Locked, and in place: Terraform would leave their entries alone.
    pub installed: BTreeSet<Address>,
}

/// A package in the store, at the version that is selected or else locked.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub h1: String,
    /// What its registry or mirror gave. `None` if it was stored on the word of a lock file.
    pub recorded: Option<BTreeSet<String>>,
    /// The `zh` of the file that a mirror served.
    pub zip: Option<String>,
    /// The hashes of the configured platforms.
    pub of_platforms: BTreeSet<String>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub entries: Entries,
    /// The providers to install from the store, at the versions in `entries`.
    pub place: Vec<Address>,
}

/// Amends the `current` entries of the lock file.
pub fn plan(
    request: &Request,
    start: &Start,
    current: &Entries,
    selected: &Entries,
    offers: &BTreeMap<Address, Offer>,
) -> Plan {
    let mut served = Entries::new();
    for (address, chosen) in selected {
        let mut entry = entry_for(current, address, chosen).clone();
        let Some(offer) = offers.get(address).filter(|offer| accepts(request, &entry, offer)) else { continue };
        if !(start.installed.contains(address) && entry.hashes.contains(&offer.h1)) {
            entry.hashes.extend(offer.recorded.iter().flatten().cloned());
        }
        entry.hashes.extend(offer.of_platforms.iter().cloned());
        served.insert(address.clone(), entry);
    }

    // `init` rewrites constraints only along with some other change; `providers lock` always does.
    let is_changing = served.iter().any(|(address, entry)| start.locked.get(address) != Some(entry))
        || !selected.keys().eq(start.locked.keys());
    let mut plan = Plan { entries: current.clone(), place: Vec::new() };
    for (address, mut entry) in served {
        let is_reinstalled = request.refreshes_all_constraints
            || !start.installed.contains(&address)
            || start.locked.get(&address) != Some(&entry);
        if !request.platforms.is_empty() || (is_changing && is_reinstalled) {
            entry.constraints = selected.get(&address).and_then(|chosen| chosen.constraints.clone());
        }
        plan.entries.insert(address.clone(), entry);
        plan.place.push(address);
    }

    // Terraform drops the constraints of a provider that only the state needs, but only when it installs it.
    // It will find ours installed, so we drop them.
    let is_rewritten = plan.entries != *current;
    for (address, entry) in plan.entries.iter_mut().filter(|(address, _)| !selected.contains_key(address)) {
        if offers.get(address).is_some_and(|offer| entry.hashes.contains(&offer.h1)) {
            plan.place.push(address.clone());
            if is_rewritten {
                entry.constraints = None;
            }
        }
    }
    if request.is_readonly {
        plan.entries = current.clone();
    }
    plan
}

/// The entry that a chosen version starts from: the locked one, if it is of that version.
pub fn entry_for<'a>(current: &'a Entries, address: &Address, chosen: &'a Entry) -> &'a Entry {
    current.get(address).filter(|entry| entry.version == chosen.version).unwrap_or(chosen)
}

/// Whether Terraform would accept the package's zip file for this entry. An origin's record does not say
/// which `zh` is this platform's, so the entry must have them all. Otherwise Terraform downloads and judges.
pub fn accepts(request: &Request, entry: &Entry, offer: &Offer) -> bool {
    let mut recorded = offer.recorded.iter().flatten().filter(|hash| lockfile::is_zh(hash)).peekable();
    let lists_all = recorded.peek().is_some() && recorded.all(|hash| entry.hashes.contains(hash));
    let lists_zip = lists_all || offer.zip.as_ref().is_some_and(|zip| entry.hashes.contains(zip));
    let can_be_locked = offer.recorded.is_some() && !request.is_readonly;
    entry.hashes.contains(&offer.h1) || (can_be_locked && (lists_zip || entry.hashes.is_empty()))
}

/// Whether the entry looks so complete that a download would add nothing, and a copy on disk can be
/// stored if it matches the entry. Such a package has no record, so only a lock file with its hash gets it.
pub fn vouches(request: &Request, entry: &Entry, may_be_signed: bool, knows_a_platform: bool) -> bool {
    let platforms = request.platforms.len();
    let covers_platforms =
        platforms == 0 || (!request.is_upgrade && entry.h1_count() >= platforms && !knows_a_platform);
    let lacks_nothing_signed = entry.has_zh() || !may_be_signed || request.is_readonly;
    !entry.hashes.is_empty() && lacks_nothing_signed && covers_platforms
}

/// A provider that the store does not serve, so that Terraform installs it.
#[derive(Clone, Copy, Debug)]
pub struct Unserved {
    pub may_be_signed: bool,
    /// Its version is pinned, by an entry that has the signed hashes.
    pub is_fully_locked: bool,
    /// The user's cache holds a copy that the entry does not name.
    pub has_other_copy: bool,
}

#[derive(Clone, Debug, Default)]
pub struct CacheUse {
    pub unserved: Vec<Unserved>,
    /// Providers that we know nothing of may turn up, and come from an origin.
    pub may_need_more: bool,
    /// The binary takes whatever the cache holds: before 1.4, or when told that it may break the lock file.
    pub takes_any_copy: bool,
    /// Nothing at all comes through the store or from an origin.
    pub store_stays_out: bool,
}

/// Whether the user's plugin cache would save downloads, and cost the lock file nothing.
pub fn keeps_cache(request: &Request, facts: &CacheUse) -> bool {
    let is_harmless = |provider: &Unserved| {
        let loses_hashes = provider.may_be_signed && !provider.is_fully_locked && !request.is_readonly;
        !(loses_hashes || (facts.takes_any_copy && provider.has_other_copy))
    };
    let is_of_use = facts.store_stays_out || !facts.unserved.is_empty();
    is_of_use && facts.unserved.iter().all(is_harmless) && !(facts.may_need_more && facts.takes_any_copy)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGIN: &str = "h1:own zh:mac zh:own";

    fn address(name: &str) -> Address {
        Address::parse(&format!("r.test/n/{name}")).unwrap()
    }

    fn set(words: &str) -> BTreeSet<String> {
        words.split_whitespace().map(str::to_owned).collect()
    }

    /// `NAME|VERSION|CONSTRAINTS|HASHES`, and `;` between providers.
    fn entries(text: &str) -> Entries {
        let entry = |text: &str| {
            let [name, version, constraints, hashes] = text.trim().split('|').collect::<Vec<_>>()[..] else {
                panic!("{text}")
            };
            let constraints = Some(constraints.to_owned()).filter(|text| !text.is_empty());
            (address(name), Entry { version: version.into(), constraints, hashes: set(&hashes.replace("ALL", ORIGIN)) })
        };
        text.split(';').filter(|text| !text.is_empty()).map(entry).collect()
    }

    fn offer(recorded: Option<&str>, zip: Option<&str>) -> Offer {
        Offer { h1: "h1:own".into(), recorded: recorded.map(set), zip: zip.map(str::to_owned), ..Offer::default() }
    }

    /// The entries and the names placed, when `a` 1 is selected under the constraint `new`.
    fn planned(request: &Request, locked: &str, is_installed: bool, offer: &Offer) -> (Entries, String) {
        let locked = entries(locked);
        let installed = if is_installed { locked.keys().cloned().collect() } else { Default::default() };
        let start = Start { installed, locked };
        let offers = ["a", "b"].map(|name| (address(name), offer.clone())).into();
        let plan = plan(request, &start, &start.locked, &entries("a|1|new|"), &offers);
        (plan.entries, plan.place.iter().map(|address| address.name.as_str()).collect())
    }

    #[test]
    fn the_lock_file_changes_as_an_uncached_init_would_change_it() {
        for (locked, is_installed, after, placed) in [
            ("", false, "a|1|new|ALL", "a"),
            ("a|1|old|ALL", false, "a|1|old|ALL", "a"),
            ("a|1|old|h1:mac zh:mac zh:own", false, "a|1|new|h1:mac ALL", "a"),
            ("a|1|old|h1:own", false, "a|1|new|ALL", "a"),
            ("a|1|old|h1:own", true, "a|1|old|h1:own", "a"),
            ("a|0|old|h1:older zh:older", true, "a|1|new|ALL", "a"),
            // Terraform is left to download these, and to refuse them.
            ("a|1|old|h1:mac", false, "a|1|old|h1:mac", ""),
            ("a|1|old|zh:mac zh:forged", false, "a|1|old|zh:mac zh:forged", ""),
            // Only the state can still need `b`.
            ("b|1|old|ALL", false, "a|1|new|ALL;b|1||ALL", "ab"),
            ("a|1|new|ALL;b|1|old|ALL", false, "a|1|new|ALL;b|1|old|ALL", "ab"),
            ("b|1|old|h1:mac", false, "a|1|new|ALL;b|1|old|h1:mac", "a"),
        ] {
            let plan = planned(&Request::default(), locked, is_installed, &offer(Some(ORIGIN), None));
            assert_eq!(plan, (entries(after), placed.to_owned()), "{locked}");
        }
    }

    #[test]
    fn the_request_and_the_source_change_the_plan() {
        let plain = Request::default;
        let readonly = Request { is_readonly: true, ..plain() };
        let two = Request { platforms: vec!["mac".into(), "own".into()], ..plain() };
        let (origin, unrecorded) = (offer(Some(ORIGIN), None), offer(None, None));
        let both = Offer { of_platforms: set("h1:mac h1:own"), ..origin.clone() };
        let (mirror, unseen) = (offer(Some("h1:own"), Some("zh:own")), offer(Some("h1:own"), None));
        for (request, offer, locked, after, placed) in [
            (&readonly, &origin, "a|1|old|h1:own", "a|1|old|h1:own", "a"),
            (&readonly, &origin, "a|1|old|zh:mac zh:own", "a|1|old|zh:mac zh:own", ""),
            (&two, &both, "", "a|1|new|h1:mac ALL", "a"),
            (&two, &both, "a|1|old|h1:mac ALL", "a|1|new|h1:mac ALL", "a"),
            (&plain(), &mirror, "", "a|1|new|h1:own", "a"),
            (&plain(), &mirror, "a|1|old|zh:mac zh:own", "a|1|new|ALL", "a"),
            (&plain(), &mirror, "a|1|old|zh:mac zh:other", "a|1|old|zh:mac zh:other", ""),
            (&plain(), &unseen, "a|1|old|zh:mac zh:own", "a|1|old|zh:mac zh:own", ""),
            (&plain(), &unrecorded, "a|1|old|ALL", "a|1|old|ALL", "a"),
            (&plain(), &unrecorded, "", "", ""),
        ] {
            let plan = planned(request, locked, false, offer);
            assert_eq!(plan, (entries(after), placed.to_owned()), "{request:?} {offer:?} {locked}");
        }
    }

    #[test]
    fn a_copy_on_disk_is_taken_only_where_a_download_would_add_nothing() {
        for (hashes, platforms, is_readonly, may_be_signed, expected) in [
            ("ALL", 0, false, true, true),
            ("h1:own", 0, false, true, false),
            ("h1:own", 0, true, true, true),
            ("h1:own", 0, false, false, true),
            ("", 0, false, false, false),
            ("ALL", 2, false, true, false),
            ("ALL h1:mac", 2, false, true, true),
        ] {
            let request = Request { is_readonly, platforms: vec![String::new(); platforms], ..Request::default() };
            let entry = &entries(&format!("a|1||{hashes}"))[&address("a")];
            assert_eq!(vouches(&request, entry, may_be_signed, false), expected, "{hashes} {request:?}");
        }
    }

    #[test]
    fn the_users_cache_stays_in_use_where_hiding_it_gains_nothing() {
        let unlocked = Unserved { may_be_signed: true, is_fully_locked: false, has_other_copy: false };
        let locked = Unserved { is_fully_locked: true, ..unlocked };
        let mirrored = Unserved { may_be_signed: false, ..unlocked };
        let mismatched = Unserved { has_other_copy: true, ..locked };
        for (unserved, may_need_more, takes_any_copy, store_stays_out, expected) in [
            (vec![], false, false, false, false),
            (vec![], false, true, true, true),
            (vec![locked, mirrored], false, true, false, true),
            (vec![locked, unlocked], false, false, false, false),
            (vec![locked], true, false, false, true),
            (vec![locked], true, true, false, false),
            (vec![mismatched], false, false, false, true),
            (vec![mismatched], false, true, false, false),
        ] {
            let facts = CacheUse { unserved, may_need_more, takes_any_copy, store_stays_out };
            assert_eq!(keeps_cache(&Request::default(), &facts), expected, "{facts:?}");
        }
    }
}
