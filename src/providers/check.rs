//! Finds incomplete lock files, offline and without running Terraform.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::project::Project;
use super::store::{Record, Slot, Store, Terms};
use crate::context::Context;
use crate::project::advice;
use crate::terraform::cli_config::{CliConfig, Source};
use crate::terraform::lockfile::{self, Address, Entry, LockFile};
use crate::terraform::{Flavor, platform};
use crate::{fs, ui};

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub file: String,
    /// `None` if the whole file is at fault.
    pub provider: Option<String>,
    pub version: Option<String>,
    pub kind: Kind,
    /// For `MissingPlatforms`: those known to be missing, or else those among which some are.
    pub platforms: Vec<String>,
    /// This machine installs the provider from a mirror or an override, which cannot give `zh` hashes.
    pub mirrored: bool,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Invalid,
    NoZhHashes,
    MissingPlatforms,
}

/// The directories at or under `root` that hold a lock file, in name order. Hidden directories, such
/// as `.terraform` and `.terragrunt-cache`, and links are passed over.
pub fn lock_file_dirs(root: &Path, recursive: bool) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(dir) = pending.pop() {
        for entry in std::fs::read_dir(&dir).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_skipped = name.as_encoded_bytes().starts_with(b".") || name == "node_modules";
            if name == lockfile::FILE_NAME {
                found.push(dir.clone());
            } else if recursive && !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            }
        }
    }
    found.sort();
    found
}

/// The flavor to use on the lock file in `dir`: OpenTofu if it wrote the file.
pub fn flavor_of(dir: &Path, asked_for: Flavor) -> Flavor {
    if LockFile::read(dir).is_ok_and(|file| file.is_some_and(|file| file.is_tofus)) { Flavor::Tofu } else { asked_for }
}

/// What is wrong with the lock file in `ctx.dir`; nothing if there is none. Writes nothing.
pub fn findings(ctx: &Context, flavor: Flavor) -> Vec<Finding> {
    let path = LockFile::path(&ctx.dir);
    let blank = Finding {
        file: path.to_string_lossy().into_owned(),
        provider: None,
        version: None,
        kind: Kind::Invalid,
        platforms: Vec::new(),
        mirrored: false,
        message: String::new(),
        fix: fix_command(ctx),
    };
    let file = match LockFile::read(&ctx.dir) {
        Ok(file) => file.unwrap_or_default(),
        Err(error) => {
            return vec![Finding {
                message: format!("{error:#}"),
                fix: format!("git checkout -- {}", ui::quote(&path)),
                ..blank
            }];
        }
    };
    let flavor = if file.is_tofus { Flavor::Tofu } else { flavor };
    let (cli, store) = (CliConfig::load(&ctx.env, &ctx.dir, flavor).unwrap_or_default(), Store::open(ctx));
    let platforms = platforms(ctx, &platform::native());
    let mut findings = Vec::new();
    for (address, entry) in file.providers.iter().filter(|(address, _)| !is_in_house(&cli, address)) {
        let label = format!("{} {}", address.short(), entry.version);
        let about = Finding {
            provider: Some(address.to_string()),
            version: Some(entry.version.clone()),
            mirrored: cli.source(address) != Source::Origin,
            ..blank.clone()
        };
        if !entry.has_zh() {
            let message = format!("{label} has no zh: hashes, so init fails on any platform that it does not list");
            findings.push(Finding { kind: Kind::NoZhHashes, message, ..about.clone() });
        }
        let terms = Terms { env: &ctx.env, flavor, cli: Some(&cli) };
        let slots = platforms.iter().map(|platform| store.slot(terms, address, &entry.version, platform));
        let slots: Vec<Slot> = slots.filter(|slot| !is_excused(ctx, slot)).collect();
        if let Some((platforms, lack)) = missing_platforms(entry, &slots) {
            findings.push(Finding {
                kind: Kind::MissingPlatforms,
                platforms,
                message: format!("{label} {lack}"),
                ..about
            });
        }
    }
    findings
}

