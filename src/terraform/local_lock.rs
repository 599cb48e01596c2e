//! Terraform's lock on a local state: an `fcntl` write lock on the whole file, which the kernel
//! releases when its holder dies.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use crate::ui;

#[derive(Clone, Copy, Debug)]
pub struct Holder {
    /// Unknown for a process in another container or on another machine.
    pub pid: Option<u32>,
}

/// Asks who holds the lock, without taking it.
pub fn holder(state: &Path) -> Result<Option<Holder>> {
    if !state.is_file() {
        return Ok(None);
    }
    let mut lock = whole_file();
    fcntl(fs_err::File::open(state)?.file(), FcntlArg::F_GETLK(&mut lock))
        .with_context(|| format!("cannot ask for the lock on {}", ui::path(state)))?;
    let pid = u32::try_from(lock.l_pid).ok().filter(|pid| *pid > 0);
    Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then_some(Holder { pid }))
}

/// Opens the state, creating it if need be, and takes the lock; `None` if it is held. The caller
/// must not open the file a second time: closing any descriptor of it drops the lock.
pub fn acquire(state: &Path) -> Result<Option<File>> {
    let cannot = || format!("cannot lock {}", ui::path(state));
    let mut options = File::options();
    let file =
        options.read(true).write(true).create(true).truncate(false).mode(0o600).open(state).with_context(cannot)?;
    match fcntl(&file, FcntlArg::F_SETLK(&whole_file())) {
        Ok(_) => Ok(Some(file)),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
        Err(error) => Err(error).with_context(cannot),
    }
}

fn whole_file() -> libc::flock {
    let (l_type, l_whence) = (libc::F_WRLCK as libc::c_short, libc::SEEK_SET as libc::c_short);
    libc::flock { l_type, l_whence, l_start: 0, l_len: 0, l_pid: 0 }
}
