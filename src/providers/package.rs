//! An unpacked provider package in the store: its files, and a manifest that spares hashing them.

use std::fs::File;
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
        share_tree(source, &files)?;
        let stamps = stamps(&files)?;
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

    /// A matching hash is not enough: it leaves out file modes, which an archive or a CI artifact may have lost.
    pub fn can_run(&self) -> bool {
        self.manifest.files.iter().any(|stamp| stamp.executable && stamp.name.starts_with("terraform-provider-"))
    }

    pub fn size(&self) -> u64 {
        fs::disk_use(&self.files())
    }

    /// Whether anything outside the store shares its files, so that removing it would free nothing.
    pub fn is_shared(&self) -> bool {
        let files = self.files();
        self.manifest.files.iter().any(|stamp| files.join(&stamp.name).metadata().is_ok_and(|file| file.nlink() > 1))
            || fs::list(&self.clones()).iter().any(|link| link.read_link().is_ok_and(|clone| self.is_at(&clone)))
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

    /// Hashes the files, and returns whether they are intact and can be used.
    pub fn verify(&mut self) -> bool {
        self.is_plausible() && hash(&self.files()).is_ok_and(|h1| h1 == self.manifest.h1) && self.renew().is_ok()
    }

    /// Gives a new inode to each file that was written to, as Terraform without tfshim does through a hard link.
    /// macOS keeps a program's signature by inode, and kills one that was rewritten, even with the same bytes.
    fn renew(&mut self) -> Result<()> {
        let files = self.files();
        for stamp in stamps(&files)?.iter().filter(|stamp| !self.manifest.files.contains(stamp)) {
            let staged = fs::stage_dir(&self.dir)?;
            let (path, copy) = (files.join(&stamp.name), staged.path().join("copy"));
            fs_err::copy(&path, &copy)?;
            // A time of its own tells it from the rewritten file, which projects still hold.
            File::open(&copy)?.set_modified(SystemTime::now())?;
            fs_err::rename(copy, path)?;
        }
        self.manifest.files = stamps(&files)?;
        self.save()
    }

    /// Makes `target` a real directory with these files. Clones and hard links cost no space, and outlive
    /// both the store and a move to another machine.
    pub fn place(&self, target: &Path) -> Result<()> {
        let _ = File::open(self.manifest_path()).and_then(|file| file.set_modified(SystemTime::now()));
        if !self.is_at(target) {
            self.replace(target)?;
        }
        // At worst `prune` removes a package that is in use, which breaks nothing.
        let _ = self.note_if_cloned(target);
        Ok(())
    }

    /// A clone, unlike a hard link, leaves no trace on the original.
    fn note_if_cloned(&self, target: &Path) -> Result<()> {
        let Some(Stamp { name, .. }) = self.manifest.files.first() else { return Ok(()) };
        let (ours, theirs) = (self.files().join(name).metadata()?, target.join(name).metadata()?);
        if ours.dev() == theirs.dev() && ours.ino() != theirs.ino() {
            fs::link(target, &self.clones().join(&fs::sha256_hex(target.as_os_str().as_encoded_bytes())[..32]))?;
        }
        Ok(())
    }

    fn replace(&self, target: &Path) -> Result<()> {
        let parent = target.parent().unwrap_or(target);
        fs_err::create_dir_all(parent)?;
        fs::sweep_staged(parent, Duration::from_secs(3600));
        let staged = fs::stage_dir(parent)?;
        let built = staged.path().join("package");
        share_tree(&self.files(), &built)?;
        if target.symlink_metadata().is_ok() {
            fs_err::rename(target, staged.path().join("replaced"))?;
        }
        Ok(fs_err::rename(built, target)?)
    }

    /// Goes by sizes and times, which `share_tree` keeps. Terraform is about to check the contents.
    fn is_at(&self, target: &Path) -> bool {
        let is_same = |ours: std::fs::Metadata, theirs: std::fs::Metadata| {
            // Another file system may keep only whole seconds.
            let fractions_agree = ours.dev() != theirs.dev() || ours.mtime_nsec() == theirs.mtime_nsec();
            let is_as_runnable = theirs.mode() & 0o100 >= ours.mode() & 0o100;
            (ours.len(), ours.mtime()) == (theirs.len(), theirs.mtime()) && fractions_agree && is_as_runnable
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
        fs::write_json_unsynced(&self.manifest_path(), &self.manifest)
    }

    fn manifest_path(&self) -> PathBuf {
        self.dir.join("manifest.json")
    }

    /// Holds a link to each place where the package was cloned.
    fn clones(&self) -> PathBuf {
        self.dir.join("clones")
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

/// Clones each file where the file system can, since a write to a clone reaches no other project. Otherwise
/// it makes a hard link, or else a copy. Files keep their times, and their modes for other users in a container.
pub fn share_tree(source: &Path, target: &Path) -> Result<()> {
    for name in names(source)? {
        let (from, to) = (fs::resolve(&source.join(&name)), target.join(&name));
        fs_err::create_dir_all(to.parent().unwrap_or(target))?;
        if reflink_copy::reflink(&from, &to).is_err() {
            if std::fs::hard_link(&from, &to).is_ok() {
                continue;
            }
            fs_err::copy(&from, &to)?;
        }
        // A file system that takes neither only costs another copy next time.
        let original = fs_err::metadata(&from)?;
        let _ = std::fs::set_permissions(&to, original.permissions());
        let _ = File::open(&to).and_then(|file| file.set_modified(original.modified()?));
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const PROGRAM: &str = "terraform-provider-a";

    fn stored(root: &Path) -> Package {
        let source = root.join("source");
        fs::write_unsynced(&source.join(PROGRAM), b"program").unwrap();
        std::fs::set_permissions(source.join(PROGRAM), PermissionsExt::from_mode(0o755)).unwrap();
        let package = Package::create(&root.join("store"), &source, None).unwrap();
        fs::remove(&source).unwrap();
        package
    }

    #[test]
    fn an_inode_that_was_rewritten_is_never_placed_again() {
        let root = tempfile::tempdir().unwrap();
        let (mut package, project) = (stored(root.path()), root.path().join("project"));
        package.place(&project).unwrap();
        std::fs::write(project.join(PROGRAM), b"program").unwrap();
        let rewritten = File::open(project.join(PROGRAM)).unwrap();
        rewritten.set_modified(SystemTime::UNIX_EPOCH).unwrap();

        assert!(package.verify() && package.is_unchanged() && package.can_run());
        for target in [project, root.path().join("other")] {
            package.place(&target).unwrap();
            assert_ne!(target.join(PROGRAM).metadata().unwrap().ino(), rewritten.metadata().unwrap().ino());
            assert_eq!(hash(&target).unwrap(), package.h1());
        }
    }

    #[test]
    fn a_package_is_in_use_for_as_long_as_a_clone_of_it_stands() {
        let root = tempfile::tempdir().unwrap();
        let (package, project) = (stored(root.path()), root.path().join("project"));
        // A copy with the original's time is all that can be seen of a clone.
        let original = package.files().join(PROGRAM);
        fs::create_private_dir(&project).unwrap();
        std::fs::copy(&original, project.join(PROGRAM)).unwrap();
        let clone = File::open(project.join(PROGRAM)).unwrap();
        clone.set_modified(original.metadata().unwrap().modified().unwrap()).unwrap();
        assert!(!package.is_shared());

        package.place(&project).unwrap();
        assert_eq!(project.join(PROGRAM).metadata().unwrap().ino(), clone.metadata().unwrap().ino());
        assert!(package.is_shared());
        fs::remove(&project).unwrap();
        assert!(!package.is_shared());
    }
}
