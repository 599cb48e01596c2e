//! Stands between Terraform and a pipe, because Go dies on the spot, lock held, when it writes to
//! a closed stdout or stderr. Terminals and files are never relayed.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::process::Command;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::signals;

/// How much of the end of the output is kept, in memory only, to tell why a run failed.
pub const TAIL: usize = 256 * 1024;

/// More than any pipe holds: what comes beyond this after the exit is from a background child.
const LAST_BYTES: usize = 1 << 20;

pub struct Relay {
    pub source: PipeReader,
    sink: File,
}

#[derive(Default)]
pub struct Relays {
    pub relays: Vec<Relay>,
    /// Owned by the command.
    pub writers: Vec<RawFd>,
    pub covers_stderr: bool,
}

impl Relays {
    /// Puts a pipe of ours in place of each of stdout and stderr that is a pipe or a socket.
    pub fn attach(command: &mut Command) -> io::Result<Self> {
        let mut this = Self::default();
        let (stdout, stderr) = (breakable(io::stdout().as_fd()), breakable(io::stderr().as_fd()));
        this.covers_stderr = stderr.is_some();
        match (stdout, stderr) {
            // After `2>&1` one pipe carries both, which keeps their order.
            (Some((sink, out)), Some((_, err))) if out == err => {
                let writer = this.add(sink)?;
                let twin = writer.try_clone()?;
                this.writers.push(twin.as_raw_fd());
                command.stdout(writer).stderr(twin);
            }
            (stdout, stderr) => {
                if let Some((sink, _)) = stdout {
                    command.stdout(this.add(sink)?);
                }
                if let Some((sink, _)) = stderr {
                    command.stderr(this.add(sink)?);
                }
            }
        }
        Ok(this)
    }

    fn add(&mut self, sink: File) -> io::Result<PipeWriter> {
        let (source, writer) = io::pipe()?;
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.relays.push(Relay { source, sink });
        self.writers.push(writer.as_raw_fd());
        Ok(writer)
    }
}

/// The stream and its identity, if its reader can go away.
fn breakable(fd: BorrowedFd) -> Option<(File, (u64, u64))> {
    let file = File::from(fd.try_clone_to_owned().ok()?);
    let metadata = file.metadata().ok()?;
    let kind = metadata.file_type();
    (kind.is_fifo() || kind.is_socket()).then_some((file, (metadata.dev(), metadata.ino())))
}

impl Relay {
    /// Copies until the pipe closes, or until `exited` closes and the pipe is empty: a provisioner's
    /// background child may hold it open for ever. Returns the end of what went through.
    pub fn pump(&self, exited: &PipeReader) -> Vec<u8> {
        let (mut tail, mut buffer) = (Vec::new(), vec![0; 64 * 1024]);
        let (mut is_broken, mut since_exit) = (false, 0);
        while since_exit <= LAST_BYTES {
            let mut fds = [&self.source, exited].map(|fd| PollFd::new(fd.as_fd(), PollFlags::POLLIN));
            let _ = poll(&mut fds, PollTimeout::NONE);
            let has_exited = fds[1].any() == Some(true);
            let bytes = match (&self.source).read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => &buffer[..count],
                Err(_) if has_exited => break,
                Err(_) => continue,
            };
            since_exit += if has_exited { bytes.len() } else { 0 };
            if !is_broken && self.pass_on(bytes).is_err() {
                is_broken = true;
                signals::record(nix::libc::SIGPIPE);
            }
            tail.extend(bytes);
            if tail.len() > 2 * TAIL {
                tail.drain(..tail.len() - TAIL);
            }
        }
        tail
    }

    /// Async-signal-safe.
    pub fn pass_on(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match (&self.sink).write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Some parents, such as Node.js, hand over a non-blocking pipe.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(self.sink.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
