//! Copies a project, and links to whatever would make that slow.

use std::path::Path;

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use crate::fs;
use crate::terraform::lockfile;

/// A larger file is linked instead, as are these directories and everything past the total.
const FILE_LIMIT: u64 = 64 * fs::MIB;
const TOTAL_LIMIT: u64 = 1024 * fs::MIB;
const LINKED: [&str; 5] = [".git", ".terraform", ".terragrunt-cache", ".venv", "node_modules"];

pub struct Copier<'a> {
    bytes_left: u64,
    skipped: &'a [&'a Path],
}

impl<'a> Copier<'a> {
    pub fn within_limits(skipped: &'a [&'a Path]) -> Self {
        Self { bytes_left: TOTAL_LIMIT, skipped }
    }

    pub fn unlimited() -> Self {
        Self { bytes_left: u64::MAX, skipped: &[] }
    }

    pub fn copy_entries(&mut self, from: &Path, to: &Path) -> Result<()> {
        fs::create_private_dir(to)?;
        let skipped = self.skipped;
        for entry in fs::list(from).into_iter().filter(|entry| !skipped.contains(&entry.as_path())) {
            let copy = to.join(entry.file_name().unwrap_or_default());
            // A linked file is copied as its content: a shared lock file must not be written through.
            let size = entry.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            match size {
                Some(size) if entry.ends_with(lockfile::FILE_NAME) || size <= FILE_LIMIT.min(self.bytes_left) => {
                    self.bytes_left = self.bytes_left.saturating_sub(size);
                    fs_err::copy(&entry, &copy)?;
                }
                None if entry.is_dir() && !entry.is_symlink() && !LINKED.contains(&fs::file_name(&entry)) => {
                    self.copy_entries(&entry, &copy)?;
                }
                _ => symlink(&entry, &copy)?,
            }
        }
        Ok(())
    }
}
