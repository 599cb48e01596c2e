//! Stands between a program and its stdout and stderr. That lets the output be read, and it keeps a
//! closed pipe from Go, which would die on the spot with its lock held.

use std::fs::File;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::destination::{Destination, Kind};
use super::lines::Intake;
use super::pty;
use super::scribe::Scribe;
use super::stdin::StdinRelay;
use crate::ui;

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

#[derive(Default)]
pub struct Relays {
    /// At most two, with that of stdout first.
    pub(super) all: Vec<Relay>,
    pub(super) stdin: Option<StdinRelay>,
}

pub(super) struct Relay {
    pub stream: Stream,
    pub source: File,
    pub destination: Destination,
    /// The program's side. While it is open here, the source never reads as closed, which for a pty
    /// is an error on one system and loses the last output on another.
    pub inlet: OwnedFd,
    /// For as long as it lives, it alone reads the source.
    pub scribe: Option<Scribe>,
}

impl Relays {
    /// A stream for which no relay can be made is left as it is. So is a file among the `named` ones, which the
    /// program will open by itself: through `/dev/stdout` it would get our pipe, and wait for ever to read it.
    pub fn open(coverage: Coverage, named: &[PathBuf]) -> Self {
        let is_covered = |it: &Destination| {
            (coverage == Coverage::Everything || it.kind == Kind::Pipe) && !named.iter().any(|path| it.is_file_at(path))
        };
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
        Self { all: relays, stdin: None }
    }

    /// Stdout has the plan and the progress.
    pub fn has_stdout(&self) -> bool {
        self.all.iter().any(|relay| relay.stream != Stream::Stderr)
    }

    pub fn add_stdin(&mut self, stdin: StdinRelay) {
        self.stdin = Some(stdin);
    }

    /// Leads stdout through a scribe, which gets these instructions and this file.
    pub fn add_scribe(&mut self, instructions: &[u8], record: &File) -> Result<()> {
        let relay =
            self.all.iter_mut().find(|relay| relay.stream != Stream::Stderr).context("stdout is not watched")?;
        let started = Scribe::start(relay.source.as_fd(), relay.inlet.as_fd(), record, instructions);
        relay.scribe = Some(started.context("cannot start a second tfshim process")?);
        Ok(())
    }

    pub(super) fn scribe(&self) -> Option<&Scribe> {
        self.all.iter().find_map(|relay| relay.scribe.as_ref())
    }

    /// Points the command's streams at the relays.
    pub(super) fn attach(&self, command: &mut Command) -> io::Result<()> {
        for relay in &self.all {
            if relay.stream != Stream::Stderr {
                command.stdout(relay.inlet.try_clone()?);
            }
            if relay.stream != Stream::Stdout {
                command.stderr(relay.inlet.try_clone()?);
            }
        }
        self.stdin.as_ref().map_or(Ok(()), |stdin| stdin.attach(command))
    }
}

impl Relay {
    fn new(stream: Stream, destination: Destination) -> io::Result<Self> {
        let (source, inlet) = match destination.kind {
            Kind::Terminal => pty::open_like(&destination.file)?,
            Kind::Pipe | Kind::File => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { stream, source: source.into(), destination, inlet, scribe: None })
    }

    /// Hands on what arrives until `exited` closes and nothing is left.
    pub fn pump(&self, exited: &PipeReader, mut hand_on: impl FnMut(&[u8])) {
        let mut intake = Intake::new();
        if let Some(scribe) = &self.scribe {
            intake.pump(&scribe.output, None, &mut hand_on);
        }
        // If the scribe was killed, the run goes on without it.
        intake.pump(&self.source, Some(exited.as_fd()), &mut hand_on);
    }

    pub fn follow_window_size(&self) {
        if self.destination.kind == Kind::Terminal {
            pty::copy_size(&self.destination.file, &self.inlet);
        }
    }
}
