//! `init`: readies the lock file and the packages, runs Terraform once, and checks what it did.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::origin::{self, Refused, Spinner};
use super::package::Package;
use super::project::Project;
use super::store::{Record, Slot};
use super::{Launch, check, hide, installed, lock, selection};
use crate::config::CacheMode;
use crate::process::Outcome;
use crate::project::modules;
use crate::terraform::cli_config::CliConfig;
use crate::terraform::lockfile::{self, Address, Entries, Entry, LockFile};
use crate::terraform::{Call, Flavor, module};
use crate::{fs, ui};

const STORE_FAILED: &str = "cannot use the provider store";

pub fn run(project: &Project, call: &Call, launch: Launch) -> Result<Outcome> {
    ui::tolerate("cannot repair the installed providers", installed::remove_dangling_links(&project.data_dir));
    let mut init = Init::start(project, call);
    if let Some(init) = &mut init {
        ui::tolerate(STORE_FAILED, init.before());
    }
    let has_placed = init.as_ref().is_some_and(|init| !init.placed.is_empty());
    let outcome = hide::launch(project, project.binary.command(&call.args), has_placed, launch);
    if let Some(init) = &mut init {
        match &outcome {
            Ok(outcome) if outcome.status.success() => drop(ui::tolerate(STORE_FAILED, init.after_success())),
            _ => drop(ui::tolerate("cannot put the lock file back", init.restore())),
        }
    }
    if outcome.as_ref().is_ok_and(|outcome| outcome.status.code() == Some(1) && outcome.interrupts == 0) {
        check::explain_failure(project);
    }
    outcome
}

struct Init<'a> {
    project: &'a Project<'a>,
    uses_store: bool,
    is_upgrade: bool,
    is_readonly: bool,
    /// `providers lock`, which is asked beforehand, selects what `init` will.
    is_predictable: bool,
    /// The configured platforms and this machine's, or none if none is configured.
    platforms: Vec<String>,
    original: LockFile,
    original_bytes: Option<Vec<u8>>,
    /// Where the lock file pointed, if it was a link.
    original_link: Option<PathBuf>,
    /// Locked, and in place when we started: Terraform would leave their entries alone.
    already_installed: BTreeSet<Address>,
    /// What we left in the lock file for Terraform, if we changed it.
    written: Option<LockFile>,
    placed: Vec<(Slot, PathBuf)>,
    /// Warnings about missing platforms that have been given.
    warned: BTreeSet<String>,
}

impl<'a> Init<'a> {
    /// `None` where the lock file is Terraform's business alone.
    fn start(project: &'a Project, call: &Call) -> Option<Self> {
        let (ctx, dir) = (project.ctx, &project.ctx.dir);
        let is_readonly = call.value("lockfile").is_some();
        let is_upgrade = call.is_on("upgrade");
        let reaches_origins = project.cli.as_ref().is_some_and(CliConfig::reaches_origins);
        if !reaches_origins || call.value("plugin-dir").is_some() || !call.positionals.is_empty() {
            ui::debug(|| "providers do not come from their registries; the store stays out".to_owned());
            return None;
        }
        // Terraform reports a broken lock file itself.
        let original_bytes = fs::read(&LockFile::path(dir), lockfile::SIZE_LIMIT).ok()?;
        let original = LockFile::read(dir).ok()?.unwrap_or_default();
        let is_installed =
            |(address, entry): &(&Address, &Entry)| project.installed_path(address, &entry.version).is_dir();
        // Before 1.14, and in OpenTofu, only `init` reads the modules that tests call.
        let locks_tests = project.binary.flavor == Flavor::Terraform && !project.binary.predates(project.ctx, 1, 14);
        let test_dir = call.value("test-directory").unwrap_or("tests".as_ref());
        Some(Self {
            project,
            is_predictable: locks_tests || !module::has_test_modules(dir, test_dir.as_ref()),
            uses_store: ctx.config.providers.cache == CacheMode::Store,
            is_upgrade,
            is_readonly,
            platforms: if is_readonly { Vec::new() } else { check::init_platforms(ctx, &project.platform) },
            already_installed: original
                .providers
                .iter()
                .filter(is_installed)
                .map(|(address, _)| address.clone())
                .collect(),
            original,
            original_bytes,
            original_link: LockFile::path(dir).read_link().ok(),
            written: None,
            placed: Vec::new(),
            warned: BTreeSet::new(),
        })
    }

