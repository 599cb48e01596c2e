//! tfshim's own data.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::{Level, Report};
use crate::backup::{Damaged, History};
use crate::cli::Session;
use crate::{fs, providers, ui};

/// The stores that hold secrets, or decide what runs.
const PRIVATE: [&str; 6] = ["backups", "journal", "records", "trust", "accepted-plans", "scratch"];

const LOW_SPACE: u64 = 200 * fs::MIB;

pub fn permissions(session: &Session, report: &mut Report) {
    let data = &session.ctx.paths.data;
    let nearest = nearest_existing(data);
    if !nearest.is_dir() || access(nearest, AccessFlags::W_OK).is_err() {
        let message = format!("{} is not a writable directory, so nothing can be backed up", ui::path(nearest));
        report.add(Level::Problem, message, "make it one, or set TFSHIM_HOME to another directory");
    }
    for store in PRIVATE.map(|name| data.join(name)) {
        if let Some(open) = first_exposed(&store) {
            report.add(
                Level::Problem,
                format!("{} is open to other users", ui::path(&open)),
                format!("chmod -R go= {}", ui::quote(&store)),
            );
        }
    }
    report.otherwise(format!("{} is writable, and its state copies are private", ui::path(data)));
}

fn first_exposed(path: &Path) -> Option<PathBuf> {
    let metadata = path.symlink_metadata().ok().filter(|metadata| !metadata.is_symlink())?;
    if metadata.permissions().mode() & 0o077 != 0 {
        return Some(path.to_owned());
    }
    // Terraform writes in there with its own modes, behind a private directory.
    if fs::file_name(path) == "scratch" {
        return None;
    }
    fs::list(path).iter().find_map(|entry| first_exposed(entry))
}

pub fn integrity(session: &Session, report: &mut Report) {
    let (ctx, config) = (&session.ctx, &session.ctx.config);
    let (mut whole, mut sealed) = (0, 0);
    for history in History::all(&ctx.paths) {
        let reader = history.reader(config);
        for id in history.ids() {
            if reader.is_sealed(&id) {
                sealed += 1;
            } else if let Err(error) = reader.verify(&id) {
                let fix =
                    if error.is::<Damaged>() { "tfshim backup prune --damaged" } else { "check backups.identity" };
                report.add(Level::Problem, format!("{error:#}"), fix);
            } else {
                whole += 1;
            }
        }
    }
    if sealed > 0 {
        let message = format!("{} could not be checked without the age identity", ui::count(sealed, "snapshot"));
        report.add(Level::Note, message, "set backups.identity");
    }
    for damaged in providers::health::store(ctx).damaged {
        report.add(Level::Problem, format!("the provider store has damage in {damaged}"), "tfshim providers prune");
    }
    report
        .otherwise(format!("{} read back whole, and the provider store shows no damage", ui::count(whole, "snapshot")));
}

pub fn disk(session: &Session, report: &mut Report) {
    let data = &session.ctx.paths.data;
    let used = |names: &[&str]| ui::size(names.iter().map(|name| fs::disk_use(&data.join(name))).sum());
    let (backups, providers, versions) = (used(&["backups"]), used(&["providers"]), used(&["terraform", "tofu"]));
    report.ok(format!("on disk: backups {backups}, providers {providers}, versions {versions}"));
    if let Ok(free) = fs2::available_space(nearest_existing(data))
        && free < LOW_SPACE
    {
        let fix = "tfshim providers prune; tfshim uninstall --unused-for 30; tfshim backup prune";
        report.add(Level::Problem, format!("only {} is free for {}", ui::size(free), ui::path(data)), fix);
    }
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}
