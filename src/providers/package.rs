//! An unpacked provider package in the store: its files, and a manifest that spares hashing them.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde::{Deserialize, Serialize};

use crate::{fs, ui};

const FILE_LIMIT: usize = 10_000;
const DEPTH_LIMIT: usize = 32;

pub struct Package {
    dir: PathBuf,
    manifest: Manifest,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    h1: String,
    files: Vec<Stamp>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    name: String,
    size: u64,
    modified: (i64, i64),
    executable: bool,
}

impl Package {
    /// Builds one in the empty `dir` from the files in `source`. They are hashed unless `h1` is known.
    pub fn create(dir: &Path, source: &Path, h1: Option<&str>) -> Result<Self> {
        let files = dir.join("files");
        link_tree(source, &files)?;
        let stamps = stamps(&files)?;
        for stamp in &stamps {
            fs::sync_path(&files.join(&stamp.name))?;
        }
        let h1 = h1.map_or_else(|| hash(&files), |h1| Ok(h1.to_owned()))?;
        let package = Self { dir: dir.to_owned(), manifest: Manifest { h1, files: stamps } };
        package.save()?;
        Ok(package)
    }

    pub fn open(dir: &Path) -> Option<Self> {
        let manifest = fs::read_json(&dir.join("manifest.json")).ok()??;
        Some(Self { dir: dir.to_owned(), manifest })
    }

    pub fn h1(&self) -> &str {
        &self.manifest.h1
    }

    /// The hash says nothing of file modes, which an archive or a CI artifact may have lost.
    pub fn can_run(&self) -> bool {
        self.manifest.files.iter().any(|stamp| stamp.executable && stamp.name.starts_with("terraform-provider-"))
    }

    pub fn size(&self) -> u64 {
        fs::disk_use(&self.files())
    }

    /// Whether anything outside the store shares its files, so that removing it would free nothing.
    pub fn is_linked(&self) -> bool {
        let files = self.files();
        self.manifest.files.iter().any(|stamp| files.join(&stamp.name).metadata().is_ok_and(|file| file.nlink() > 1))
    }

    pub fn last_used(&self) -> Option<SystemTime> {
        self.manifest_path().metadata().ok()?.modified().ok()
    }

    /// Whether its files look as they did when they were hashed. Reads none of them.
    pub fn is_unchanged(&self) -> bool {
        stamps(&self.files()).is_ok_and(|stamps| stamps == self.manifest.files)
    }

    /// As `is_unchanged`, but a file that was only touched or written again with the same length passes.
    pub fn is_plausible(&self) -> bool {
        let agree = |(now, then): (&Stamp, &Stamp)| {
            now.name == then.name && now.size == then.size && now.executable >= then.executable
        };
        let recorded = &self.manifest.files;
        stamps(&self.files())
            .is_ok_and(|stamps| stamps.len() == recorded.len() && stamps.iter().zip(recorded).all(agree))
    }

    /// Hashes the files, and stamps them anew if they are intact.
    pub fn verify(&mut self) -> bool {
        if !self.is_plausible() {
            return false;
        }
        let Ok(stamps) = stamps(&self.files()) else { return false };
        let is_intact = hash(&self.files()).is_ok_and(|h1| h1 == self.manifest.h1);
        if is_intact {
            self.manifest.files = stamps;
            // Failing to save only costs another hashing.
            let _ = self.save();
        }
        is_intact
    }

    /// Makes `target` a real directory with these files. Hard links cost no space, and outlive both
    /// the store and a move to another machine.
    pub fn place(&self, target: &Path) -> Result<()> {
        let _ = File::open(self.manifest_path()).and_then(|file| file.set_modified(SystemTime::now()));
        if self.is_at(target) {
            return Ok(());
        }
        let parent = target.parent().unwrap_or(target);
        fs_err::create_dir_all(parent)?;
        fs::sweep_staged(parent, Duration::from_secs(3600));
        let staged = fs::stage_dir(parent)?;
        let built = staged.path().join("package");
        link_tree(&self.files(), &built)?;
        if target.symlink_metadata().is_ok() {
            fs_err::rename(target, staged.path().join("replaced"))?;
        }
        Ok(fs_err::rename(built, target)?)
    }

    fn is_at(&self, target: &Path) -> bool {
        let is_same = |ours: Metadata, theirs: Metadata| {
            // On another file system it can only be a copy, which Terraform is about to check.
            if ours.dev() == theirs.dev() { ours.ino() == theirs.ino() } else { ours.len() == theirs.len() }
        };
        let holds =
            |stamp: &Stamp| match (self.files().join(&stamp.name).metadata(), target.join(&stamp.name).metadata()) {
                (Ok(ours), Ok(theirs)) => is_same(ours, theirs),
                _ => false,
            };
        let has_no_more = || names(target).is_ok_and(|names| names.len() == self.manifest.files.len());
        !target.is_symlink() && self.manifest.files.iter().all(holds) && has_no_more()
    }

    fn save(&self) -> Result<()> {
        fs::write_json(&self.manifest_path(), &self.manifest)
    }

    fn manifest_path(&self) -> PathBuf {
        self.dir.join("manifest.json")
    }

    fn files(&self) -> PathBuf {
        self.dir.join("files")
    }
}

/// Terraform's `h1:` hash: SHA-256 over a `sha256sum` listing of the files in name order.
pub fn hash(dir: &Path) -> Result<String> {
    let mut listing = String::new();
    for name in names(dir)? {
        let digest = fs::sha256_of(fs_err::File::open(dir.join(&name))?)?;
        listing.push_str(&format!("{}  {name}\n", hex::encode(digest)));
    }
    Ok(format!("h1:{}", base64::engine::general_purpose::STANDARD.encode(fs::sha256_of(listing.as_bytes())?)))
}

/// Files keep their modes, so that another user in a container can run them.
pub fn link_tree(source: &Path, target: &Path) -> Result<()> {
    for name in names(source)? {
        let (from, to) = (fs::resolve(&source.join(&name)), target.join(&name));
        fs_err::create_dir_all(to.parent().unwrap_or(target))?;
        if std::fs::hard_link(&from, &to).is_err() {
            fs_err::copy(&from, &to)?;
        }
    }
    Ok(())
}

fn stamps(dir: &Path) -> Result<Vec<Stamp>> {
    let stamp = |name: String| {
        let file = fs_err::metadata(dir.join(&name))?;
        let modified = (file.mtime(), file.mtime_nsec());
        Ok(Stamp { name, size: file.len(), modified, executable: file.mode() & 0o100 != 0 })
    };
    names(dir)?.into_iter().map(stamp).collect()
}

/// The relative paths of all files, sorted.
fn names(dir: &Path) -> Result<Vec<String>> {
    let not_a_package = || format!("{} is not a provider package", ui::path(dir));
    let (mut names, mut pending, mut seen) = (Vec::new(), vec![(dir.to_owned(), 0)], 0);
    while let Some((path, depth)) = pending.pop() {
        seen += 1;
        ensure!(seen <= FILE_LIMIT && depth <= DEPTH_LIMIT, not_a_package());
        if path.is_dir() {
            pending.extend(fs::list(&path).into_iter().map(|child| (child, depth + 1)));
        } else {
            ensure!(depth > 0 && path.is_file(), not_a_package());
            let name = path.strip_prefix(dir).ok().and_then(Path::to_str);
            names.push(name.with_context(not_a_package)?.to_owned());
        }
    }
    ensure!(!names.is_empty(), not_a_package());
    names.sort_unstable();
    Ok(names)
}
