//! `init`: gathers facts, decides, readies the lock file and the packages, runs Terraform once, and
//! checks what it did.

mod decide;
mod gather;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::Result;

use super::modules::DownloadFailed;
use super::project::Project;
use super::selection::Selection;
use super::store::Slot;
use super::{Launch, STORE_FAILED, cache, explain, fetch, installed, lock, platforms};
use crate::config::CacheMode;
use crate::process::Exit;
use crate::project::modules;
use crate::terraform::lockfile::{self, LockFile};
use crate::terraform::{Call, module};
use crate::{fs, ui};
use decide::Plan;
use gather::Gatherer;

/// From Terraform 1.16. A policy may forbid a download, and the other brings pins of its own.
const FLAGS_THAT_RULE_DOWNLOADS: [&str; 2] = ["policies", "state-provider-lock-file"];

pub fn run(project: &Project, call: &Call, launch: Launch) -> Result<Exit> {
    project.tolerate("cannot repair the installed providers", installed::remove_dangling_links(&project.data_dir));
    let command = project.binary.command(&call.args);
    // A lock file that Terraform will reject is its to report.
    let mut init = match Original::read(&project.ctx.dir) {
        Ok(original) if original.file.faults.is_empty() && call.positionals.is_empty() => {
            Init::new(project, call, original)
        }
        original => {
            let outcome = launch(cache::prepare(project, command, false))?;
            if let Ok(original) = original {
                explain::faults(project, &original.file, outcome.status.success());
            }
            return Ok(outcome);
        }
    };

    let may_go_ahead = FLAGS_THAT_RULE_DOWNLOADS.iter().all(|name| call.value(name).is_none());
    let prepared = if may_go_ahead { init.prepare() } else { Ok(()) };
    // Trying again would take as long, and ask for any password again.
    let failed_download = prepared.as_ref().err().and_then(|error| error.downcast_ref::<DownloadFailed>());
    let owes_json = call.flags.iter().any(|(name, _)| name == "json" || name == "json-into");
    match failed_download {
        Some(failure) if !owes_json => {
            project.tell(failure.notice("error: a module cannot be downloaded, so init stopped:"));
            return Ok(ExitStatus::from_raw(1 << 8).into());
        }
        Some(_) => {}
        None => drop(project.tolerate(STORE_FAILED, prepared)),
    }

    let outcome = launch(cache::prepare(project, command, init.keeps_cache()));
    if outcome.as_ref().is_ok_and(|outcome| outcome.status.success()) {
        project.tolerate(STORE_FAILED, init.finish());
    } else {
        project.tolerate("cannot put the lock file back", init.restore());
    }
    if outcome.as_ref().is_ok_and(|outcome| outcome.status.code() == Some(1) && outcome.interrupts == 0) {
        explain::checksum_failure(project);
    }
    outcome
}

/// The lock file before the run.
struct Original {
    file: LockFile,
    bytes: Option<Vec<u8>>,
    /// Where it pointed, if it was a link.
    link: Option<PathBuf>,
}

impl Original {
    fn read(dir: &Path) -> Result<Self> {
        let path = LockFile::path(dir);
        let bytes = fs::read(&path, lockfile::SIZE_LIMIT)?;
        let file = bytes.as_deref().map(LockFile::from_bytes).transpose()?.unwrap_or_default();
        Ok(Self { file, bytes, link: path.read_link().ok() })
    }

    fn put_back(&self, dir: &Path) -> Result<()> {
        let path = LockFile::path(dir);
        match (&self.link, &self.bytes) {
            (Some(target), _) => fs::link(target, &path),
            (None, Some(bytes)) => fs::replace_user_file(&path, bytes),
            (None, None) => fs::remove(&path),
        }
    }
}

/// Carries out the plans for one `init`, and remembers what it has changed.
struct Init<'a> {
    project: &'a Project<'a>,
    gatherer: Gatherer<'a>,
    original: Original,
    uses_store: bool,
    /// No provider comes from a registry or a network mirror that we can ask.
    stays_out: bool,
    selection: Selection,
    /// What we left in the lock file for Terraform, if we changed it.
    written: Option<LockFile>,
    placed: Vec<Slot>,
}

impl<'a> Init<'a> {
    fn new(project: &'a Project, call: &Call, original: Original) -> Self {
        let has_no_source = project
            .cli
            .as_ref()
            .is_some_and(|cli| cli.has_cache_server() || !(cli.reaches_origins() || cli.has_network_mirror()));
        Self {
            project,
            gatherer: Gatherer::new(project, call, original.file.providers.clone()),
            original,
            uses_store: project.ctx.config.providers.cache == CacheMode::Store,
            stays_out: has_no_source || call.value("plugin-dir").is_some(),
            selection: Selection::default(),
            written: None,
            placed: Vec::new(),
        }
    }

    fn has_part(&self) -> bool {
        !self.stays_out && self.project.cli.is_some()
    }