    fn before(&mut self) -> Result<()> {
        let project = self.project;
        if !self.uses_store || module::config_files(&project.ctx.dir, project.binary.flavor).is_empty() {
            return Ok(());
        }
        let locked = self.original.providers.clone();
        let from_origin = |address: &Address| project.comes_from_origin(address);
        let selected = match (self.is_readonly, self.is_upgrade) {
            (_, true) if !self.is_predictable => return Ok(()),
            _ if !self.is_predictable => locked.clone(),
            (true, _) => locked.clone(),
            (_, true) => selection::select(project, &Entries::new(), from_origin)?.providers,
            (_, false) => selection::select(project, &locked, from_origin)?.providers,
        };
        let mut file = self.original.clone();
        self.supply(&mut file, &selected);
        let is_changing = file != self.original;
        // What only the state still needs is served too, but nothing is fetched on a guess.
        for (address, entry) in locked.iter().filter(|(address, _)| !selected.contains_key(address)) {
            let slot = project.slot(address, &entry.version, &project.platform);
            let is_stale = !project.installed_path(address, &entry.version).exists() && !self.is_upgrade;
            let package = slot.package().filter(|package| is_stale && entry.hashes.contains(package.h1()));
            if let Some(package) = package.filter(|_| project.comes_from_origin(address)) {
                self.place(slot, &package);
                // The configuration no longer constrains it, which Terraform notes only as it installs.
                if let Some(entry) = file.providers.get_mut(address).filter(|_| is_changing) {
                    entry.constraints = None;
                }
            }
        }
        if file != self.original && !self.is_readonly {
            file.write(&project.ctx.dir, project.binary.flavor)?;
            self.written = LockFile::read(&project.ctx.dir)?;
        }
        Ok(())
    }

    /// Installs the selected providers from the store, and gives `file` their hashes.
    fn supply(&mut self, file: &mut LockFile, selected: &Entries) {
        let project = self.project;
        let jobs: Vec<(Slot, Entry)> = (selected.iter().filter(|(address, _)| project.comes_from_origin(address)))
            .map(|(address, chosen)| {
                let prior = file.entry(address, &chosen.version);
                (project.slot(address, &chosen.version, &project.platform), prior.unwrap_or(chosen).clone())
            })
            .collect();
        let packages = {
            let missing = jobs.iter().map(|(slot, _)| slot).filter(|slot| slot.package().is_none());
            let _spinner = Spinner::start(&missing.collect::<Vec<_>>());
            origin::in_parallel(&jobs, |(slot, entry)| self.obtain(slot, entry))
        };
        let (mut served, mut verified) = (Entries::new(), Entries::new());
        for ((slot, mut entry), package) in jobs.into_iter().zip(packages) {
            let package = match package {
                // Terraform is about to meet the same refusal, and explains it better.
                Err(error) if error.is::<Refused>() => {
                    ui::debug(|| format!("{error:#}"));
                    continue;
                }
                package => ui::tolerate(STORE_FAILED, package).flatten(),
            };
            let hashes = slot.hashes();
            let Some(package) = package.filter(|package| self.accepts(&entry, package, hashes.as_ref())) else {
                continue;
            };
            let is_settled = self.already_installed.contains(&slot.address) && entry.hashes.contains(package.h1());
            if let Some(hashes) = hashes {
                entry.hashes.extend(hashes.into_iter().filter(|_| !is_settled));
                verified.insert(slot.address.clone(), entry);
            } else {
                served.insert(slot.address.clone(), entry);
            }
            self.place(slot, &package);
        }
        self.add_platforms(&mut verified);
        served.append(&mut verified);

        // `init` rewrites constraints only along with some other change; `providers lock` always does.
        let is_changing = served.iter().any(|(address, entry)| self.original.providers.get(address) != Some(entry))
            || !selected.keys().eq(self.original.providers.keys());
        for (address, mut entry) in served {
            let is_reinstalled = !self.already_installed.contains(&address)
                || self.original.providers.get(&address) != Some(&entry)
                || project.binary.flavor == Flavor::Tofu;
            if !self.platforms.is_empty() || (is_changing && is_reinstalled) {
                entry.constraints = selected.get(&address).and_then(|chosen| chosen.constraints.clone());
            }
            file.providers.insert(address, entry);
        }
    }

