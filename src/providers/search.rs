//! Finds the directories that hold lock files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::env::GIT_REPOSITORY_VARIABLES;
use crate::process::helper;
use crate::terraform::lockfile;

/// At or under `root`, in name order. Passed over are hidden directories, such as `.terraform` and
/// `.terragrunt-cache`, those that git ignores, and links.
pub fn lock_file_dirs(root: &Path, recursive: bool) -> Vec<PathBuf> {
    let ignored = if recursive { ignored_by_git(root) } else { BTreeSet::new() };
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(dir) = pending.pop() {
        for entry in std::fs::read_dir(&dir).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_skipped =
                name.as_encoded_bytes().starts_with(b".") || name == "node_modules" || ignored.contains(&entry.path());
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

/// Files, and directories in which git tracks nothing and ignores everything. None without git or a repository.
pub fn ignored_by_git(root: &Path) -> BTreeSet<PathBuf> {
    let mut git = Command::new("git");
    git.current_dir(root).args(["-c", "core.fsmonitor=false", "ls-files", "-z"]);
    git.args(["--others", "--ignored", "--exclude-standard", "--directory"]);
    // In a hook these are relative to another directory.
    for name in GIT_REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    let listed = helper::run(&mut git, Duration::from_secs(30)).map(|output| output.stdout).unwrap_or_default();
    let paths = listed.split(|byte| *byte == 0).filter(|path| !path.is_empty());
    paths.map(|path| root.join(OsStr::from_bytes(path))).collect()
}
