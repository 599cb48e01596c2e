//! The only way into the store's records: Terraform fetches one package by the slot's route, in a
//! configuration that has no lock file, and what it then locks is recorded.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::installed;
use super::project::{Answer, CACHE, Project, TEMPORARY, flag};
use super::store::{LockedSlot, Published, Slot};
use crate::driver::HelperDir;
use crate::run::Notice;
use crate::terraform::cli_config::Source;
use crate::terraform::lockfile::{self, Entry, LockFile};
use crate::terraform::output::providers as said;
use crate::{fs, ui};

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(3600);
const PARALLEL_DOWNLOADS: usize = 4;

/// How long another run's download is waited for in silence, and then before Terraform fetches for itself.
const QUIET_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_mins(15);
/// Terragrunt's units wait for one another as a matter of course.
const QUIET_WAIT_OF_A_UNIT: Duration = Duration::from_mins(5);

/// The registry or mirror did not deliver, as opposed to a fault on this machine.
#[derive(Debug)]
pub struct Refused(pub String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// The slot's record, fetched if there is none. One that `may_be_outdated` is fetched again, once in a run.
pub fn record(project: &Project, slot: &Slot, may_be_outdated: impl Fn(&Published) -> bool) -> Result<Published> {
    let known = || slot.record().filter(|record| !may_be_outdated(record) || slot.is_fresh());
    if let Some(record) = known() {
        return Ok(record);
    }
    let locked = lock(project, slot)?;
    known().map_or_else(|| fetch(project, slot, &locked), Ok)
}

/// Waits for any other process that is filling this slot.
pub fn lock<'a>(project: &Project, slot: &'a Slot) -> Result<LockedSlot<'a>> {
    if let Some(locked) = slot.lock(if project.is_under_terragrunt { QUIET_WAIT_OF_A_UNIT } else { QUIET_WAIT })? {
        return Ok(locked);
    }
    let label = slot.label();
    (project.say_now)(Notice::note(format!(
        "waiting for another run to download {label}; if that run is suspended, resume it"
    )));
    slot.lock(LONGEST_WAIT)?.with_context(|| format!("another run has not finished downloading {label}"))
}

/// Records the slot's hashes, and stores its package too if this machine can use it.
pub fn fetch(project: &Project, slot: &Slot, locked: &LockedSlot) -> Result<Published> {
    ui::debug(|| format!("fetching {} for {}", slot.label(), slot.platform));
    // `providers lock` can be told which source to use, but keeps no package. `init` keeps the package, but
    // follows the CLI configuration.
    let keeps_package =
        slot.platform == project.platform && project.served_route(&slot.address).as_ref() == Some(&slot.route);
    let Some(download) = download(project, slot, keeps_package)? else {
        locked.set_record(&Published::Unsupported)?;
        return Ok(Published::Unsupported);
    };
    let entry = download.entry(slot)?;
    let files = installed::package_path(&download.dir.file(CACHE), &slot.address, &slot.version, &slot.platform);
    if keeps_package {
        // Only an origin gives `zh` hashes, so a mirror is noticed even if we misread the CLI configuration.
        let is_from_route = !files.is_symlink() && (entry.has_zh() || !slot.route.is_origin());
        ensure!(is_from_route, refused(slot, "it came from somewhere else"));
        ensure!(files.is_dir(), refused(slot, "the binary runs on another platform"));
    }
    let record = Published::Hashes(entry.hashes.clone());
    if slot.hashes().is_some_and(|before| before != entry.hashes) {
        locked.forget_other_platforms()?;
    }
    locked.set_signer(said::signer(&download.answer.words()).as_deref())?;
    locked.set_zip_hash(download.zip_hash.as_deref())?;
    locked.set_record(&record)?;
    // A package that is stored already stays, since projects share its files.
    if keeps_package && !slot.package().is_some_and(|package| entry.hashes.contains(package.h1())) {
        let h1 = if entry.h1_count() == 1 { entry.hashes.iter().find(|hash| lockfile::is_h1(hash)) } else { None };
        locked.take(&files, h1.map(String::as_str), |h1| entry.hashes.contains(h1))?;
    }
    Ok(record)
}

