//! Calls that tfshim makes for itself, with captured output and a time limit, so that an expired login
//! cannot hang a run.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdout, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::check_interrupt;
use crate::ui;

const STDERR_LIMIT: usize = 1 << 20;

/// How long a call has to end by itself after an interrupt. It may have a lock to release.
const GRACE: Duration = Duration::from_secs(10);
/// The same when the user is waiting for Ctrl-C to work.
const HURRIED_GRACE: Duration = Duration::from_secs(2);
/// A call that has said something and then waits this long may be waiting for an answer.
const PROMPT_DELAY: Duration = Duration::from_millis(250);
/// The least time that a call gets once it has asked a person something.
const ANSWER_LIMIT: Duration = Duration::from_secs(300);

pub fn run(command: &mut Command, limit: Duration) -> Result<Output> {
    start(command, limit)?.output()
}

/// Starts a call whose stdout is read as a stream. Dropping it ends the process.
pub fn start(command: &mut Command, limit: Duration) -> Result<Running> {
    spawn(command.stdin(Stdio::null()), limit, None)
}

/// As `start`, for a call that may have to sign in: its questions are shown, and can be answered on a terminal.
pub fn start_attended(command: &mut Command, limit: Duration) -> Result<Running> {
    spawn(command.stdin(terminal_input()), limit, Some(Prompts::new()))
}

/// Anything else on stdin is meant for the user's own command.
fn terminal_input() -> Stdio {
    if io::stdin().is_terminal() { Stdio::inherit() } else { Stdio::null() }
}

fn spawn(command: &mut Command, limit: Duration, prompts: Option<Prompts>) -> Result<Running> {
    let name = ui::path(command.get_program().as_ref());
    check_interrupt()?;
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    Ok(Running {
        stdout: child.stdout.take(),
        stderr: child.stderr.take(),
        child,
        errors: Vec::new(),
        prompts,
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
    prompts: Option<Prompts>,
    started: Instant,
    limit: Duration,
    name: String,
}

impl Running {
    pub fn output(mut self) -> Result<Output> {
        let mut stdout = Vec::new();
        self.read_to_end(&mut stdout)?;
        Ok(Output { stdout, ..self.finish()? })
    }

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
                _ => {
                    if let Some(prompts) = &mut self.prompts {
                        prompts.show(&self.errors, &mut self.limit);
                    }
                }
            }
        }
        Ok(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // Closed, so that it cannot block on output that nobody reads.
            self.stdout = None;
            let _ = kill(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGINT);
            let grace = if check_interrupt().is_err() { HURRIED_GRACE } else { GRACE };
            let _ = wait(&mut self.child, self.limit.min(grace));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Passes on what a sign-in program writes to stderr while it waits, such as "Enter MFA code:".
struct Prompts {
    shown: usize,
    /// How much had been written at the last look, and since when.
    written: (usize, Instant),
}

impl Prompts {
    fn new() -> Self {
        Self { shown: 0, written: (0, Instant::now()) }
    }

    /// `errors` is all of stderr so far.
    fn show(&mut self, errors: &[u8], limit: &mut Duration) {
        if errors.len() != self.written.0 {
            self.written = (errors.len(), Instant::now());
        }
        let Some(news) = errors.get(self.shown..).filter(|news| !news.is_empty()) else { return };
        if self.written.1.elapsed() < PROMPT_DELAY {
            return;
        }
        self.shown = errors.len();
        // The caller reports those, without the credentials that they may quote.
        let text = String::from_utf8_lossy(news);
        if ["Error", "Failed to", "Warning:"].iter().any(|sign| text.contains(sign)) {
            return;
        }
        let _ = io::stderr().write_all(news);
        if io::stdin().is_terminal() {
            *limit = ANSWER_LIMIT.max(*limit);
        }
    }
}

/// Runs a call that takes a state lock, and so must never be cut short: it gets its own session,
/// out of reach of Ctrl-C, and writes to files, which cannot break as a pipe does when tfshim dies.
/// Past the limit, or soon after an interrupt, it is left to finish on its own.
pub fn run_uninterruptible(command: &mut Command, mut limit: Duration) -> Result<Output> {
    let name = ui::path(command.get_program().as_ref());
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    check_interrupt()?;
    command.stdin(terminal_input()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
    let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
    let (started, mut interrupted, mut prompts) = (Instant::now(), None, Prompts::new());
    let status = loop {
        if let Some(status) = wait(&mut child, Duration::from_millis(100))? {
            break status;
        }
        let pid = child.id();
        if started.elapsed() > limit {
            bail!("{name} gave no answer within {} seconds, and was left to finish (pid {pid})", limit.as_secs());
        }
        if check_interrupt().is_err() && interrupted.get_or_insert_with(Instant::now).elapsed() > HURRIED_GRACE {
            bail!("{name} may hold the lock, so it was left to finish (pid {pid})");
        }
        // By position, because the child shares this file's offset.
        let mut errors = vec![0; 64 * 1024];
        let count = stderr.read_at(&mut errors, 0)?;
        prompts.show(&errors[..count], &mut limit);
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
