//! Installed releases and the default, in tfenv's layout:
//!
//! ```text
//! versions/V/terraform   a release; the directory's modification time is its last use
//! version                the default
//! version.prev           the default before that
//! ```

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};

use super::Spec;
use super::pin::{self, Pin};
use crate::context::Context;
use crate::terraform::{Flavor, Version};
use crate::{fs, ui};

/// A use is recorded at most this often, so that nearly every call writes nothing.
const USE_PRECISION: Duration = Duration::from_secs(3600);

pub struct Store {
    flavor: Flavor,
    /// Where everything is written.
    pub root: PathBuf,
    /// `TFENV_CONFIG_DIR`, which other accounts may be meant to read.
    pub is_shared: bool,
    /// What tfenv or tofuenv left behind, used as it stands.
    inherited: Vec<PathBuf>,
    listing: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Installed {
    pub version: Version,
    pub path: PathBuf,
    /// It belongs to an installation of tfenv or tofuenv.
    pub is_inherited: bool,
    /// Its modification time is the last use. It is the release's directory, but in a shared store a file of our
    /// own: tfenv does not touch the directory, so a release that only tfenv runs would look unused.
    use_marker: PathBuf,
}

impl Store {
    pub fn new(ctx: &Context, flavor: Flavor) -> Self {
        let own = ctx.paths.store(flavor.command());
        let listing = own.join("releases");
        let in_home = |path: &str| ctx.env.home().map(|home| home.join(path));
        let (shared, inherited) = match flavor {
            // Homebrew's tfenv keeps its files in ~/.config/tfenv.
            Flavor::Terraform => (
                ctx.env.path("TFENV_CONFIG_DIR"),
                vec![ctx.env.path("TFENV_ROOT").or_else(|| in_home(".tfenv")), in_home(".config/tfenv")],
            ),
            Flavor::Tofu => (None, vec![ctx.env.path("TOFUENV_ROOT").or_else(|| in_home(".tofuenv"))]),
        };
        let is_shared = shared.is_some();
        let inherited = if is_shared { Vec::new() } else { inherited.into_iter().flatten().collect() };
        Self { flavor, root: shared.unwrap_or(own), is_shared, inherited, listing }
    }

    /// Where a release is, or will be once it is installed.
    pub fn path(&self, version: &Version) -> PathBuf {
        self.path_in(&self.root, version)
    }

    pub fn find(&self, version: &Version) -> Option<Installed> {
        let path = |root: &PathBuf| Some((self.path_in(root, version), *root != self.root));
        let (path, is_inherited) = self.roots().filter_map(path).find(|(path, _)| path.is_file())?;
        let use_marker = match self.is_shared {
            true => self.listing.with_file_name("used").join(version.to_string()),
            false => path.parent()?.to_owned(),
        };
        Some(Installed { version: version.clone(), path, is_inherited, use_marker })
    }

    /// As `Spec::parse`, but tfenv takes any name in its store for a version, and people keep their own builds there.
    pub fn spec(&self, text: &str) -> Option<Spec> {
        self.own_build(text.trim()).map(Spec::OwnBuild).or_else(|| Spec::parse(text))
    }

    /// The names and executables of the builds that are not releases.
    pub fn own_builds(&self) -> Vec<(String, PathBuf)> {
        let names: BTreeSet<String> = self.version_dirs().map(|dir| fs::file_name(&dir).to_owned()).collect();
        names.into_iter().filter_map(|name| self.own_build(&name).map(|path| (name, path))).collect()
    }

    fn own_build(&self, name: &str) -> Option<PathBuf> {
        // A cloned repository's pin must not lead out of the store.
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_+".contains(&byte));
        let is_keyword = ["latest", "latest-allowed", "min-required", "system"].contains(&name);
        if !is_plain || is_keyword || Version::parse(name).is_some_and(|release| release.to_string() == name) {
            return None;
        }
        self.roots().map(|root| self.path_in(root, name)).find(|path| path.is_file())
    }

    /// Newest first.
    pub fn list(&self) -> Vec<Installed> {
        self.names().iter().filter_map(|version| self.find(version)).collect()
    }

