//! Terragrunt's units, and the working copies in which it runs Terraform.
//!
//! A unit is a directory with a `terragrunt.hcl`. Terragrunt copies it and its module to
//!
//! ```text
//! DOWNLOAD_DIR/HASH_OF_THE_UNITS_PATH/HASH_OF_THE_SOURCE/SUBDIRECTORY
//! ```
//!
//! where the download directory is the unit's `.terragrunt-cache` unless the user names another.
//! The backend and a local state are in that copy. Pins, settings and the lock file belong to the unit.

mod config;
mod record;
mod search;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use base64::Engine;
use sha1::{Digest, Sha1};

pub use config::names_a_source;

use crate::env::Env;
use crate::fs;
use crate::paths::Paths;
use crate::process::identity::Process;
use crate::terraform::{Flavor, module};

const CACHE_DIR: &str = ".terragrunt-cache";
/// At the top of a downloaded source.
const SOURCE_MARKER: &str = ".terragrunt-source-version";
/// In the directory where Terraform runs.
const MODULE_MARKER: &str = ".terragrunt-module-manifest";
const STACK_FILE: &str = "terragrunt.stack.hcl";
/// How many directories `units_near` looks at.
const NEAR_LIMIT: usize = 2000;

/// A directory that Terragrunt has made, and may delete.
#[derive(Clone, Debug)]
pub struct WorkingCopy {
    /// `None` if the copy lies outside its unit, and no search has found that.
    pub unit: Option<PathBuf>,
    /// The top of the downloaded source.
    pub root: PathBuf,
}

/// Where Terraform runs on behalf of a directory.
#[derive(Debug, PartialEq, Eq)]
pub enum Site {
    /// It is no unit, or one that Terragrunt does not copy.
    Itself,
    Copy(PathBuf),
    /// Terragrunt has not run there yet, or its cache was deleted.
    NoCopy,
    /// The one that was used last comes first. The unit itself can be among them.
    Several(Vec<PathBuf>),
}

impl WorkingCopy {
    /// Costs nothing for a path that does not look like a copy's.
    pub fn containing(dir: &Path, env: &Env, paths: &Paths) -> Option<Self> {
        let root = source_root(dir)?;
        let slot = root.parent()?;
        let unit = unit_around(slot)
            .or_else(|| record::unit_of(paths, slot))
            .or_else(|| unit_with_the_same_config(slot, dir))
            .or_else(|| search::unit_named(fs::file_name(slot), env));
        Some(Self { unit, root: root.to_owned() })
    }

    /// The download directory, unless it is the unit's own cache.
    pub fn download_dir(&self) -> Option<&Path> {
        let dir = self.root.parent()?.parent()?;
        let is_default = self.unit.as_ref().is_some_and(|unit| dir == unit.join(CACHE_DIR));
        (!is_default).then_some(dir)
    }

    /// Writes down what the paths do not tell, so that the unit and the copy lead to each other later.
    pub fn remember(&self, paths: &Paths) {
        if let (Some(unit), Some(slot)) = (&self.unit, self.root.parent())
            && unit_around(slot).is_none()
        {
            record::write(paths, slot, unit);
        }
    }
}

pub fn is_working_copy(dir: &Path) -> bool {
    source_root(dir).is_some()
}

pub fn is_unit(dir: &Path) -> bool {
    config::file_in(dir).is_some() && !is_working_copy(dir)
}

/// For a directory that holds no module itself: the units below it, nearest first, or else the one around it.
pub fn units_near(dir: &Path) -> Vec<PathBuf> {
    if has_a_module(dir) {
        return Vec::new();
    }
    let mut units: Vec<PathBuf> =
        search::dirs_under(dir.to_owned()).take(NEAR_LIMIT).skip(1).filter(|it| is_unit(it)).collect();
    if units.is_empty() && !is_unit(dir) {
        units.extend(dir.ancestors().find(|it| is_unit(it)).map(Path::to_owned));
    }
    units.sort_by_cached_key(|unit| (unit.components().count(), unit.clone()));
    units
}

/// For a directory that holds no module itself: the nearest stack at or below it whose units are not generated.
pub fn ungenerated_stack_near(dir: &Path) -> Option<PathBuf> {
    let is_ungenerated = |it: &PathBuf| it.join(STACK_FILE).is_file() && units_near(it).is_empty();
    (!has_a_module(dir)).then(|| search::dirs_under(dir.to_owned()).take(NEAR_LIMIT).find(is_ungenerated))?
}

fn has_a_module(dir: &Path) -> bool {
    is_working_copy(dir) || config::names_a_source(dir) || !module::config_files(dir, Flavor::Tofu).is_empty()
}

