//! Calls that tfshim makes for itself: no stdin, captured output and a time limit, so that an
//! expired login cannot hang a run.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, poll};

use super::check_interrupt;
use crate::ui;

const STDERR_LIMIT: usize = 1 << 20;

pub fn run(command: &mut Command, limit: Duration) -> Result<Output> {
    let mut running = start(command, limit)?;
    let mut stdout = Vec::new();
    running.read_to_end(&mut stdout)?;
    Ok(Output { stdout, ..running.finish()? })
}

/// Starts a call whose stdout is read as a stream. Dropping it kills the process.
pub fn start(command: &mut Command, limit: Duration) -> Result<Running> {
    let name = ui::path(command.get_program().as_ref());
    check_interrupt()?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    Ok(Running {
        stdout: child.stdout.take(),
        stderr: child.stderr.take(),
        child,
        errors: Vec::new(),
        started: Instant::now(),
        limit,
        name,
    })
}

pub struct Running {
    child: Child,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    errors: Vec<u8>,
    started: Instant,
    limit: Duration,
    name: String,
}

impl Running {
    /// Discards unread stdout and waits for the exit.
    pub fn finish(mut self) -> Result<Output> {
        io::copy(&mut self, &mut io::sink())?;
        let status = wait(&mut self.child, self.limit.saturating_sub(self.started.elapsed()))?;
        let status = status.ok_or_else(|| self.timed_out())?;
        Ok(Output { status, stdout: Vec::new(), stderr: std::mem::take(&mut self.errors) })
    }

    fn timed_out(&self) -> io::Error {
        let message = format!("{} gave no answer within {} seconds", self.name, self.limit.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, message)
    }

    /// Which of stdout and stderr can be read without blocking.
    fn ready(&self) -> [bool; 2] {
        let fds = [self.stdout.as_ref().map(AsFd::as_fd), self.stderr.as_ref().map(AsFd::as_fd)];
        let mut polled: Vec<PollFd> = fds.iter().flatten().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
        let _ = poll(&mut polled, 100u8);
        let mut results = polled.iter().map(|fd| fd.any() == Some(true));
        fds.map(|fd| fd.is_some() && results.next() == Some(true))
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() && (self.stdout.is_some() || self.stderr.is_some()) {
            if self.started.elapsed() > self.limit {
                return Err(self.timed_out());
            }
            check_interrupt()?;
            let had_exited = self.child.try_wait()?.is_some();
            match (self.ready(), &mut self.stdout, &mut self.stderr) {
                ([true, _], Some(stdout), _) => match stdout.read(buffer)? {
                    0 => self.stdout = None,
                    count => return Ok(count),
                },
                ([_, true], _, Some(stderr)) => match stderr.read(buffer)? {
                    0 => self.stderr = None,
                    count if self.errors.len() < STDERR_LIMIT => self.errors.extend(&buffer[..count]),
                    _ => {}
                },
                // A background child may hold the pipes open for ever.
                _ if had_exited => (self.stdout, self.stderr) = (None, None),
                _ => {}
            }
        }
        Ok(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a call that takes a state lock, and so must never be cut short: it gets its own session,
/// out of reach of Ctrl-C, and writes to files, which cannot break as a pipe does when tfshim dies.
/// Past the limit it is left to finish on its own.
pub fn run_uninterruptible(command: &mut Command, limit: Duration) -> Result<Output> {
    let name = ui::path(command.get_program().as_ref());
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    let Some(status) = wait(&mut child, limit)? else {
        bail!("{name} gave no answer within {} seconds, and was left to finish (pid {})", limit.as_secs(), child.id());
    };
    Ok(Output { status, stdout: read_back(&mut stdout)?, stderr: read_back(&mut stderr)? })
}

fn read_back(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn wait(child: &mut Child, limit: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    loop {
        let status = child.try_wait()?;
        if status.is_some() || started.elapsed() > limit {
            return Ok(status);
        }
        std::thread::sleep((started.elapsed() / 20).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}