    /// The package for this machine: from the store, else from a copy on disk, else from its origin.
    fn obtain(&self, slot: &Slot, entry: &Entry) -> Result<Option<Package>> {
        let project = self.project;
        let vouches = self.vouches(slot, entry);
        let is_wanted =
            |h1: &str| slot.hashes().map_or(vouches && entry.hashes.contains(h1), |known| known.contains(h1));
        let stored = || slot.package().filter(|package| is_wanted(package.h1()));
        if let Some(package) = stored() {
            return Ok(Some(package));
        }
        let held = slot.lock()?;
        if slot.package().is_none() {
            held.verify()?;
        }
        if let Some(package) = stored() {
            return Ok(Some(package));
        }
        let is_known = slot.hashes().is_some();
        let in_project = project.installed_path(&slot.address, &slot.version);
        let in_old_cache = (project.cli.iter().flat_map(|cli| &cli.cache))
            .map(|cache| installed::package_path(&cache.dir, &slot.address, &slot.version, &slot.platform));
        for copy in in_old_cache.filter(|_| is_known || vouches).chain(is_known.then(|| in_project.clone())) {
            if copy.is_dir() && held.take(&copy, None, is_wanted).unwrap_or(false) {
                return Ok(stored());
            }
        }
        // Terraform would download nothing here, so neither do we.
        if !is_known && self.platforms.is_empty() && in_project.is_dir() && !entry.hashes.is_empty() {
            return Ok(None);
        }
        origin::fetch(project, slot, &held)?;
        Ok(stored())
    }

    /// Whether the entry looks complete enough to take a package on its word, with no download to
    /// compare it with. Such a package is only ever served to a lock file that names its hash.
    fn vouches(&self, slot: &Slot, entry: &Entry) -> bool {
        let is_unknown =
            |platform: &String| self.project.slot(&slot.address, &slot.version, platform).record().is_none();
        let covers =
            || !self.is_upgrade && entry.h1_count() >= self.platforms.len() && self.platforms.iter().all(is_unknown);
        entry.has_zh() && (self.platforms.is_empty() || covers())
    }

    /// Whether Terraform would accept the origin's zip file for this entry. The record does not say
    /// which `zh` is this platform's, so all must be there. In doubt, Terraform downloads and judges.
    fn accepts(&self, entry: &Entry, package: &Package, origin: Option<&BTreeSet<String>>) -> bool {
        let mut signed = origin.into_iter().flatten().filter(|hash| lockfile::is_zh(hash)).peekable();
        let lists_zip = signed.peek().is_some() && signed.all(|hash| entry.hashes.contains(hash));
        entry.hashes.contains(package.h1()) || (!self.is_readonly && (lists_zip || entry.hashes.is_empty()))
    }

    fn add_platforms(&mut self, entries: &mut Entries) {
        for (slot, record) in lock::add_hashes(self.project, entries, &self.platforms, self.is_upgrade) {
            let warning = match record {
                Ok(Record::Hashes(_)) => continue,
                Ok(Record::Unsupported) => match lock::lacks_platform(self.project.ctx, &slot) {
                    Some(warning) => warning,
                    None => continue,
                },
                Err(error) if error.is::<Refused>() => {
                    format!("{error}; complete the lock file later with: tfshim providers fix")
                }
                Err(error) => {
                    ui::tolerate::<()>(STORE_FAILED, Err(error));
                    continue;
                }
            };
            if self.warned.insert(warning.clone()) {
                ui::note(format_args!("warning: {warning}"));
            }
        }
    }

