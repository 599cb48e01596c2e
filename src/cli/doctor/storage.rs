//! tfshim's own data.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::{Level, Report};
use crate::cli::Session;
use crate::{fs, ui};

/// The stores that hold secrets, or decide what runs.
const PRIVATE: [&str; 8] = ["backups", "keys", "ledger", "released", "records", "trust", "accepted-plans", "scratch"];

const LOW_SPACE: u64 = 200 * fs::MIB;

pub fn permissions(session: &Session, report: &mut Report) {
    let data = &session.ctx.paths.data;
    let nearest = nearest_existing(data);
    if !nearest.is_dir() || access(nearest, AccessFlags::W_OK).is_err() {
        let message = format!("{} is not a writable directory, so nothing can be backed up", ui::path(nearest));
        report.add(Level::Problem, message, "make it one, or set TFSHIM_HOME to another directory");
    }
    let key_dirs = session.ctx.paths.key_dirs().into_iter().filter(|dir| !dir.starts_with(data));
    for store in PRIVATE.map(|name| data.join(name)).into_iter().chain(key_dirs) {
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
    fs::list(path).iter().filter(|entry| !is_from_file_manager(entry)).find_map(|entry| first_exposed(entry))
}

/// What a file manager leaves in a directory that it has shown, such as `.DS_Store`. It holds nothing of ours.
fn is_from_file_manager(path: &Path) -> bool {
    let name = fs::file_name(path);
    (name.starts_with('.') && !name.starts_with(fs::STAGED_PREFIX))
        || ["Thumbs.db", "desktop.ini", "Icon\r"].contains(&name)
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
