//! The only way into the store's records: Terraform fetches one package from its origin registry,
//! in a configuration that has no lock file, and what it then locks is recorded.

use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::installed;
use super::project::{Answer, Own, Project, flag};
use super::store::{Held, Record, Slot};
use crate::terraform::lockfile::{self, LockFile};
use crate::terraform::output::providers as said;
use crate::{fs, ui};

const DOWNLOAD_LIMIT: Duration = Duration::from_secs(3600);
const PARALLEL_DOWNLOADS: usize = 4;

/// The registry did not deliver, as opposed to a fault on this machine.
#[derive(Debug)]
pub struct Refused(String);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// The slot's record, fetched if need be. `recheck` asks again about a platform that was unsupported.
pub fn record(project: &Project, slot: &Slot, recheck: bool) -> Result<Record> {
    let known = || slot.record().filter(|record| !(recheck && *record == Record::Unsupported));
    if let Some(record) = known() {
        return Ok(record);
    }
    let held = slot.lock()?;
    known().map_or_else(|| fetch(project, slot, &held), Ok)
}

/// Records the slot's hashes, and stores its package too if this machine can use it.
pub fn fetch(project: &Project, slot: &Slot, held: &Held) -> Result<Record> {
    let Slot { address, version, platform, .. } = slot;
    ui::debug(|| format!("fetching {} for {platform}", slot.label()));
    let own = Own::new(project)?;
    let dir = own.join("config");
    let requirement = serde_json::json!({ "source": address.to_string(), "version": version });
    fs::write_json(
        &dir.join("main.tf.json"),
        &serde_json::json!({ "terraform": { "required_providers": { "p": requirement } } }),
    )?;

    // `providers lock` always goes to the origin but keeps no package. `init` keeps it, but obeys mirrors.
    let keeps_package = *platform == project.platform && project.comes_from_origin(address);
    let mut command = project.isolated(&dir, &own)?;
    if keeps_package {
        command.args(["init", "-no-color", "-backend=false"]);
    } else {
        command.args(["providers", "lock", "-no-color"]).arg(flag("platform", platform));
    }
    let answer = Answer::of(&mut command, DOWNLOAD_LIMIT)?;
    let refused = |cause: &str| Refused(format!("cannot fetch {} for {platform}: {cause}", slot.label()));
    // Terraform goes on without a file that it cannot parse, and so may have asked another registry.
    ensure!(!said::has_invalid_cli_config(&answer.words()), refused("the CLI configuration is invalid"));
    if !answer.succeeded {
        ensure!(said::lacks_platform(&answer.words(), platform), refused(&answer.headline()));
        held.set_record(&Record::Unsupported)?;
        return Ok(Record::Unsupported);
    }

    held.set_signer(said::signer(&answer.words()).as_deref())?;
    let entry = LockFile::read(&dir)?.and_then(|mut file| file.providers.remove(address));
    let entry = entry.filter(|entry| entry.version == *version).with_context(|| refused("it was not locked"))?;
    let record = Record::Hashes(entry.hashes.clone());
    if !keeps_package {
        held.set_record(&record)?;
        return Ok(record);
    }
    let source = installed::package_path(&own.cache(), address, version, platform);
    // A mirror signs nothing, so this holds even if its configuration was misread.
    ensure!(entry.has_zh() && !source.is_symlink(), refused("it did not come from its registry"));
    ensure!(source.is_dir(), refused("the binary runs on another platform"));
    let h1 = entry.hashes.iter().find(|hash| lockfile::is_h1(hash)).filter(|_| entry.h1_count() == 1);
    held.set_record(&record)?;
    held.take(&source, h1.map(String::as_str), |h1| entry.hashes.contains(h1))?;
    Ok(record)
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

/// Tells someone at a terminal why Terraform has not started yet. It is erased when dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(slots: &[&Slot]) -> Self {
        if slots.is_empty() || !std::io::stderr().is_terminal() {
            return Self(ProgressBar::hidden());
        }
        let mut labels: Vec<String> = slots.iter().map(|slot| slot.label()).collect();
        labels.dedup();
        let bar = ProgressBar::new_spinner().with_message(format!("tfshim: fetching {}", labels.join(", ")));
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.disable_steady_tick();
        self.0.finish_and_clear();
    }
}