/// A literal `terraform_version_constraint` that applies to a directory, and the file that holds it.
pub fn version_constraint(dir: &Path) -> Option<(String, PathBuf)> {
    if let Some(own) = config::version_constraint(dir) {
        return Some(own);
    }
    // `run --all` asks for the version once, where it was started, and holds every unit's constraint against that.
    if config::file_in(dir).is_some() || has_a_module(dir) {
        return None;
    }
    let root = dir.ancestors().find(|it| config::root_in(it).is_some());
    let is_terragrunt = |caller: Process| caller.name.starts_with("terragrunt");
    // Searching below every directory in which someone types `terraform version` would be slow.
    if root.is_none() && !Process::callers().take(2).any(is_terragrunt) {
        return None;
    }
    let units = units_near(dir);
    units.iter().map(PathBuf::as_path).chain(root.filter(|_| units.is_empty())).find_map(config::version_constraint)
}

pub fn site(dir: &Path, paths: &Paths) -> Site {
    if !is_unit(dir) {
        return Site::Itself;
    }
    let mut sites = copies_of(dir, paths);
    if has_run_in_place(dir) {
        sites.push(dir.to_owned());
    }
    sites.sort_by_cached_key(|site| std::cmp::Reverse(site.metadata().and_then(|it| it.modified()).ok()));
    match &sites[..] {
        [] => Site::NoCopy,
        [only] if only == dir => Site::Itself,
        [only] => Site::Copy(only.clone()),
        _ => Site::Several(sites),
    }
}

/// Before 1.0, Terragrunt did not copy a unit without a `source`.
pub fn has_run_in_place(unit: &Path) -> bool {
    let traces = [".terraform/terraform.tfstate", ".terraform/providers", "terraform.tfstate", "terraform.tfstate.d"];
    traces.iter().any(|name| unit.join(name).exists())
        && !module::config_files(unit, Flavor::Tofu).is_empty()
        && !config::names_a_source(unit)
}

fn copies_of(unit: &Path, paths: &Paths) -> Vec<PathBuf> {
    let recorded = record::slots_of(paths, unit);
    let mut copies = Vec::new();
    for slot in fs::list(&unit.join(CACHE_DIR)).iter().filter(|slot| !recorded.contains(slot)) {
        // A cache can be the download directory of other units too.
        let is_own = |copy: &PathBuf| unit_around(slot).or_else(|| unit_with_the_same_config(slot, copy)).is_some();
        if record::unit_of(paths, slot).is_none() {
            copies.extend(copies_in(slot).into_iter().filter(is_own));
        }
    }
    copies.extend(recorded.iter().flat_map(|slot| copies_in(slot)));
    copies
}

/// A slot is a unit's directory in a download directory. It holds a download of each source that the unit has had.
fn copies_in(slot: &Path) -> Vec<PathBuf> {
    let roots = fs::list(slot).into_iter().filter(|root| root.join(SOURCE_MARKER).exists());
    roots.flat_map(search::dirs_under).filter(|dir| dir.join(MODULE_MARKER).exists()).collect()
}

fn source_root(dir: &Path) -> Option<&Path> {
    let is_hash = |path: &Path| path.file_name().is_some_and(looks_like_a_hash);
    dir.ancestors()
        .find(|root| is_hash(root) && root.parent().is_some_and(is_hash) && root.join(SOURCE_MARKER).exists())
}

