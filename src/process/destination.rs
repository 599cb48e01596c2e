//! The user's own stdout or stderr, at the far end of a relay.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{lines, signals};

/// How long a pipe's reader gets to catch up, so that a pager cannot hold up a warning.
const READER_LIMIT: Duration = Duration::from_millis(200);
/// How long a reader such as Terragrunt takes to show what it has read.
const READER_DELAY: Duration = Duration::from_millis(50);

pub struct Destination {
    pub(super) file: File,
    pub(super) kind: Kind,
    /// The device and inode.
    pub(super) identity: (u64, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Or a socket: its reader can go away.
    Pipe,
    Terminal,
    /// Or a device such as `/dev/null`.
    File,
}

impl Destination {
    pub(super) fn of(stream: BorrowedFd) -> Option<Self> {
        let file = File::from(stream.try_clone_to_owned().ok()?);
        let metadata = file.metadata().ok()?;
        let kind = match metadata.file_type() {
            it if it.is_fifo() || it.is_socket() => Kind::Pipe,
            _ if file.is_terminal() => Kind::Terminal,
            _ => Kind::File,
        };
        Some(Self { file, kind, identity: (metadata.dev(), metadata.ino()) })
    }

    pub fn stderr() -> Option<Self> {
        Self::of(io::stderr().as_fd())
    }

    /// Whether our stdout or stderr goes to this file.
    pub fn is_ours(path: &Path) -> bool {
        [Self::of(io::stdout().as_fd()), Self::stderr()].iter().flatten().any(|it| it.is_file_at(path))
    }

    /// Only a closed pipe would have ended Terraform. It goes on after a full disk or a lost terminal,
    /// so then the bytes are dropped. Async-signal-safe.
    pub fn write(&self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let part = if self.is_pipe() { lines::next_write(bytes) } else { bytes };
            match (&self.file).write(part).map_err(|error| error.kind()) {
                Ok(0) => return,
                Ok(count) => bytes = &bytes[count..],
                Err(io::ErrorKind::Interrupted) => {}
                // Some parents, such as Node.js, hand over a non-blocking pipe.
                Err(io::ErrorKind::WouldBlock) => {
                    let _ = poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                Err(io::ErrorKind::BrokenPipe) => return signals::record(libc::SIGPIPE),
                Err(_) => return,
            }
        }
    }

    /// A terminal's columns and rows.
    pub fn size(&self) -> Option<(usize, usize)> {
        let size = (self.kind == Kind::Terminal).then(|| super::pty::size_of(&self.file))?;
        Some((size.ws_col.into(), size.ws_row.into()))
    }

    /// The same of the terminal that is stdin.
    pub fn size_at_keyboard() -> Option<(usize, usize)> {
        Self::of(io::stdin().as_fd())?.size()
    }

    /// Whether this is a regular file, and the path leads to it.
    pub(super) fn is_file_at(&self, path: &Path) -> bool {
        // Opened, because on macOS only that looks through `/dev/stdout`. Nothing else is, for a FIFO would block.
        let opened = path.metadata().is_ok_and(|it| it.is_file()).then(|| File::open(path)?.metadata());
        let named = opened.and_then(|opened| opened.or_else(|_| path.metadata()).ok());
        named.is_some_and(|it| (it.dev(), it.ino()) == self.identity)
    }

    pub fn is_terminal(&self) -> bool {
        self.kind == Kind::Terminal
    }

    pub fn is_pipe(&self) -> bool {
        self.kind == Kind::Pipe
    }

    /// Lets a pipe's reader show what was written, so that what goes to the other stream comes after it.
    pub fn let_reader_catch_up(&self) {
        if !self.is_pipe() {
            return;
        }
        let started = Instant::now();
        while self.unread_bytes() > 0 && started.elapsed() < READER_LIMIT {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(READER_DELAY);
    }

    fn unread_bytes(&self) -> u64 {
        // There FIONREAD says 0 of a pipe's write end, and the size is the count.
        if cfg!(target_os = "macos") {
            return self.file.metadata().map_or(0, |pipe| pipe.len());
        }
        let mut count: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `c_int`, and leaves it alone if it fails.
        unsafe { libc::ioctl(self.file.as_raw_fd(), libc::FIONREAD, &mut count) };
        count.try_into().unwrap_or(0)
    }
}
