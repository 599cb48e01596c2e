//! The facts that `decide` works from. This fills the store and installs modules, but changes neither
//! the lock file nor the project's packages.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;

use super::decide::{self, CacheUse, Offer, Request, Start, Unserved};
use crate::driver::Capability;
use crate::project::datadir;
use crate::providers::fetch::{self, Refused};
use crate::providers::needs::{Needs, needs};
use crate::providers::package::{self, Package};
use crate::providers::project::Project;
use crate::providers::selection::{self, Selection};
use crate::providers::store::{LockedSlot, Slot};
use crate::providers::{STORE_FAILED, installed, platforms, progress, republished};
use crate::run::Notice;
use crate::terraform::lockfile::{Address, Constraints, Entries, Entry};
use crate::terraform::{Call, Flavor, module};
use crate::ui;

/// Looks at the project on behalf of one `init`.
pub struct Gatherer<'a> {
    pub project: Project<'a>,
    pub request: Request,
    pub start: Start,
    has_test_modules: bool,
}

impl<'a> Gatherer<'a> {
    pub fn new(project: Project<'a>, call: &Call, locked: Entries) -> Self {
        let is_readonly = call.value("lockfile").is_some();
        let request = Request {
            is_upgrade: call.is_on("upgrade"),
            is_readonly,
            platforms: if is_readonly { Vec::new() } else { platforms::for_init(project.ctx, &project.platform) },
            refreshes_all_constraints: project.binary.flavor == Flavor::Tofu,
        };
        let installed =
            locked.iter().filter(|(address, entry)| project.installed_path(address, &entry.version).is_dir());
        let start = Start { installed: installed.map(|(address, _)| address.clone()).collect(), locked };
        let test_dir = call.value("test-directory").unwrap_or("tests".as_ref());
        let has_test_modules = module::has_test_modules(&project.ctx.dir, test_dir.as_ref());
        Self { project, request, start, has_test_modules }
    }

    /// What `init` is going to select. Where that cannot be known, or is not worth the asking, it is
    /// what the lock file pins, and not complete.
    pub fn selection(&self) -> Result<Selection> {
        let (project, no_pins) = (&self.project, Entries::new());
        let pins = if self.request.is_upgrade { &no_pins } else { &self.start.locked };
        let as_pinned = || Ok(Selection { providers: pins.clone(), ..Selection::default() });
        if self.request.is_readonly {
            return Ok(Selection { providers: self.start.locked.clone(), left_out: Vec::new(), is_complete: true });
        }
        let routes = |address: &Address| project.served_route(address);
        match self.needs() {
            Some(needs) if !needs.has_remote_modules => selection::from_files(project, needs, pins, &routes, false),
            Some(needs) if needs.has_modules_behind_backend || self.is_covered(&needs, pins) => as_pinned(),
            _ if project.module_flags.is_none() => as_pinned(),
            Some(needs) => selection::from_files(project, needs, pins, &routes, project.may_get_modules),
            None if self.can_ask_terraform() => selection::from_terraform(project, pins, &routes),
            None => as_pinned(),
        }
    }

    /// What `init` has selected, with the constraints that it has not written for installed providers.
    pub fn selection_after(&self, locked: &Entries) -> Result<Entries> {
        let selection = match self.needs() {
            Some(needs) => selection::from_files(&self.project, needs, locked, &|_| None, false)?,
            None if self.can_ask_terraform() => selection::from_terraform(&self.project, locked, &|_| None)?,
            None => Selection::default(),
        };
        Ok(if selection.providers.is_empty() { locked.clone() } else { selection.providers })
    }

    fn needs(&self) -> Option<Needs> {
        if self.has_test_modules { None } else { needs(self.project.ctx, self.project.binary.flavor) }
    }

    fn can_ask_terraform(&self) -> bool {
        !self.has_test_modules || self.project.binary.can(self.project.ctx, Capability::TestModulesOutsideInit)
    }