/// `None` if there is no package for the platform.
fn download(project: &Project, slot: &Slot, keeps_package: bool) -> Result<Option<Download>> {
    let attempts = if keeps_package { vec![None] } else { slot.route.0.iter().map(Some).collect() };
    let (mut lacks_platform, mut cause) = (false, "it has no source".to_owned());
    for source in attempts {
        let download = Download::run(project, slot, source)?;
        let words = download.answer.words();
        // Terraform goes on without a file that it cannot parse, and so may have asked another registry.
        ensure!(!said::has_invalid_cli_config(&words), refused(slot, "the CLI configuration is invalid"));
        if download.answer.succeeded {
            return Ok(Some(download));
        }
        lacks_platform |= said::lacks_platform(&words, &slot.platform);
        cause = said::cause_of_refusal(&words).map_or_else(|| download.answer.headline(), str::to_owned);
        // As in Terraform, only a source that plainly lacks the package passes on to the next.
        let is_absent = said::Reply::read(&words, project.binary.flavor).absent.contains(&slot.address);
        ensure!(is_absent || said::lacks_platform(&words, &slot.platform), refused(slot, &cause));
    }
    if !lacks_platform {
        bail!(refused(slot, &cause));
    }
    Ok(None)
}

fn refused(slot: &Slot, cause: &str) -> Refused {
    let source = match (slot.route.is_origin(), slot.route.may_be_signed()) {
        (true, _) => ui::inline(&slot.address.host).into_owned(),
        (false, true) => "the mirror or its registry".to_owned(),
        (false, false) => "the mirror".to_owned(),
    };
    Refused(format!("cannot fetch {} for {} from {source}: {cause}", slot.label(), slot.platform))
}

/// One call that downloads one package.
struct Download {
    dir: HelperDir,
    answer: Answer,
    zip_hash: Option<String>,
}

impl Download {
    /// By `providers lock` from `source`, or without one by `init`.
    fn run(project: &Project, slot: &Slot, source: Option<&Source>) -> Result<Self> {
        let dir = project.requiring(&[(&slot.address, Some(slot.version.clone()))])?;
        let mut command = project.isolated(&dir)?;
        match source {
            None => command.args(["init", "-no-color", "-backend=false"]),
            Some(source) => command
                .args(["providers", "lock", "-no-color"])
                .arg(flag("platform", &slot.platform))
                .args(source.lock_flag().map(|(name, value)| flag(name, value))),
        };
        let (answer, zip) = if slot.route.is_origin() {
            (Answer::of(&mut command, DOWNLOAD_LIMIT)?, None)
        } else {
            run_keeping_zip(&mut command, &dir.file(TEMPORARY))?
        };
        let zip_hash = zip.and_then(|zip| fs::sha256_of(zip).ok()).map(|digest| format!("zh:{}", hex::encode(digest)));
        Ok(Self { dir, answer, zip_hash })
    }

    fn entry(&self, slot: &Slot) -> Result<Entry> {
        let entry = LockFile::read(self.dir.path())?.and_then(|mut file| file.providers.remove(&slot.address));
        entry.filter(|entry| entry.version == slot.version).with_context(|| refused(slot, "it was not locked"))
    }
}

/// Terraform checks a mirror's zip file against a lock file's signed hashes, but never tells the
/// file's own hash, and deletes it once it is unpacked. So we open it during the download. If we are too
/// late, the user's `init` downloads it again and makes that check itself.
fn run_keeping_zip(command: &mut Command, temporary: &Path) -> Result<(Answer, Option<File>)> {
    let has_ended = AtomicBool::new(false);
    let watch = || {
        while !has_ended.load(Ordering::Relaxed) {
            let is_zip = |path: &&std::path::PathBuf| path.is_file() && fs::file_name(path).contains("-provider");
            if let Some(path) = fs::list(temporary).iter().find(is_zip) {
                return File::open(path).ok();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        None
    };
    std::thread::scope(|scope| {
        let watcher = std::thread::Builder::new().spawn_scoped(scope, watch);
        let answer = Answer::of(command, DOWNLOAD_LIMIT);
        has_ended.store(true, Ordering::Relaxed);
        Ok((answer?, watcher.ok().and_then(|watcher| watcher.join().ok()?)))
    })
}

/// Runs jobs that may download, a few at a time, and returns their results in order.
pub fn in_parallel<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    let (queue, results) = (Mutex::new(jobs.iter().enumerate()), Mutex::new(Vec::new()));
    let worker = || {
        while let Some((index, job)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let result = work(job);
            let _ = results.lock().map(|mut results| results.push((index, result)));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..jobs.len().min(PARALLEL_DOWNLOADS) {
            // If no thread can be had, this one does all the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut results = results.into_inner().unwrap_or_default();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
