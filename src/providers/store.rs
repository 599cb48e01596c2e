//! What Terraform has verified against registries and mirrors.
//!
//! ```text
//! slots/FLAVOR/ORIGIN/NAMESPACE/NAME/VERSION/PLATFORM/record.json   the hashes that locking it yields
//!                                                     package/      the files, for this machine's platform
//!                                                     signer.json   who signed it, unless HashiCorp did
//!                                                     zip.json      the `zh` of the file that a mirror served
//! locks/DIGEST                                                      held while a slot is changed
//! ```
//!
//! ORIGIN is the host, with a digest of whatever else bears on the answer: mirrors, a `host` block, or
//! other rules of verification. So one source's word never counts as another's. FLAVOR is there because
//! OpenTofu accepts unsigned packages that Terraform refuses. Readers take no lock: records and
//! packages appear and go by rename. Nothing is synced: what a power cut damages is noticed, and fetched again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::package::Package;
use crate::context::Context;
use crate::env::Env;
use crate::fs::{self, Lock};
use crate::process::check_interrupt;
use crate::terraform::Flavor;
use crate::terraform::cli_config::{CliConfig, Route, Source};
use crate::terraform::lockfile::{self, Address};
use crate::ui;

const RECORD: &str = "record.json";
const SIGNER: &str = "signer.json";
const ZIP_HASH: &str = "zip.json";

/// When this process first opened a store.
static STARTED: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);

pub struct Store {
    root: PathBuf,
}

/// The settings, besides the route, that bear on what a fetch yields.
#[derive(Clone, Copy)]
pub struct FetchSettings<'a> {
    pub env: &'a Env,
    pub flavor: Flavor,
    pub cli: Option<&'a CliConfig>,
    /// From 1.12 OpenTofu takes the `h1` of every platform from the registry, so its records hold more.
    pub locks_all_platforms: bool,
}

/// One version of one provider, for one platform, by one route.
pub struct Slot {
    pub address: Address,
    pub version: String,
    pub platform: String,
    /// Empty in a listing of the store, which keeps only its digest.
    pub route: Route,
    flavor: String,
    dir: PathBuf,
    lock_file: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Published {
    Hashes(BTreeSet<String>),
    /// The provider has no package for the platform.
    Unsupported,
}

/// A record with its digest. Without that, damage that leaves valid JSON would spread into lock files.
#[derive(Serialize, Deserialize)]
struct Sealed {
    record: Published,
    digest: String,
}

/// A stored package, as `tfshim providers list` and `prune` report it.
#[derive(Debug, Serialize)]
pub struct Listing {
    pub provider: String,
    pub version: String,
    pub platform: String,
    /// `terraform` or `tofu`.
    pub product: String,
    pub size: u64,
    pub last_used: Option<Timestamp>,
    /// A project or a plugin cache shares its files.
    pub in_use: bool,
    pub damaged: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Prune {
    pub unused_for: Duration,
    /// Also packages in use, and all records.
    pub all: bool,
    pub dry_run: bool,
}

impl Store {
    pub fn open(ctx: &Context) -> Self {
        Self::at(ctx.paths.store("providers"))
    }

