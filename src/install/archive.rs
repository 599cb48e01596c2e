//! Unpacks a verified archive beside the store, and renames it into place.

use std::fs::{DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::Target;
use crate::{fs, ui};

const ENTRY_LIMIT: usize = 1000;
const UNPACKED_LIMIT: u64 = 1024 * fs::MIB;

pub fn unpack(zip: File, target: &Target) -> Result<()> {
    let mode = if target.is_shared { 0o755 } else { 0o700 };
    let dir = target.executable.parent().unwrap_or(target.root);
    let versions = dir.parent().unwrap_or(target.root);
    let staged = fs::stage_dir_beside(versions)?;
    extract(zip, staged.path(), mode)?;
    let name = fs::file_name(target.executable);
    ensure!(staged.path().join(name).is_file(), "it holds no `{name}`; the mirror's copy is not a release");
    fs_err::set_permissions(staged.path(), Permissions::from_mode(mode))?;
    fs::sync_path(staged.path())?;

    let created = DirBuilder::new().recursive(true).mode(mode).create(versions);
    created.with_context(|| format!("cannot create {}", ui::path(versions)))?;
    if dir.is_dir() {
        // An interrupted tfenv has left the directory. The executable goes in last, since it marks a release as whole.
        let mut files = fs::list(staged.path());
        files.sort_by_key(|file| fs::file_name(file) == name);
        files.iter().try_for_each(|file| fs_err::rename(file, dir.join(fs::file_name(file))))?;
    } else {
        fs_err::rename(staged.path(), dir)?;
    }
    Ok(fs::sync_path(versions)?)
}

/// Writes the top-level files, which is all that a release consists of.
fn extract(zip: File, dir: &Path, mode: u32) -> Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(zip))?;
    ensure!(archive.len() <= ENTRY_LIMIT, "it has more than the limit of {ENTRY_LIMIT} entries");
    let mut room = UNPACKED_LIMIT;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let written = entry.name()?.into_owned();
        let name = written.strip_prefix("./").unwrap_or(&written);
        let escapes = name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|part| part == "..");
        ensure!(!escapes && !entry.is_symlink(), "its entry {} leads outside the archive", ui::quote(name));
        if !entry.is_file() || name.contains('/') {
            continue;
        }
        let size = entry.size();
        room = room
            .checked_sub(size)
            .with_context(|| format!("it is larger than the limit of {}", ui::size(UNPACKED_LIMIT)))?;
        // Releases before 0.7 bring their providers as executables of their own.
        let mode = if name.starts_with("terraform") || name == "tofu" { mode } else { mode & 0o666 };
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(dir.join(name))?;
        let mut writer = BufWriter::with_capacity(1 << 18, file);
        let copied = io::copy(&mut entry.take(size + 1), &mut writer)?;
        ensure!(copied == size, "its entry {} is not the size that it claims", ui::quote(name));
        fs::sync(&writer.into_inner()?)?;
    }
    Ok(())
}
