//! A pseudo-terminal that stands in for the user's terminal, for output only. It never becomes a
//! controlling terminal, so the keyboard, its signals and job control stay with the real one.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::termios::{OutputFlags, tcgetattr};

/// The side to read, and the side that the program writes to.
pub fn open_like(terminal: &File) -> io::Result<(OwnedFd, OwnedFd)> {
    let mut settings = tcgetattr(terminal)?;
    // The real terminal adds the carriage returns.
    settings.output_flags.remove(OutputFlags::OPOST);
    let OpenptyResult { master, slave } = openpty(&size_of(terminal), &settings)?;
    for side in [&master, &slave] {
        fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((master, slave))
}

/// Async-signal-safe.
pub fn copy_size(terminal: &File, pty: &OwnedFd) {
    // SAFETY: TIOCSWINSZ reads one `winsize`, which lives until the call returns.
    unsafe { libc::ioctl(pty.as_raw_fd(), libc::TIOCSWINSZ, &size_of(terminal)) };
}

pub fn size_of(terminal: &File) -> Winsize {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCGWINSZ writes one `winsize`, and leaves it alone if it fails.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &mut size) };
    size
}