/// An `h1` does not name its platform. The store's records do, and for the rest there must at least
/// be enough hashes left over.
fn missing_platforms(entry: &Entry, slots: &[Slot]) -> Option<(Vec<String>, String)> {
    let (mut missing, mut unknown, mut spare) = (Vec::new(), Vec::new(), entry.h1_count());
    for slot in slots {
        match slot.record() {
            Some(Record::Hashes(hashes))
                if hashes.iter().any(|hash| lockfile::is_h1(hash) && entry.hashes.contains(hash)) =>
            {
                spare = spare.saturating_sub(1);
            }
            Some(Record::Hashes(_)) => missing.push(slot.platform.clone()),
            Some(Record::Unsupported) => {}
            None => unknown.push(slot.platform.clone()),
        }
    }
    if spare == 0 {
        missing.append(&mut unknown);
    }
    if !missing.is_empty() {
        let lack = format!("has no h1: hash for {}", missing.join(", "));
        return Some((missing, lack));
    }
    let lack = format!("has h1: hashes for only {spare} of {}", unknown.join(", "));
    (spare < unknown.len()).then_some((unknown, lack))
}

/// Whether `providers.unsupported` says that the provider has no package for this platform.
pub(super) fn is_excused(ctx: &Context, slot: &Slot) -> bool {
    let names = [slot.address.short(), slot.address.to_string()].map(|name| format!("{name}:{}", slot.platform));
    ctx.config.providers.unsupported.iter().any(|entry| names.iter().any(|name| name.eq_ignore_ascii_case(entry)))
}

/// A private provider that is installed from disk may have no registry to be locked against.
pub(super) fn is_in_house(cli: &CliConfig, address: &Address) -> bool {
    !address.is_public() && cli.source(address) == Source::Local
}

/// The configured platforms, or else this machine's.
pub(super) fn platforms(ctx: &Context, own: &str) -> Vec<String> {
    let configured = &ctx.config.providers.platforms;
    if configured.is_empty() { vec![own.to_owned()] } else { configured.clone() }
}

/// The configured platforms, if any, with this machine's, without which `init` is of no use.
pub(super) fn init_platforms(ctx: &Context, own: &str) -> Vec<String> {
    let mut platforms = ctx.config.providers.platforms.clone();
    if !platforms.is_empty() && !platforms.iter().any(|platform| platform == own) {
        platforms.push(own.to_owned());
    }
    platforms
}

/// After a failed `init`, explains the checksum error that a one-platform lock file causes.
pub(super) fn explain_failure(project: &Project) {
    let Ok(Some(file)) = LockFile::read(&project.ctx.dir) else { return };
    for (address, entry) in file.providers.iter().filter(|(_, entry)| !entry.has_zh() && !entry.hashes.is_empty()) {
        let slot = project.slot(address, &entry.version, &project.platform);
        let opening = match slot.hashes() {
            Some(hashes) if hashes.is_disjoint(&entry.hashes) => "",
            None if fs::list(&project.installed_path(address, &entry.version)).is_empty() => {
                "if that is a checksum error: "
            }
            _ => continue,
        };
        ui::note(format_args!(
            "{opening}{} has no checksum of {} for {}, and no signed ones. That happens when it is written on \
             another platform from a plugin cache or a mirror.\nAdd the registry's checksums with: {}",
            lockfile::FILE_NAME,
            slot.label(),
            slot.platform,
            advice::terraform(
                project.ctx,
                project.binary.flavor,
                &format!("providers lock -platform={}", slot.platform)
            ),
        ));
        return;
    }
}

fn fix_command(ctx: &Context) -> String {
    match ctx.dir.strip_prefix(ctx.env.cwd()).unwrap_or(&ctx.dir) {
        dir if dir.as_os_str().is_empty() => "tfshim providers fix".to_owned(),
        dir => format!("tfshim providers fix {}", ui::quote(Path::new(".").join(dir))),
    }
}