    fn prepare(&mut self) -> Result<()> {
        let (dir, flavor) = (&self.project.ctx.dir, self.project.binary.flavor);
        if !self.uses_store || !self.has_part() || module::config_files(dir, flavor).is_empty() {
            ui::debug(|| "the provider store stays out".to_owned());
            return Ok(());
        }
        self.selection = self.gatherer.selection()?;
        let (gatherer, selected) = (&self.gatherer, &self.selection.providers);
        let locked = &gatherer.start.locked;
        let mut offers = gatherer.offers(locked, selected);
        offers.append(&mut gatherer.offers_for_state(selected));

        let plan = decide::plan(&gatherer.request, &gatherer.start, locked, selected, &offers);

        self.place(&plan);
        let file = self.original.file.with(plan.entries);
        if file != self.original.file {
            file.write(dir, flavor)?;
            self.written = LockFile::read(dir)?;
        }
        Ok(())
    }

    fn place(&mut self, plan: &Plan) {
        let project = self.project;
        for (address, entry) in plan.entries.iter().filter(|(address, _)| plan.place.contains(address)) {
            let (slot, target) =
                (project.own_slot(address, &entry.version), project.installed_path(address, &entry.version));
            let is_taken = target.symlink_metadata().is_ok() && installed::is_behind_link(&project.data_dir, &target);
            if let Some(package) = slot.package()
                && !is_taken
                && project.tolerate(STORE_FAILED, package.place(&target)).is_some()
            {
                ui::debug(|| format!("{} comes from the store", slot.label()));
                self.placed.push(slot);
            }
        }
    }

    fn keeps_cache(&self) -> bool {
        let may_have_cache = self.project.cli.as_ref().is_none_or(|cli| cli.cache.is_some());
        let placed = self.placed.iter().map(|slot| &slot.address).collect();
        self.uses_store
            && may_have_cache
            && decide::keeps_cache(
                &self.gatherer.request,
                &self.gatherer.cache_use(&self.selection, &placed, self.stays_out),
            )
    }

    /// A failed `init` must not pin what it was given.
    fn restore(&self) -> Result<()> {
        let dir = &self.project.ctx.dir;
        if self.written.is_some() && LockFile::read(dir)? == self.written {
            self.original.put_back(dir)?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let project = self.project;
        if !self.has_part() {
            return Ok(());
        }
        let Some(left) = LockFile::read(&project.ctx.dir)? else { return Ok(()) };
        for slot in &self.placed {
            let target = project.installed_path(&slot.address, &slot.version);
            if left.entry(&slot.address, &slot.version).is_none() {
                fs::remove(&target)?;
            } else if target.is_symlink() {
                replace_rejected(project, slot, &target)?;
            }
        }
        if self.gatherer.request.is_readonly {
            return Ok(());
        }
        installed::take_from(&project.data_dir, project.scratch.path())?;
        let terraform_wrote = left != *self.written.as_ref().unwrap_or(&self.original.file);
        let mut file = left.clone();
        if self.written.is_some() {
            lock::keep_hashes(&mut file.providers, &self.original.file);
        }
        if self.uses_store {
            self.revise(&mut file, terraform_wrote)?;
        } else {
            self.add_platforms(&mut file);
        }
        if file != left {
            file.write(&project.ctx.dir, project.binary.flavor)?;
        }
        // Terraform announces only the changes that it made itself.
        if !terraform_wrote && file != self.original.file {
            explain::lock_file_change(project, &self.original.file, &file, &|address| project.route(address));
        } else if self.uses_store {
            explain::new_signers(project, &self.original.file, &file);
        }
        Ok(())
    }

    /// Covers what could not be known beforehand, such as providers that upgraded modules brought.
    fn revise(&mut self, file: &mut LockFile, terraform_wrote: bool) -> Result<()> {
        let (project, gatherer) = (self.project, &self.gatherer);
        let has_platforms = !gatherer.request.platforms.is_empty();
        let modules_moved = gatherer.request.is_upgrade && modules::tree(project.ctx, project.binary.flavor).len() > 1;
        let is_ours = self.written.is_some() || has_platforms || (terraform_wrote && !self.placed.is_empty());
        if is_ours && (terraform_wrote || modules_moved || !self.selection.is_complete) {
            let selected = gatherer.selection_after(&file.providers)?;
            let offers = gatherer.offers(&file.providers, &selected);
            let plan = decide::plan(&gatherer.request, &gatherer.start, &file.providers, &selected, &offers);
            self.place(&plan);
            file.providers = plan.entries;
        }
        Ok(())
    }

    /// Without the store, the configured platforms are added to what Terraform has locked.
    fn add_platforms(&self, file: &mut LockFile) {
        let (project, request) = (self.project, &self.gatherer.request);
        let mut short = file.providers.clone();
        short.retain(|address, entry| {
            let is_new = self.original.file.entry(address, &entry.version).is_none();
            project.served_route(address).is_some() && (is_new || entry.h1_count() < request.platforms.len())
        });
        let others: Vec<String> = request.platforms.iter().filter(|it| **it != project.platform).cloned().collect();
        platforms::add_or_warn(project, &mut short, &others, request.is_upgrade);
        file.providers.append(&mut short);
    }
}

/// Terraform found a stored package not to match its hash, and downloaded the real one to `fresh`.
fn replace_rejected(project: &Project, slot: &Slot, fresh: &Path) -> Result<()> {
    let locked = fetch::lock(project, slot)?;
    gather::evict_if_damaged(project, slot, &locked)?;
    if let (None, Some(hashes)) = (slot.package(), slot.hashes()) {
        locked.take(fresh, None, |h1| hashes.contains(h1))?;
    }
    Ok(())
}
