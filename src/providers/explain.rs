//! What there is to say about a lock file and its packages once a command has run.

use super::installed;
use super::project::{Project, fetch_settings, platform_of};
use super::store::Store;
use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::project::{advice, datadir};
use crate::run::Notice;
use crate::terraform::cli_config::{CliConfig, Route, Source};
use crate::terraform::lockfile::{Address, FILE_NAME, LockFile};
use crate::{fs, ui};

/// Says in one line what became of the lock file.
pub fn lock_file_change(project: &Project, original: &LockFile, file: &LockFile, route: &dyn Fn(&Address) -> Route) {
    let path = LockFile::path(&project.ctx.dir);
    let path = ui::path(path.strip_prefix(project.ctx.env.cwd()).unwrap_or(&path));
    let changed = file.providers.iter().filter(|(address, entry)| original.providers.get(address) != Some(entry));
    let changed: Vec<String> =
        changed.map(|(address, entry)| format!("{} {}", address.short(), entry.version)).collect();
    if changed.is_empty() {
        return inform(project, format!("{path} needs no changes"));
    }
    let signers: String = signers(project, original, file, route).iter().map(|signer| format!(" ({signer})")).collect();
    inform(project, format!("locked {} in {path}; review the change and commit it{signers}", changed.join(", ")));
}

pub fn new_signers(project: &Project, original: &LockFile, file: &LockFile) {
    for signer in signers(project, original, file, &|address| project.route(address)) {
        inform(project, signer);
    }
}

/// News that is no problem.
fn inform(project: &Project, news: String) {
    if project.is_under_terragrunt { ui::debug(|| news) } else { project.tell(Notice::note(news)) }
}

/// Who signed each newly locked version, where HashiCorp did not. Terraform says so only of its own downloads.
pub fn signers(
    project: &Project,
    original: &LockFile,
    file: &LockFile,
    route: &dyn Fn(&Address) -> Route,
) -> Vec<String> {
    let new = file.providers.iter().filter(|(address, entry)| original.entry(address, &entry.version).is_none());
    let slots = new.map(|(address, entry)| project.slot(route(address), address, &entry.version, &project.platform));
    slots.filter_map(|slot| Some(format!("{}: {}", slot.address.short(), ui::inline(&slot.signer()?)))).collect()
}

/// After an `init` that was given a lock file with faults.
pub fn faults(project: &Project, file: &LockFile, succeeded: bool) {
    let Some(fault) = file.faults.first() else { return };
    let fault = ui::inline(fault);
    project.tell(if succeeded {
        // With CR-only line ends the whole file is its first comment.
        Notice::warning(format!("init did not keep to the versions in {FILE_NAME}: {fault}"))
            .with_remedy("Compare the file with its last commit before you go on.")
    } else {
        Notice::note(format!("{FILE_NAME} cannot be used: {fault}"))
            .with_remedy(format!("Mend it with: {}", project.ctx.tfshim("providers fix")))
    });
}

/// After a failed `init`, explains the checksum error that a one-platform lock file causes.
pub fn checksum_failure(project: &Project) {
    let (ctx, Ok(Some(file))) = (project.ctx, LockFile::read(&project.ctx.dir)) else { return };
    for (address, entry) in file.providers.iter().filter(|(_, entry)| !entry.has_zh() && !entry.hashes.is_empty()) {
        let slot = project.own_slot(address, &entry.version);
        let opening = match slot.hashes() {
            Some(hashes) if hashes.is_disjoint(&entry.hashes) => "",
            None if fs::list(&project.installed_path(address, &entry.version)).is_empty() => {
                "if that is a checksum error: "
            }
            _ => continue,
        };
        let route = project.cli.as_ref().map_or_else(Route::origin, |cli| cli.locking_route(address));
        let (whose, from) = match route.0.first() {
            Some(Source::NetworkMirror { url, .. }) => {
                ("mirror", format!(" -net-mirror={}", ui::quote(ui::redact_url(url))))
            }
            Some(Source::Directory(dir)) => ("mirror", format!(" -fs-mirror={}", ui::quote(dir))),
            _ => ("registry", String::new()),
        };
        let command =
            advice::terraform(ctx, project.binary.flavor, &format!("providers lock{from} -platform={}", slot.platform));
        let problem = format!(
            "{opening}{FILE_NAME} has no checksum of {} for {}, and no signed ones.",
            slot.label(),
            slot.platform
        );
        return project.tell(
            Notice::note(problem)
                .with_remedy("That happens when it is written on another platform from a plugin cache or a mirror.")
                .with_remedy(format!("Add the {whose}'s checksums with: {command}")),
        );
    }
}

/// For a command that has failed: says so if the lock file names packages that are not installed,
/// as after a change of branch, and the store has them all. Starts nothing and writes nothing.
pub fn missing_packages(ctx: &Context, binary: &Binary) -> Option<Notice> {
    let root = installed::root(&datadir::path(ctx));
    if ctx.config.providers.cache != CacheMode::Store || !root.is_dir() {
        return None;
    }
    let file = LockFile::read(&ctx.dir).ok()?.filter(|file| file.faults.is_empty())?;
    let cli = CliConfig::in_force(&ctx.env, &ctx.dir, binary.flavor).ok()?;
    let (store, platform, mut labels) = (Store::open(ctx), platform_of(binary), Vec::new());
    for (address, entry) in &file.providers {
        if installed::package_path(&root, address, &entry.version, &platform).is_dir() {
            continue;
        }
        let route = Some(cli.route(address)).filter(Route::is_download)?;
        let slot = store.slot(fetch_settings(ctx, binary, Some(&cli)), route, address, &entry.version, &platform);
        let package = slot.package()?;
        let names_zip = slot.hashes().is_some_and(|hashes| hashes.iter().any(|hash| entry.hashes.contains(hash)))
            || slot.zip_hash().is_some_and(|zip| entry.hashes.contains(&zip));
        if !entry.hashes.contains(package.h1()) && !names_zip {
            return None;
        }
        labels.push(slot.label());
    }
    let init = advice::terraform(ctx, binary.flavor, "init");
    (!labels.is_empty()).then(|| {
        Notice::note(format!("{FILE_NAME} names providers that are not installed here: {}", labels.join(", ")))
            .with_remedy(format!("tfshim's store has them, so this mends it without a download: {init}"))
    })
}
