//! Reading people's files, and writing our own so that a kill at any moment is safe.

mod lock;
pub mod room;
mod stray;
mod sync;

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

pub use lock::Lock;
pub use stray::Stray;
pub use sync::{sync, sync_path};

use crate::ui;

pub const MIB: u64 = 1 << 20;

/// Everything staged starts with this, so that `sweep_staged` can find what a kill left behind.
pub const STAGED_PREFIX: &str = ".tfshim-tmp-";

/// A regular file's bytes, or `None` if nothing is there. A file past `limit` is refused unread.
pub fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    // Looked at before it is opened, because opening a FIFO would block.
    let metadata = match std::fs::metadata(path) {
        Ok(metadata) => metadata,
        Err(error) if is_absent(&error) => return Ok(None),
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", ui::path(path))),
    };
    if !metadata.is_file() {
        bail!("{} is not a regular file; remove or replace it", ui::path(path));
    }
    if metadata.len() > limit {
        bail!("{} is larger than the limit of {}; check that it is the right file", ui::path(path), ui::size(limit));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    fs_err::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// As `read`, decoded by `decode`.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>> {
    Ok(read(path, limit)?.map(|bytes| decode(&bytes)))
}

/// Text as editors save it (UTF-8 or, with a BOM, UTF-16), without the BOM and with LF line ends.
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text.into_owned() }
}

/// One of our own JSON files.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = read(path, 16 * MIB)? else {
        return Ok(None);
    };
    match serde_json::from_slice(&bytes) {
        Ok(value) => Ok(Some(value)),
        Err(_) => bail!("{} is damaged; delete it", ui::path(path)),
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A directory's entries in name order; none if it is absent or unreadable.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths
}

/// The path with links resolved as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(resolved), _, _) => resolved,
        (Err(_), Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    }
}

/// Bytes in all regular files under a path, links not followed.
pub fn disk_use(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => list(path).iter().map(|entry| disk_use(entry)).sum(),
        Ok(metadata) if metadata.is_file() => metadata.len(),
        _ => 0,
    }
}

pub fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create {}", ui::path(dir)))
}

/// A 0600 file in `dir`, which is created. It disappears unless it is passed to `commit`.
pub fn stage(dir: &Path) -> Result<NamedTempFile> {
    room::check(dir)?;
    create_private_dir(dir)?;
    tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .tempfile_in(dir)
        .with_context(|| format!("cannot write in {}", ui::path(dir)))
}

/// A 0700 directory in `parent`, which is created. It disappears when dropped.
pub fn stage_dir(parent: &Path) -> Result<TempDir> {
    create_private_dir(parent)?;
    tempfile::Builder::new()
        .prefix(STAGED_PREFIX)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
        .with_context(|| format!("cannot write in {}", ui::path(parent)))
}

/// A staged directory from which a rename reaches into `dir`: beside it, unless it is a mount or a link.
pub fn stage_dir_beside(dir: &Path) -> Result<TempDir> {
    let device = |path: &Path| path.metadata().map(|metadata| metadata.dev()).ok();
    stage_dir(if dir.exists() && device(dir) != device(parent(dir)) { dir } else { parent(dir) })
}

/// Syncs a staged file and renames it into place.
pub fn commit(staged: NamedTempFile, path: &Path) -> Result<()> {
    let rename = || -> io::Result<()> {
        sync(staged.as_file())?;
        staged.persist(path)?;
        sync_path(parent(path))
    };
    rename().with_context(|| format!("cannot write {}", ui::path(path)))
}

/// Replaces one of our own files whole, with mode 0600.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with_mode(path, bytes, 0o600)
}

/// As `write_private`, but quick, for what can be made again: a power cut may leave the file empty or cut short.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut staged = stage(parent(path))?;
    let written = staged.write_all(bytes).and_then(|()| Ok(staged.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", ui::path(path)))
}

pub fn write_json_unsynced(path: &Path, value: &impl Serialize) -> Result<()> {
    write_unsynced(path, &serde_json::to_vec(value)?)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    write_private(path, &bytes)
}

/// Replaces a user's file whole, through any link to it and keeping its mode; a new one is 0644.
pub fn write_user_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_user_file(&resolve(path), bytes)
}

/// The same, but a link is replaced rather than followed.
pub fn replace_user_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with_mode(path, bytes, path.metadata().map_or(0o644, |metadata| metadata.permissions().mode()))
}

/// Makes `path` a link to `target`, without a moment at which it is missing.
pub fn link(target: &Path, path: &Path) -> Result<()> {
    let stage = stage_dir(parent(path))?;
    let staged = stage.path().join("link");
    std::os::unix::fs::symlink(target, &staged)
        .and_then(|()| std::fs::rename(&staged, path))
        .with_context(|| format!("cannot link {}", ui::path(path)))
}

fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let staged = stage(parent(path))?;
    let mut file = staged.as_file();
    file.set_permissions(Permissions::from_mode(mode))
        .and_then(|()| file.write_all(bytes))
        .with_context(|| format!("cannot write {}", ui::path(path)))?;
    commit(staged, path)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Removes a file, link or directory tree; it is fine if nothing is there.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path),
        _ => std::fs::remove_file(path),
    };
    match removed {
        Err(error) if !is_absent(&error) => Err(error).with_context(|| format!("cannot remove {}", ui::path(path))),
        _ => Ok(()),
    }
}

/// Fills `dir` with links to the entries of `real`, all but one.
pub fn link_entries(real: &Path, dir: &Path, except: &Path) -> Result<()> {
    create_private_dir(dir)?;
    for entry in list(real).iter().filter(|entry| *entry != except) {
        std::os::unix::fs::symlink(entry, dir.join(entry.file_name().unwrap_or_default()))
            .with_context(|| format!("cannot write in {}", ui::path(dir)))?;
    }
    Ok(())
}

/// Removes what killed runs staged in `dir` and have not touched for `idle`.
pub fn sweep_staged(dir: &Path, idle: Duration) {
    for path in list(dir) {
        if file_name(&path).starts_with(STAGED_PREFIX) && is_idle(&path, idle) {
            let _ = remove(&path);
        }
    }
}

/// Whether something is there that has not changed for this long. A link is not followed.
pub fn is_idle(path: &Path, idle: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age >= idle))
}

/// The last component, or "" if it is missing or not UTF-8.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn sha256_of_file(path: &Path) -> std::io::Result<String> {
    Ok(hex::encode(sha256_of(fs_err::File::open(path)?)?))
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of(mut reader: impl Read) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finalize().into()),
            Ok(count) => hasher.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