    /// Whether the lock file can be taken to name all that the modules need, and nothing has to be
    /// fetched for it. Then the modules are left to `init`.
    fn is_covered(&self, needs: &Needs, pins: &Entries) -> bool {
        let project = &self.project;
        let has_new_module = needs.lacks_modules && project.data_dir.join(datadir::MODULES).exists();
        let is_at_hand = |(address, entry): (&Address, &Entry)| {
            project.served_route(address).is_none()
                || self.start.installed.contains(address)
                || project.own_slot(address, &entry.version).package().is_some()
        };
        let is_allowed = |(address, constraints): (&Address, &Constraints)| {
            pins.get(address).is_some_and(|entry| constraints.allows(&entry.version) != Some(false))
        };
        !pins.is_empty() && !has_new_module && needs.providers.iter().all(is_allowed) && pins.iter().all(is_at_hand)
    }

    /// The store's packages for the selected providers, fetched if need be.
    pub fn offers(&self, current: &Entries, selected: &Entries) -> BTreeMap<Address, Offer> {
        let project = &self.project;
        let jobs: Vec<(Slot, &Entry)> =
            (selected.iter().filter(|(address, _)| project.served_route(address).is_some()))
                .map(|(address, chosen)| {
                    (project.own_slot(address, &chosen.version), decide::entry_for(current, address, chosen))
                })
                .collect();
        let is_missing = |slot: &&Slot| slot.package().is_none() && !self.in_project(slot).is_dir();
        let missing = jobs.iter().map(|(slot, _)| slot).filter(is_missing);
        let obtain_all = || fetch::in_parallel(&jobs, |(slot, entry)| self.obtain(slot, entry));
        let packages = progress::showing(project, missing, obtain_all);

        let (mut offers, mut recorded) = (BTreeMap::new(), Entries::new());
        for ((slot, entry), package) in jobs.into_iter().zip(packages) {
            let package = match package {
                // Terraform is about to meet the same refusal, and explains it better.
                Err(error) if error.is::<Refused>() => {
                    ui::debug(|| format!("{error:#}"));
                    continue;
                }
                package => project.tolerate(STORE_FAILED, package).flatten(),
            };
            let Some(offer) = package.map(|package| offer(&slot, &package)) else { continue };
            // A record that has the `h1` of every platform needs no others.
            let lacks_platforms = offer.recorded.as_ref().is_some_and(|hashes| platforms::h1s(hashes).count() == 1);
            if lacks_platforms && decide::accepts(&self.request, entry, &offer) {
                recorded.insert(slot.address.clone(), entry.clone());
            }
            offers.insert(slot.address, offer);
        }
        platforms::add_or_warn(project, &mut recorded, &self.request.platforms, self.request.is_upgrade);
        for (address, offer) in &mut offers {
            offer.of_platforms = recorded.remove(address).map(|entry| entry.hashes).unwrap_or_default();
        }
        offers
    }

    /// A provider that is locked but not selected may still be needed by the state. It is offered only if the
    /// store has it already.
    pub fn offers_for_state(&self, selected: &Entries) -> BTreeMap<Address, Offer> {
        let mut offers = BTreeMap::new();
        for (address, entry) in self.start.locked.iter().filter(|(address, _)| !selected.contains_key(address)) {
            let slot = self.project.own_slot(address, &entry.version);
            if slot.route.is_download() && !self.request.is_upgrade && !self.in_project(&slot).exists() {
                offers.extend(slot.package().map(|package| (address.clone(), offer(&slot, &package))));
            }
        }
        offers
    }

