//! A file for Terraform to read or write that holds a state or a plan in clear, and so must not outlast this process.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::remover::Remover;
use crate::fs;

pub struct MemoryFile {
    path: PathBuf,
    _keeper: Keeper,
}

enum Keeper {
    /// The file is in memory alone, so not even a power cut leaves a copy.
    #[cfg(target_os = "linux")]
    Memory {
        _descriptor: std::os::fd::OwnedFd,
    },
    Disk {
        _remover: Remover,
    },
}

impl MemoryFile {
    /// `fallback` is a free name in a scratch directory, for a system that has no files in memory.
    pub fn new(fallback: &Path, bytes: &[u8]) -> Result<Self> {
        let file = Self::in_memory().map_or_else(|| Self::on_disk(fallback), Ok)?;
        fs_err::write(&file.path, bytes)?;
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Named through this process, so that no provider or other program inherits it.
    #[cfg(target_os = "linux")]
    fn in_memory() -> Option<Self> {
        use std::os::fd::AsRawFd;

        use nix::sys::memfd::{MFdFlags, memfd_create};

        let descriptor = memfd_create(c"tfshim", MFdFlags::MFD_CLOEXEC).ok()?;
        // The number by which /proc knows us is not always our pid.
        let path = std::fs::canonicalize("/proc/self").ok()?.join(format!("fd/{}", descriptor.as_raw_fd()));
        std::fs::write(&path, b"").ok()?;
        Some(Self { path, _keeper: Keeper::Memory { _descriptor: descriptor } })
    }

    #[cfg(not(target_os = "linux"))]
    fn in_memory() -> Option<Self> {
        None
    }

    /// In a directory of its own, so that a Terraform that outlives us cannot write the file again.
    fn on_disk(dir: &Path) -> Result<Self> {
        fs::create_private_dir(dir)?;
        Ok(Self { path: dir.join("file"), _keeper: Keeper::Disk { _remover: Remover::of(dir)? } })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn another_process_reads_it_and_on_linux_nothing_is_on_disk() {
        let dir = tempfile::tempdir().unwrap();
        let file = MemoryFile::new(&dir.path().join("state"), b"secret").unwrap();
        assert_eq!(Command::new("cat").arg(file.path()).output().unwrap().stdout, b"secret");
        assert_eq!(fs::list(dir.path()).is_empty(), cfg!(target_os = "linux"));
    }

    #[test]
    fn a_file_on_disk_goes_when_our_end_of_the_pipe_closes() {
        let dir = tempfile::tempdir().unwrap();
        let file = MemoryFile::on_disk(&dir.path().join("it's $HOME")).unwrap();
        std::fs::write(file.path(), "secret").unwrap();
        drop(file);
        assert!(fs::list(dir.path()).is_empty());
    }
}
