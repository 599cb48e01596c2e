//! Finds a unit from the hash of its path, which is all that Terragrunt passes on to Terraform.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::env::Env;
use crate::fs;
use crate::process::identity::Process;

/// One walk gives up after this many directories.
const DIR_LIMIT: usize = 50_000;
/// How far up the callers are followed, through wrappers, to Terragrunt.
const CALLER_LIMIT: usize = 4;

/// Looks under the directory that Terragrunt was started for, and then through the repository around that
/// or else its parent, where a unit's dependencies are.
pub fn unit_named(hash: &str, env: &Env) -> Option<PathBuf> {
    let starts = starting_dirs(env);
    let mut tops = starts.clone();
    for repository in starts.iter().filter_map(|start| repository_around(start).or(start.parent())) {
        if !tops.iter().any(|top| top == repository) {
            tops.push(repository.to_owned());
        }
    }
    tops.into_iter().flat_map(dirs_under).find(|dir| super::hash(dir) == hash).map(|unit| fs::resolve(&unit))
}

pub fn repository_around(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|dir| dir.join(".git").exists())
}

/// A directory and those below it, nearest first, without links and without what tools hide there.
pub fn dirs_under(top: PathBuf) -> impl Iterator<Item = PathBuf> {
    let mut queue = VecDeque::from([top]);
    let next = move || {
        let dir = queue.pop_front()?;
        for entry in std::fs::read_dir(&dir).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let is_hidden = name.as_bytes().starts_with(b".") && name != ".terragrunt-stack";
            if !is_hidden && name != "node_modules" && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                queue.push_back(entry.path());
            }
        }
        Some(dir)
    };
    std::iter::from_fn(next).take(DIR_LIMIT)
}

/// Terragrunt hashes a path as it was given, so each is tried with its links and without.
fn starting_dirs(env: &Env) -> Vec<PathBuf> {
    let caller = caller();
    let variable = env.get("TG_WORKING_DIR").or_else(|| env.get("TERRAGRUNT_WORKING_DIR")).map(PathBuf::from);
    let working_dir = caller.as_ref().and_then(|caller| caller.working_dir.clone()).or(variable).unwrap_or_default();
    // Terragrunt leaves PWD as the user's shell set it.
    let bases = env.path("PWD").into_iter().chain(caller.map(|caller| caller.dir));
    let mut dirs: Vec<PathBuf> = Vec::new();
    for dir in bases.map(|base| cleaned(&base.join(&working_dir))).flat_map(|dir| [fs::resolve(&dir), dir]) {
        if !dirs.contains(&dir) && !super::is_working_copy(&dir) {
            dirs.push(dir);
        }
    }
    dirs
}

struct Caller {
    dir: PathBuf,
    /// The value of `--working-dir`.
    working_dir: Option<PathBuf>,
}

/// The nearest calling process that stands outside a working copy.
fn caller() -> Option<Caller> {
    Process::callers().take(CALLER_LIMIT).find_map(|process| {
        let dir = process.dir().filter(|dir| !super::is_working_copy(dir))?;
        Some(Caller { dir, working_dir: working_dir_in(&process.arguments()) })
    })
}

fn working_dir_in(arguments: &[OsString]) -> Option<PathBuf> {
    let mut words = arguments.iter().map(|word| word.as_bytes());
    while let Some(word) = words.next() {
        let mut parts = word.splitn(2, |byte| *byte == b'=');
        if parts.next().is_some_and(|name| name.starts_with(b"-") && name.ends_with(b"-working-dir")) {
            return parts.next().or_else(|| words.next()).map(|dir| OsStr::from_bytes(dir).into());
        }
    }
    None
}

/// Without `.` and `..`, and without looking at the disk, as Go cleans a path.
fn cleaned(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(component);
        }
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_working_dir_is_read_in_every_spelling() {
        for (line, dir) in [
            ("terragrunt run --working-dir ../a=b -- plan", Some("../a=b")),
            ("terragrunt plan --working-dir=/a", Some("/a")),
            ("terragrunt plan --terragrunt-working-dir a", Some("a")),
            ("terragrunt plan -var my-working-dir=a", None),
        ] {
            let arguments: Vec<OsString> = line.split(' ').skip(1).map(OsString::from).collect();
            assert_eq!(working_dir_in(&arguments), dir.map(PathBuf::from), "{line}");
        }
        assert_eq!(cleaned(Path::new("/a/b/../c/./")).as_os_str(), "/a/c");
    }
}