    /// The package for this machine: from the store, else from a copy on disk, else by download.
    fn obtain(&self, slot: &Slot, entry: &Entry) -> Result<Option<Package>> {
        let project = &self.project;
        // For an installed package Terraform would not ask the source either.
        if !self.start.installed.contains(&slot.address) {
            let starts_afresh = self.request.is_upgrade && !self.start.locked.contains_key(&slot.address);
            republished::refresh(project, (&slot.address, entry), &slot.route, &self.request.platforms, starts_afresh)?;
        }
        let is_recorded = |platform: &String| {
            project.slot(slot.route.clone(), &slot.address, &slot.version, platform).record().is_some()
        };
        let knows_a_platform = self.request.platforms.iter().any(is_recorded);
        let vouches = decide::vouches(&self.request, entry, slot.route.starts_at_origin(), knows_a_platform);
        let is_wanted =
            |h1: &str| slot.hashes().map_or(vouches && entry.hashes.contains(h1), |known| known.contains(h1));
        let stored = || slot.package().filter(|package| is_wanted(package.h1()));
        if let Some(package) = stored() {
            return Ok(Some(package));
        }
        let locked = fetch::lock(project, slot)?;
        if slot.package().is_none() {
            evict_if_damaged(project, slot, &locked)?;
        }
        if let Some(package) = stored() {
            return Ok(Some(package));
        }
        let (is_known, in_project) = (slot.hashes().is_some(), self.in_project(slot));
        let in_old_cache = if is_known || vouches { self.in_old_cache(&slot.address, &slot.version) } else { None };
        for copy in in_old_cache.into_iter().chain(is_known.then(|| in_project.clone())) {
            if copy.is_dir() && locked.take(&copy, None, is_wanted).unwrap_or(false) {
                return Ok(stored());
            }
        }
        // Terraform would download nothing here, so neither do we.
        let adds_no_platform = self.request.platforms.is_empty() || vouches;
        if !is_known && adds_no_platform && in_project.is_dir() && !entry.hashes.is_empty() {
            return Ok(None);
        }
        // Only a zip file can be checked against `zh` hashes, so Terraform would download this again.
        if self.request.is_readonly && entry.h1_count() == 0 && entry.has_zh() {
            return Ok(None);
        }
        fetch::fetch(project, slot, &locked)?;
        Ok(stored())
    }

    /// What the user's plugin cache would be asked for, once the `placed` providers are served.
    pub fn cache_use(&self, selection: &Selection, placed: &BTreeSet<&Address>, store_stays_out: bool) -> CacheUse {
        let (project, cli) = (&self.project, self.project.cli.as_ref());
        let takes_any_copy = cli.is_none_or(|cli| cli.may_break.is_some())
            || !project.binary.can(project.ctx, Capability::CheckedPluginCache);
        let reaches_origins = cli.is_none_or(|cli| cli.reaches_origins()) && !store_stays_out;
        let needed: BTreeSet<&Address> =
            (selection.providers.keys().chain(&selection.left_out)).chain(self.start.locked.keys()).collect();
        let unserved = needed.difference(placed).map(|address| {
            let pinned = if self.request.is_upgrade { None } else { self.start.locked.get(address) };
            let has_other_copy = |entry: &Entry| {
                let copy = self.in_old_cache(address, &entry.version).filter(|copy| copy.exists());
                copy.is_some_and(|copy| !package::hash(&copy).is_ok_and(|h1| entry.hashes.contains(&h1)))
            };
            Unserved {
                may_be_signed: reaches_origins && cli.is_none_or(|cli| cli.route(address).may_be_signed()),
                is_fully_locked: pinned.is_some_and(Entry::has_zh),
                has_other_copy: takes_any_copy && pinned.is_some_and(has_other_copy),
            }
        });
        let may_need_more = reaches_origins && !selection.is_complete;
        CacheUse { unserved: unserved.collect(), may_need_more, takes_any_copy, store_stays_out }
    }

    fn in_project(&self, slot: &Slot) -> PathBuf {
        self.project.installed_path(&slot.address, &slot.version)
    }

    fn in_old_cache(&self, address: &Address, version: &str) -> Option<PathBuf> {
        let cache = &self.project.cli.as_ref()?.cache.as_ref()?.dir;
        Some(installed::package_path(cache, address, version, &self.project.platform))
    }
}

fn offer(slot: &Slot, package: &Package) -> Offer {
    Offer { h1: package.h1().to_owned(), recorded: slot.hashes(), zip: slot.zip_hash(), of_platforms: BTreeSet::new() }
}

pub fn evict_if_damaged(project: &Project, slot: &Slot, locked: &LockedSlot) -> Result<()> {
    if locked.evict_if_damaged()? {
        project.tell(Notice::note(format!("the stored copy of {} was damaged, and was replaced", slot.label())));
    }
    Ok(())
}
