//! `init`. Before Terraform runs, the lock file and the packages are readied. Afterwards they are checked,
//! or taken back if it failed.

mod decide;
mod gather;
mod undo;

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::Result;

use super::cache::CacheSituation;
use super::modules::DownloadFailed;
use super::project::Project;
use super::selection::Selection;
use super::store::Slot;
use super::{Next, Pending, STORE_FAILED, cache, explain, fetch, installed, lock, platforms};
use crate::config::CacheMode;
use crate::process::Exit;
use crate::project::modules;
use crate::terraform::lockfile::LockFile;
use crate::terraform::{Call, module};
use crate::{fs, ui};
use decide::Plan;
use gather::Gatherer;
use undo::{Original, Traces};

/// From Terraform 1.16. With these we download nothing ahead: a policy may forbid a download, and the second flag
/// names another lock file.
const FLAGS_THAT_RULE_DOWNLOADS: [&str; 2] = ["policies", "state-provider-lock-file"];

pub(super) fn prepare<'a>(project: Project<'a>, call: &Call) -> (Next, Pending<'a>) {
    project.tolerate("cannot repair the installed providers", installed::remove_dangling_links(&project.data_dir));
    let command = project.binary.command(&call.args);
    // Terraform itself reports a lock file that it rejects.
    let mut init = match Original::read(&project.ctx.dir) {
        Ok(original) if original.file.faults.is_empty() && call.positionals.is_empty() => {
            Init::new(project, call, original)
        }
        Ok(original) => {
            return (cache::prepare(&project, command).into(), Pending::ExplainFaults(project, original.file));
        }
        Err(_) => return (cache::prepare(&project, command).into(), Pending::TidyUp(project)),
    };

    let may_go_ahead = FLAGS_THAT_RULE_DOWNLOADS.iter().all(|name| call.value(name).is_none());
    let prepared = if may_go_ahead { init.prepare() } else { Ok(()) };
    let project = init.project();
    // Terraform's own attempt at a module would take as long as ours, and ask for any password again.
    let failed_download = prepared.as_ref().err().and_then(|error| error.downcast_ref::<DownloadFailed>());
    let owes_json = call.flags.iter().any(|(name, _)| name == "json" || name == "json-into");
    match failed_download {
        Some(failure) if !owes_json => {
            project.tell(failure.notice("error: a module cannot be downloaded, so init stopped:"));
            return (Next::Exit(ExitStatus::from_raw(1 << 8)), Pending::Nothing);
        }
        Some(_) => {}
        None => drop(project.tolerate(STORE_FAILED, prepared)),
    }
    (cache::prepare_in(init.cache_situation(), project, command).into(), Pending::Init(Box::new(init)))
}

/// Carries out the plans for one `init`, and remembers what it has changed.
pub struct Init<'a> {
    gatherer: Gatherer<'a>,
    original: Original,
    uses_store: bool,
    /// No provider comes from a registry or a network mirror that we can ask.
    stays_out: bool,
    selection: Selection,
    /// What we left in the lock file for Terraform, if we changed it.
    written: Option<LockFile>,
    placed: Vec<Slot>,
    traces: Traces,
}

impl<'a> Init<'a> {
    fn new(project: Project<'a>, call: &Call, original: Original) -> Self {
        let has_no_source = project
            .cli
            .as_ref()
            .is_some_and(|cli| cli.has_cache_server() || !(cli.reaches_origins() || cli.has_network_mirror()));
        Self {
            uses_store: project.ctx.config.providers.cache == CacheMode::Store,
            gatherer: Gatherer::new(project, call, original.file.providers.clone()),
            original,
            stays_out: has_no_source || call.value("plugin-dir").is_some(),
            selection: Selection::default(),
            written: None,
            placed: Vec::new(),
            traces: Traces::default(),
        }
    }

    /// `exit` is `None` if Terraform could not be started.
    pub fn finish(mut self, exit: Option<&Exit>) {
        if exit.is_some_and(|exit| exit.status.success()) {
            let completed = self.complete().and(self.traces.keep());
            self.project().tolerate(STORE_FAILED, completed);
            return;
        }
        let project = self.project();
        project.tolerate("cannot put the lock file back", self.restore());
        if exit.is_some_and(|exit| exit.status.code() == Some(1) && exit.interrupts == 0) {
            explain::checksum_failure(project);
        }
        project.tolerate("cannot take back the providers of the failed init", self.traces.remove(project));
    }

    fn project(&self) -> &Project<'a> {
        &self.gatherer.project
    }

    fn can_use_sources(&self) -> bool {
        !self.stays_out && self.project().cli.is_some()
    }

    fn prepare(&mut self) -> Result<()> {
        let (ctx, flavor) = (self.project().ctx, self.project().binary.flavor);
        let dir = &ctx.dir;
        if !self.uses_store || !self.can_use_sources() || module::config_files(dir, flavor).is_empty() {
            ui::debug(|| "the provider store stays out".to_owned());
            return Ok(());
        }
        self.selection = self.traces.noting_modules(&self.gatherer.project, || self.gatherer.selection())?;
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
        let project = &self.gatherer.project;
        for (address, entry) in plan.entries.iter().filter(|(address, _)| plan.place.contains(address)) {
            let (slot, target) =
                (project.own_slot(address, &entry.version), project.installed_path(address, &entry.version));
            let Some(package) = slot.package() else { continue };
            if target.symlink_metadata().is_err() {
                self.traces.note_package(project, &target);
            } else if installed::is_behind_link(&project.data_dir, &target) {
                continue;
            }
            if project.tolerate(STORE_FAILED, package.place(&target)).is_some() {
                ui::debug(|| format!("{} comes from the store", slot.label()));
                self.placed.push(slot);
            }
        }
    }

    fn cache_situation(&self) -> CacheSituation {
        let found = CacheSituation::gather(self.project());
        // Nothing on disk shows that a clone is shared.
        let shares_files = found.shares_files || !self.placed.is_empty();
        CacheSituation { is_worth_keeping: self.keeps_cache(), shares_files, ..found }
    }

    fn keeps_cache(&self) -> bool {
        let may_have_cache = self.project().cli.as_ref().is_none_or(|cli| cli.cache.is_some());
        let placed = self.placed.iter().map(|slot| &slot.address).collect();
        self.uses_store
            && may_have_cache
            && decide::keeps_cache(
                &self.gatherer.request,
                &self.gatherer.cache_use(&self.selection, &placed, self.stays_out),
            )
    }

    /// A failed `init` must leave no version locked that we chose for it.
    fn restore(&self) -> Result<()> {
        let dir = &self.project().ctx.dir;
        if self.written.is_some() && LockFile::read(dir)? == self.written {
            self.original.put_back(dir)?;
        }
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        let project = &self.gatherer.project;
        if !self.can_use_sources() {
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
        installed::take_from(&project.data_dir, project.space.path())?;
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
        let project = self.project();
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
        let (project, gatherer) = (self.project(), &self.gatherer);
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
        let (project, request) = (self.project(), &self.gatherer.request);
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
