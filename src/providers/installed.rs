//! The packages in a project's data directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::package::share_tree;
use crate::fs;
use crate::terraform::lockfile::{self, Address};

/// HOST/NAMESPACE/NAME/VERSION/PLATFORM.
const PACKAGE_DEPTH: usize = 5;

/// Where a package lies in a plugin cache, an unpacked mirror or `.terraform/providers`.
pub fn package_path(base: &Path, address: &Address, version: &str, platform: &str) -> PathBuf {
    base.join(address.to_string()).join(version).join(platform)
}

pub fn root(data_dir: &Path) -> PathBuf {
    data_dir.join("providers")
}

/// The plugin cache that the user's own command sees, in a run's scratch directory.
pub fn private_cache(scratch: &Path) -> PathBuf {
    scratch.join("cache")
}

/// Turns each link into `scratch` into what Terraform would have left without a cache: the package
/// itself, or a link to the mirror that it came from.
pub fn take_from(data_dir: &Path, scratch: &Path) -> Result<()> {
    // Resolved, so that a link which came with a cloned repository cannot reach outside.
    let is_inside = |target: &PathBuf| {
        target.file_name().is_some() && target.parent().is_some_and(|dir| fs::resolve(dir).starts_with(scratch))
    };
    // `entries` does not look behind a linked directory, where Terraform installs all the same.
    let cache = private_cache(scratch);
    let cached =
        (0..PACKAGE_DEPTH).fold(vec![cache.clone()], |dirs, _| dirs.iter().flat_map(|dir| fs::list(dir)).collect());
    let places = cached.iter().filter_map(|package| Some(root(data_dir).join(package.strip_prefix(&cache).ok()?)));
    for link in entries(data_dir).into_iter().chain(places) {
        let Some(target) = link.read_link().ok().filter(is_inside) else { continue };
        fs::remove(&link)?;
        // The rename fails if the user has linked `providers` to another file system.
        if target.exists() && std::fs::rename(&target, &link).is_err() {
            share_tree(&target, &link)?;
        }
    }
    Ok(())
}

/// Terraform cannot install over a link whose cache has been deleted.
pub fn remove_dangling_links(data_dir: &Path) -> Result<()> {
    let is_dangling = |path: &PathBuf| path.is_symlink() && path.metadata().is_err_and(|error| fs::is_absent(&error));
    // A cloned repository can make `providers` a link to anywhere, where only a package's place is ours.
    let is_ours = |link: &PathBuf| {
        let dir = link.parent().unwrap_or(link);
        fs::resolve(dir).starts_with(fs::resolve(data_dir))
            || (lockfile::is_version(fs::file_name(dir)) && fs::file_name(link).contains('_'))
    };
    entries(data_dir).into_iter().filter(is_dangling).filter(is_ours).try_for_each(|link| fs::remove(&link))
}

/// Whether a link on the way leads `path` out of its place in the data directory. What is there
/// then may be anybody's, so it is never replaced or removed.
pub fn is_behind_link(data_dir: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).take_while(|dir| *dir != data_dir).any(Path::is_symlink)
}

/// Whether any package's place is behind a link.
pub fn has_links_above_packages(data_dir: &Path) -> bool {
    let root = root(data_dir);
    let is_above = |path: &PathBuf| path.strip_prefix(&root).is_ok_and(|rest| rest.iter().count() < PACKAGE_DEPTH);
    root.is_symlink() || entries(data_dir).iter().any(is_above)
}

/// Whether unpacking over an installed package would also change other projects' copies.
pub fn has_shared_files(data_dir: &Path) -> bool {
    let is_shared = |file: PathBuf| file.symlink_metadata().is_ok_and(|file| file.is_file() && file.nlink() > 1);
    entries(data_dir)
        .iter()
        .filter(|package| !package.is_symlink())
        .flat_map(|package| fs::list(package))
        .any(is_shared)
}

/// Packages and links to them. Before 0.14 they were under `plugins`.
fn entries(data_dir: &Path) -> Vec<PathBuf> {
    let mut level = vec![root(data_dir), data_dir.join("plugins")];
    let mut links = Vec::new();
    for _ in 0..PACKAGE_DEPTH {
        let (linked, plain): (Vec<_>, Vec<_>) =
            level.iter().flat_map(|dir| fs::list(dir)).partition(|path| path.is_symlink());
        links.extend(linked);
        level = plain;
    }
    links.extend(level);
    links
}
