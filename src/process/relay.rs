//! Stands between a program and its stdout and stderr. That lets the output be read, and it keeps a
//! closed pipe from Go, which would die on the spot with its lock held.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::destination::{Destination, Kind};
use super::pty;
use crate::ui;

const CHUNK_SIZE: usize = 64 * 1024;

/// More than any pipe holds: what comes beyond this after the exit is from a background child.
const LAST_BYTES: usize = 1 << 20;

/// Which of a program's output a relay carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
    /// They go to one place, so one relay keeps their order.
    Both,
}

/// Where the output has to go for it to be relayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Pipes,
    Everything,
}

pub struct Relay {
    pub stream: Stream,
    pub source: File,
    pub destination: Destination,
    /// The program's side. While it is open here, the source never reads as closed, which for a pty
    /// is an error on one system and loses the last output on another.
    inlet: OwnedFd,
}

/// Points the command's output at relays. A stream for which none can be made is left as it is.
pub fn attach(command: &mut Command, coverage: Coverage) -> io::Result<Vec<Relay>> {
    let is_covered = |it: &Destination| coverage == Coverage::Everything || it.kind == Kind::Pipe;
    let stdout = Destination::of(io::stdout().as_fd()).filter(is_covered);
    let stderr = Destination::stderr().filter(is_covered);
    let wanted = match (stdout, stderr) {
        (Some(stdout), Some(stderr)) if stdout.identity == stderr.identity => {
            [(Stream::Both, Some(stdout)), (Stream::Stderr, None)]
        }
        (stdout, stderr) => [(Stream::Stdout, stdout), (Stream::Stderr, stderr)],
    };
    let mut relays = Vec::new();
    for (stream, destination) in wanted {
        let Some(destination) = destination else { continue };
        match Relay::new(stream, destination) {
            Ok(relay) => relays.push(relay),
            Err(error) => ui::debug(|| format!("{stream:?} is not watched: {error}")),
        }
    }
    for relay in &relays {
        if relay.stream != Stream::Stderr {
            command.stdout(relay.inlet.try_clone()?);
        }
        if relay.stream != Stream::Stdout {
            command.stderr(relay.inlet.try_clone()?);
        }
    }
    Ok(relays)
}

impl Relay {
    fn new(stream: Stream, destination: Destination) -> io::Result<Self> {
        let (source, inlet) = match destination.kind {
            Kind::Terminal => pty::open_like(&destination.file)?,
            Kind::Pipe | Kind::File => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { stream, source: source.into(), destination, inlet })
    }

    /// Hands on what arrives until `exited` closes and nothing is left. The end of the output cannot be
    /// waited for, because a background child may hold it open for ever.
    pub fn pump(&self, exited: &PipeReader, mut hand_on: impl FnMut(&[u8])) {
        let (mut buffer, mut since_exit) = (vec![0; CHUNK_SIZE], 0);
        while since_exit <= LAST_BYTES {
            let mut fds = [self.source.as_fd(), exited.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut fds, PollTimeout::NONE);
            let has_exited = fds[1].any() == Some(true);
            let count = self.read_waiting(&mut buffer);
            if count > 0 {
                hand_on(&buffer[..count]);
            } else if has_exited {
                return;
            }
            if has_exited {
                since_exit += count;
            }
        }
    }

    /// Reads all that is there, because a pty gives it in pieces that cut lines in two. Async-signal-safe.
    pub fn read_waiting(&self, buffer: &mut [u8]) -> usize {
        let mut count = 0;
        while count < buffer.len() {
            match (&self.source).read(&mut buffer[count..]) {
                Ok(0) | Err(_) => break,
                Ok(more) => count += more,
            }
        }
        count
    }

    pub fn follow_window_size(&self) {
        if self.destination.kind == Kind::Terminal {
            pty::copy_size(&self.destination.file, &self.inlet);
        }
    }
}