    fn place(&mut self, slot: Slot, package: &Package) {
        let target = self.project.installed_path(&slot.address, &slot.version);
        if ui::tolerate(STORE_FAILED, package.place(&target)).is_some() {
            ui::debug(|| format!("{} comes from the store", slot.label()));
            self.placed.push((slot, target));
        }
    }

    /// A failed `init` must not pin what it was given.
    fn restore(&self) -> Result<()> {
        let dir = &self.project.ctx.dir;
        if self.written.is_none() || LockFile::read(dir)? != self.written {
            return Ok(());
        }
        let path = LockFile::path(dir);
        match (&self.original_link, &self.original_bytes) {
            (Some(target), _) => fs::link(target, &path),
            (None, Some(bytes)) => fs::replace_user_file(&path, bytes),
            (None, None) => fs::remove(&path),
        }
    }

    fn after_success(&mut self) -> Result<()> {
        let project = self.project;
        let (dir, flavor) = (&project.ctx.dir, project.binary.flavor);
        let Some(left) = LockFile::read(dir)? else {
            return Ok(());
        };
        for (slot, target) in std::mem::take(&mut self.placed) {
            if left.entry(&slot.address, &slot.version).is_none() {
                fs::remove(&target)?;
            } else if target.is_symlink() {
                replace_rejected(&slot, &target)?;
            }
        }
        if self.is_readonly {
            return Ok(());
        }
        installed::take_from(&project.data_dir, project.scratch.path())?;
        let terraform_wrote = left != *self.written.as_ref().unwrap_or(&self.original);
        let mut file = left.clone();
        self.revise(&mut file, terraform_wrote)?;
        if file != left {
            file.write(dir, flavor)?;
        }
        // Terraform announces only the changes that it made itself.
        if !terraform_wrote && file != self.original {
            lock::announce(project, &self.original, &file);
        } else if self.uses_store {
            lock::signers(project, &self.original, &file).iter().for_each(ui::note);
        }
        Ok(())
    }

    /// Covers what could not be known beforehand, such as providers that upgraded modules brought.
    fn revise(&mut self, file: &mut LockFile, terraform_wrote: bool) -> Result<()> {
        let project = self.project;
        if self.written.is_some() {
            lock::keep_hashes(&mut file.providers, &self.original);
        }
        if !self.uses_store {
            let mut short = file.providers.clone();
            short.retain(|address, entry| {
                let is_new = self.original.entry(address, &entry.version).is_none();
                project.comes_from_origin(address) && (is_new || entry.h1_count() < self.platforms.len())
            });
            // Terraform has just locked this machine's package.
            self.platforms.retain(|platform| *platform != project.platform);
            self.add_platforms(&mut short);
            file.providers.append(&mut short);
            return Ok(());
        }
        let modules_moved = self.is_upgrade && modules::tree(project.ctx, project.binary.flavor).len() > 1;
        let is_ours = self.written.is_some() || !self.platforms.is_empty();
        if is_ours && (terraform_wrote || modules_moved) {
            let asked =
                self.is_predictable.then(|| selection::select(project, &file.providers, |_| false)).transpose()?;
            let selected = asked.map(|asked| asked.providers).filter(|providers| !providers.is_empty());
            let selected = selected.unwrap_or_else(|| file.providers.clone());
            self.supply(file, &selected);
        }
        Ok(())
    }
}

/// Terraform found a stored package not to match its hash, and downloaded the real one to `fresh`.
fn replace_rejected(slot: &Slot, fresh: &std::path::Path) -> Result<()> {
    let held = slot.lock()?;
    held.verify()?;
    if let (None, Some(hashes)) = (slot.package(), slot.hashes()) {
        held.take(fresh, None, |h1| hashes.contains(h1))?;
    }
    Ok(())
}