    pub(super) fn at(root: PathBuf) -> Self {
        LazyLock::force(&STARTED);
        Self { root }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn slot(
        &self,
        settings: FetchSettings,
        route: Route,
        address: &Address,
        version: &str,
        platform: &str,
    ) -> Slot {
        let FetchSettings { env, flavor, cli, locks_all_platforms } = settings;
        // What OpenTofu verified under laxer rules is not served to a run that asks for stricter ones.
        let rules = ["OPENTOFU_ENFORCE_GPG_VALIDATION", "OPENTOFU_ENFORCE_GPG_EXPIRATION"];
        let rules = rules.into_iter().filter(|name| flavor == Flavor::Tofu && env.is_on(name));
        let registry = cli.and_then(|cli| cli.registry_override(&address.host));
        let mut details: Vec<String> = registry.into_iter().chain(rules).map(str::to_owned).collect();
        if locks_all_platforms {
            details.push("all-platforms".to_owned());
        }
        if !route.is_origin() {
            details.extend(route.0.iter().map(spelled));
        }
        let origin = match details.join(" ").as_str() {
            "" => address.host.clone(),
            details => format!("{}+{}", address.host, &fs::sha256_hex(details.as_bytes())[..16]),
        };
        let parts = [flavor.command(), &origin, &address.namespace, &address.name, version, platform];
        Slot { route, ..self.slot_at(parts) }
    }

    fn slot_at(&self, parts: [&str; 6]) -> Slot {
        let [flavor, origin, namespace, name, version, platform] = parts.map(str::to_owned);
        let host = origin.split('+').next().unwrap_or_default().to_owned();
        let key = parts.join("/");
        Slot {
            address: Address { host, namespace, name },
            version,
            platform,
            route: Route::default(),
            flavor,
            dir: self.root.join("slots").join(&key),
            lock_file: self.root.join("locks").join(fs::sha256_hex(key.as_bytes())),
        }
    }

    pub fn slots(&self) -> Vec<Slot> {
        let base = self.root.join("slots");
        let dirs = (0..6).fold(vec![base.clone()], |dirs, _| dirs.iter().flat_map(|dir| fs::list(dir)).collect());
        let slot = |dir: &PathBuf| {
            let parts: Vec<&str> = dir.strip_prefix(&base).ok()?.to_str()?.split('/').collect();
            Some(self.slot_at(parts.try_into().ok()?))
        };
        dirs.iter().filter(|dir| dir.is_dir()).filter_map(slot).collect()
    }

    pub fn list(&self) -> Vec<Listing> {
        self.slots().iter().filter_map(Slot::listing).collect()
    }

    /// Returns the packages removed. Projects keep theirs, which are clones, hard links or copies.
    pub fn prune(&self, prune: Prune) -> Result<Vec<Listing>> {
        let mut removed = Vec::new();
        for slot in self.slots() {
            let is_due = |listing: &Listing| {
                let idle = listing.last_used.map_or(i64::MAX, |time| Timestamp::now().as_second() - time.as_second());
                prune.all || listing.damaged || (!listing.in_use && idle.max(0) as u64 >= prune.unused_for.as_secs())
            };
            if prune.dry_run {
                removed.extend(slot.listing().filter(is_due));
                continue;
            }
            // A slot that is being filled is about to be used.
            let Some(_lock) = Lock::try_exclusive(&slot.lock_file)? else { continue };
            if let Some(listing) = slot.listing().filter(is_due) {
                slot.evict()?;
                removed.push(listing);
            }
            fs::sweep_staged(&slot.dir, Duration::ZERO);
            if prune.all || slot.has_damaged_record() {
                fs::remove(&slot.record_path())?;
                fs::remove(&slot.dir.join(SIGNER))?;
                fs::remove(&slot.dir.join(ZIP_HASH))?;
            }
            let _ = std::fs::remove_dir(&slot.dir);
        }
        Ok(removed)
    }
}

fn is_fresh(record: &Path) -> bool {
    record.metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= *STARTED)
}

/// Part of a slot's name on disk, so it must never change.
fn spelled(source: &Source) -> String {
    match source {
        Source::Origin => "direct".to_owned(),
        Source::NetworkMirror { url, trusts_all_hashes: false } => format!("network_mirror={url}"),
        Source::NetworkMirror { url, trusts_all_hashes: true } => format!("trusted_network_mirror={url}"),
        Source::Directory(dir) => format!("filesystem_mirror={}", dir.display()),
        Source::Other => "other".to_owned(),
    }
}

impl Slot {
    /// Such as `hashicorp/null 3.2.4`.
    pub fn label(&self) -> String {
        ui::inline(&format!("{} {}", self.address.short(), self.version)).into_owned()
    }

    /// A damaged one counts as absent, and so is replaced.
    pub fn record(&self) -> Option<Published> {
        let sealed: Sealed = fs::read_json(&self.record_path()).ok()??;
        (sealed.digest == sealed.record.digest()).then_some(sealed.record).filter(Published::is_writable)
    }

    /// Whether the record was fetched during this run, by any process.
    pub fn is_fresh(&self) -> bool {
        is_fresh(&self.record_path())
    }

    /// As Terraform described it. One signature covers every platform of a version.
    pub fn signer(&self) -> Option<String> {
        fs::list(self.dir.parent()?).iter().find_map(|dir| fs::read_json(&dir.join(SIGNER)).ok()?)
    }

    /// The `zh` of the zip file that a mirror served, if it was seen. It is compared, and never locked.
    pub fn zip_hash(&self) -> Option<String> {
        fs::read_json(&self.dir.join(ZIP_HASH)).ok()?
    }

    pub fn has_damaged_record(&self) -> bool {
        self.record_path().exists() && self.record().is_none()
    }

