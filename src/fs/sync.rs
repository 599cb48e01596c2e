//! Flushes to the disk, as far as the file system can.

use std::fs::File;
use std::io;
use std::path::Path;

use nix::errno::Errno;

/// Use this in place of `sync_all` and `sync_data`. It fails if data was lost, but not because the
/// file system has no such operation.
pub fn sync(file: &File) -> io::Result<()> {
    // On a Mac `sync_all` is F_FULLFSYNC, which SMB and FUSE reject. They may still take a plain fsync.
    let synced = match file.sync_all() {
        Err(error) if is_unsupported(&error) => nix::unistd::fsync(file).map_err(io::Error::from),
        synced => synced,
    };
    synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// As `sync`, for a file that is not open, or for a directory in which something was renamed.
pub fn sync_path(path: &Path) -> io::Result<()> {
    sync(fs_err::File::open(path)?.file())
}

fn is_unsupported(error: &io::Error) -> bool {
    let refusals = [Errno::EINVAL, Errno::ENOSYS, Errno::ENOTSUP, Errno::EOPNOTSUPP, Errno::ENOTTY, Errno::ENODEV];
    error.raw_os_error().is_some_and(|code| refusals.contains(&Errno::from_raw(code)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_sync_that_is_rejected_is_no_failure() {
        let (_reader, writer) = io::pipe().unwrap();
        let pipe = File::from(std::os::fd::OwnedFd::from(writer));
        assert!(pipe.sync_all().is_err());
        sync(&pipe).unwrap();
    }

    #[test]
    fn lost_data_is_a_failure() {
        for lost in [Errno::EIO, Errno::ENOSPC, Errno::EDQUOT] {
            assert!(!is_unsupported(&lost.into()), "{lost}");
        }
    }
}