fn looks_like_a_hash(name: &OsStr) -> bool {
    name.len() == 27 && name.as_encoded_bytes().iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// The name of a unit's slot.
fn hash(unit: &Path) -> String {
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(Sha1::digest(unit.as_os_str().as_encoded_bytes()))
}

/// The directory whose `.terragrunt-cache` holds this slot.
fn owner_of_the_cache(slot: &Path) -> Option<&Path> {
    slot.parent().filter(|cache| fs::file_name(cache) == CACHE_DIR)?.parent()
}

fn unit_around(slot: &Path) -> Option<PathBuf> {
    owner_of_the_cache(slot).filter(|unit| hash(unit) == fs::file_name(slot)).map(Path::to_owned)
}

/// A unit that was reached through a link, or has been moved, has another hash. It is then recognised by its
/// `terragrunt.hcl`, which Terragrunt has copied.
fn unit_with_the_same_config(slot: &Path, copy: &Path) -> Option<PathBuf> {
    let content = |dir: &Path| fs::read(&config::file_in(dir)?, config::SIZE_LIMIT).ok()?;
    let unit = owner_of_the_cache(slot)?;
    (content(unit)? == content(copy)?).then(|| unit.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "iFATD-sHeM5XdgqGNdh8wPAiNeE";

    struct Disk {
        _dir: tempfile::TempDir,
        root: PathBuf,
        env: Env,
        paths: Paths,
    }

    impl Disk {
        fn new() -> Self {
            let dir = tempfile::tempdir().unwrap();
            let root = dir.path().canonicalize().unwrap();
            let env = Env::new(&root, &[("TFSHIM_HOME", "data"), ("PWD", root.join("repo/live").to_str().unwrap())]);
            let disk = Self { _dir: dir, root, paths: Paths::new(&env), env };
            disk.write("repo/.git/HEAD", "");
            disk
        }

        fn write(&self, path: impl AsRef<Path>, text: &str) -> PathBuf {
            let path = self.root.join(path);
            fs::write_private(&path, text.as_bytes()).unwrap();
            path.parent().unwrap().to_owned()
        }

        fn unit(&self, dir: &str) -> PathBuf {
            self.write(format!("{dir}/terragrunt.hcl"), &format!("# {dir}\n"))
        }

        fn copy(&self, unit: &Path, download_dir: &Path, subdirectory: &str) -> PathBuf {
            let root = self.write(download_dir.join(hash(unit)).join(SOURCE).join(SOURCE_MARKER), "");
            let copy = self.write(root.join(subdirectory).join(MODULE_MARKER), "");
            std::fs::copy(unit.join("terragrunt.hcl"), copy.join("terragrunt.hcl")).unwrap();
            copy
        }

        fn unit_of(&self, copy: &Path) -> Option<PathBuf> {
            let found = WorkingCopy::containing(copy, &self.env, &self.paths).unwrap();
            found.remember(&self.paths);
            found.unit
        }
    }

    #[test]
    fn a_unit_has_no_copy_then_one_then_several() {
        let disk = Disk::new();
        let unit = disk.unit("repo/live/a");
        assert_eq!(site(&unit, &disk.paths), Site::NoCopy);
        let first = disk.copy(&unit, &unit.join(CACHE_DIR), "modules/one");
        assert_eq!(site(&unit, &disk.paths), Site::Copy(first.clone()));
        assert_eq!((site(&first, &disk.paths), disk.unit_of(&first)), (Site::Itself, Some(unit.clone())));
        assert!(!disk.paths.data.exists(), "the usual layout needs no record");
        let second = disk.copy(&unit, &unit.join(CACHE_DIR), "modules/two");
        assert!(
            matches!(site(&unit, &disk.paths), Site::Several(all) if all.contains(&first) && all.contains(&second))
        );
    }

    #[test]
    fn a_copy_elsewhere_is_traced_through_the_repository_and_remembered() {
        let disk = Disk::new();
        disk.unit("repo/live/a");
        let unit = disk.unit("repo/shared/.terragrunt-stack/b");
        let copy = disk.copy(&unit, &disk.root.join("downloads"), "");
        assert_eq!(disk.unit_of(&copy), Some(unit.clone()));
        assert_eq!(site(&unit, &disk.paths), Site::Copy(copy.clone()));
        let stranger = disk.copy(&disk.unit("other/c"), &disk.root.join("downloads"), "");
        assert_eq!(disk.unit_of(&stranger), None);
        fs::remove(&disk.root.join("downloads")).unwrap();
        assert_eq!(site(&unit, &disk.paths), Site::NoCopy);
    }

    #[test]
    fn a_shared_cache_does_not_make_its_owner_the_unit() {
        let disk = Disk::new();
        let (top, unit) = (disk.unit("repo/live"), disk.unit("repo/live/a"));
        let copy = disk.copy(&unit, &top.join(CACHE_DIR), "");
        assert_eq!(site(&top, &disk.paths), Site::NoCopy);
        assert_eq!(disk.unit_of(&copy), Some(unit));
    }

    #[test]
    fn a_unit_behind_a_link_owns_its_copy() {
        let disk = Disk::new();
        let unit = disk.unit("elsewhere/a");
        std::os::unix::fs::symlink(&unit, disk.root.join("link")).unwrap();
        let copy = disk.copy(&disk.root.join("link"), &unit.join(CACHE_DIR), "");
        assert_eq!(site(&unit, &disk.paths), Site::Copy(copy.clone()));
        assert_eq!(disk.unit_of(&copy), Some(unit));
    }

    #[test]
    fn a_state_in_the_unit_counts_only_where_terraform_can_have_written_it() {
        let disk = Disk::new();
        let unit = disk.unit("repo/live/a");
        disk.write(unit.join("terraform.tfstate"), "{}");
        assert_eq!(site(&unit, &disk.paths), Site::NoCopy);
        disk.write(unit.join("main.tf"), "");
        assert_eq!(site(&unit, &disk.paths), Site::Itself);
        disk.write(unit.join("terragrunt.hcl"), "terraform {\n  source = local.module\n}\n");
        assert_eq!(site(&unit, &disk.paths), Site::NoCopy);
    }
}