    /// The newest release that passes.
    pub fn newest(&self, passes: impl Fn(&Version) -> bool) -> Option<Installed> {
        self.names().iter().filter(|version| passes(version)).find_map(|version| self.find(version))
    }

    /// Takes a release out of sight in one step, so that a kill leaves no part of it to be run.
    pub fn remove(&self, installed: &Installed) -> Result<()> {
        let dir = installed.dir();
        let versions = dir.parent().unwrap_or(dir);
        let trash = fs::stage_dir_beside(versions)?;
        std::fs::rename(dir, trash.path().join("removed"))
            .with_context(|| format!("cannot remove {}", ui::path(dir)))?;
        // As tfenv does; this fails while any release is left.
        let _ = std::fs::remove_dir(versions);
        Ok(trash.close()?)
    }

    /// The file that holds the default, or would.
    pub fn default_file(&self) -> PathBuf {
        self.existing("version").unwrap_or_else(|| self.root.join("version"))
    }

    pub fn default(&self) -> Result<Option<Pin>> {
        self.read("version")
    }

    pub fn previous_default(&self) -> Result<Option<Pin>> {
        self.read("version.prev")
    }

    pub fn set_default(&self, text: &str) -> Result<()> {
        if let Some(old) = self.default().ok().flatten().filter(|old| old.text != text) {
            self.write("version.prev", &old.text)?;
        }
        self.write("version", text)
    }

    /// The releases that a mirror last listed, for `min-required` to go by offline.
    pub fn known_releases(&self) -> Vec<Version> {
        let text = fs::read_text(&self.listing, fs::MIB).ok().flatten().unwrap_or_default();
        text.lines().filter_map(Version::parse).collect()
    }

    pub fn remember_releases(&self, releases: &[Version]) {
        let text: String = releases.iter().map(|version| format!("{version}\n")).collect();
        if let Err(error) = fs::write_unsynced(&self.listing, text.as_bytes()) {
            ui::debug(|| format!("releases not remembered: {error:#}"));
        }
    }

    fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.root).chain(&self.inherited)
    }

    fn path_in(&self, root: &Path, version: impl Display) -> PathBuf {
        root.join(format!("versions/{version}/{}", self.flavor.command()))
    }

    fn version_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.roots().flat_map(|root| fs::list(&root.join("versions")))
    }

    fn names(&self) -> Vec<Version> {
        let dirs = self.version_dirs();
        let mut versions: Vec<Version> = dirs.filter_map(|dir| Version::parse(fs::file_name(&dir))).collect();
        versions.sort_by(|a, b| b.cmp(a));
        versions.dedup();
        versions
    }

    fn existing(&self, name: &str) -> Option<PathBuf> {
        self.roots().map(|root| root.join(name)).find(|path| path.metadata().is_ok_and(|file| file.len() > 0))
    }

    fn read(&self, name: &str) -> Result<Option<Pin>> {
        let Some(path) = self.existing(name) else { return Ok(None) };
        pin::read_plain(&path)?.map(|request| request.understood(|text| self.spec(text))).transpose()
    }

    fn write(&self, name: &str, line: &str) -> Result<()> {
        let write = if self.is_shared { fs::write_user_file } else { fs::write_private };
        write(&self.root.join(name), format!("{line}\n").as_bytes())
    }
}

impl Installed {
    /// When it last ran through the shim, or was installed. Unknown for an inherited release.
    pub fn last_used(&self) -> Option<SystemTime> {
        if self.is_inherited {
            return None;
        }
        self.use_marker.metadata().and_then(|marker| marker.modified()).ok()
    }

    pub fn record_use(&self) {
        // A read-only store is fine to run from.
        match self.last_used() {
            Some(time) if time.elapsed().is_ok_and(|age| age > USE_PRECISION) => {
                let _ = File::open(&self.use_marker).and_then(|marker| marker.set_modified(SystemTime::now()));
            }
            None if !self.is_inherited => drop(fs::write_unsynced(&self.use_marker, b"")),
            _ => {}
        }
    }

    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}