    pub fn hashes(&self) -> Option<BTreeSet<String>> {
        match self.record()? {
            Published::Hashes(hashes) => Some(hashes),
            Published::Unsupported => None,
        }
    }

    /// The package, if its files look as they did when it was stored.
    pub(super) fn package(&self) -> Option<Package> {
        Package::open(&self.package_path()).filter(Package::is_unchanged)
    }

    /// `None` if another process is still filling this slot after `patience`.
    pub(super) fn lock(&self, patience: Duration) -> Result<Option<LockedSlot<'_>>> {
        let Some(lock) = Lock::within(&self.lock_file, patience, check_interrupt)? else { return Ok(None) };
        fs::create_private_dir(&self.dir)?;
        fs::sweep_staged(&self.dir, Duration::ZERO);
        Ok(Some(LockedSlot { slot: self, _lock: lock }))
    }

    fn listing(&self) -> Option<Listing> {
        let path = self.package_path();
        let package = Package::open(&path);
        path.exists().then(|| Listing {
            provider: self.address.to_string(),
            version: self.version.clone(),
            platform: self.platform.clone(),
            product: self.flavor.clone(),
            size: package.as_ref().map_or_else(|| fs::disk_use(&path), Package::size),
            last_used: package.as_ref().and_then(Package::last_used).and_then(|time| time.try_into().ok()),
            in_use: package.as_ref().is_some_and(Package::is_shared),
            damaged: !package.as_ref().is_some_and(Package::is_plausible),
        })
    }

    fn evict(&self) -> Result<()> {
        if self.package_path().symlink_metadata().is_ok() {
            let bin = fs::stage_dir(&self.dir)?;
            fs_err::rename(self.package_path(), bin.path().join("package"))?;
        }
        Ok(())
    }

    fn record_path(&self) -> PathBuf {
        self.dir.join(RECORD)
    }

    fn package_path(&self) -> PathBuf {
        self.dir.join("package")
    }
}

/// The right to change a slot.
pub(super) struct LockedSlot<'a> {
    slot: &'a Slot,
    _lock: Lock,
}

impl LockedSlot<'_> {
    pub fn set_record(&self, record: &Published) -> Result<()> {
        fs::write_json_unsynced(&self.slot.record_path(), &Sealed { record: record.clone(), digest: record.digest() })
    }

    /// For a version that has been published again. Removing a record needs no lock.
    pub fn forget_other_platforms(&self) -> Result<()> {
        let records = self.slot.dir.parent().into_iter().flat_map(fs::list).map(|dir| dir.join(RECORD));
        records.filter(|record| !is_fresh(record)).try_for_each(|record| fs::remove(&record))
    }

    pub fn set_signer(&self, signer: Option<&str>) -> Result<()> {
        self.set(SIGNER, signer)
    }

    pub fn set_zip_hash(&self, hash: Option<&str>) -> Result<()> {
        self.set(ZIP_HASH, hash)
    }

    fn set(&self, name: &str, text: Option<&str>) -> Result<()> {
        let path = self.slot.dir.join(name);
        text.map_or_else(|| fs::remove(&path), |text| fs::write_json_unsynced(&path, &text))
    }

    /// Stores the files in `source` if their hash is `wanted`. They are hashed unless `h1` is known.
    pub fn take(&self, source: &Path, h1: Option<&str>, wanted: impl Fn(&str) -> bool) -> Result<bool> {
        let staged = fs::stage_dir(&self.slot.dir)?;
        let package = Package::create(staged.path(), source, h1)?;
        if !wanted(package.h1()) || !package.can_run() {
            return Ok(false);
        }
        self.slot.evict()?;
        fs_err::rename(staged.path(), self.slot.package_path())?;
        Ok(true)
    }

    /// Hashes the stored package, if there is one. Returns whether it was damaged, and so is gone.
    pub fn evict_if_damaged(&self) -> Result<bool> {
        let path = self.slot.package_path();
        let is_damaged = path.exists() && !Package::open(&path).is_some_and(|mut package| package.verify());
        if is_damaged {
            self.slot.evict()?;
        }
        Ok(is_damaged)
    }
}

impl Published {
    fn digest(&self) -> String {
        fs::sha256_hex(&serde_json::to_vec(self).unwrap_or_default())
    }

    fn is_writable(&self) -> bool {
        match self {
            Self::Hashes(hashes) => hashes.iter().all(|hash| lockfile::is_plain(hash)),
            Self::Unsupported => true,
        }
    }
}
