//! Runs a program as a child that behaves as if it had replaced this process.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Context, Result};
use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::destination::Destination;
use super::forwarding::Forwarder;
use super::relay::{Relay, Relays, Stream};
use super::signals::{self, Catcher, INTERRUPTS, SETTLE, bit};
use super::witness::Witness;
use crate::ui;

pub enum Protection {
    /// The output is left alone, and a hang-up or a closed pipe kills Terraform as it would without the shim.
    None,
    /// Terraform may hold a lock or be writing state: each becomes one clean interrupt, by this signal.
    CleanShutdown { interrupt: Signal, relays: Relays },
}

#[derive(Clone, Debug)]
pub struct Exit {
    pub status: ExitStatus,
    /// How many interrupts Terraform is known to have received.
    pub interrupts: u32,
    /// Whether stdout, which has the plan and the progress, went through a relay.
    pub is_watched: bool,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { status, interrupts: 0, is_watched: false }
    }
}

/// What `supervise` tells its caller as it happens, from several threads.
pub enum Report<'a> {
    Started {
        pid: u32,
    },
    /// The caller has to write these bytes to their destination.
    Output {
        stream: Stream,
        bytes: &'a [u8],
        destination: &'a Destination,
    },
    /// No more output follows on this stream.
    Drained {
        stream: Stream,
        destination: &'a Destination,
    },
    /// The output's reader has gone, so the program has been interrupted.
    PipeClosed,
    /// Output may still follow: a slow reader can hold up the end of `supervise` for long after.
    Exited(&'a Exit),
}

pub fn supervise(mut command: Command, protection: Protection, tell: impl Fn(Report) + Sync) -> Result<Exit> {
    let name = ui::path(command.get_program().as_ref());
    let catcher = Catcher::install()?;
    let is_protected = !matches!(protection, Protection::None);
    let (relays, interrupt) = match protection {
        Protection::None => (Relays::default(), Signal::SIGINT),
        Protection::CleanShutdown { interrupt, relays } => (relays, interrupt),
    };
    let witness = Witness::start(&relays, interrupt)?;
    // After the fork, so that the witness has no further copy of what it must be able to close.
    relays.attach(&mut command)?;
    let (exited, has_exited) = io::pipe()?;

    let inherited = catcher.inherited.clone();
    let listeners = [Some(witness.socket()), relays.scribe().map(|scribe| &scribe.control)];
    let listeners = listeners.map(|socket| socket.map(AsRawFd::as_raw_fd));
    // Provisioners inherit an ignored SIGHUP, so it is ignored only where a terminal can hang up.
    let ignores_hang_up = is_protected && has_terminal();
    let prepare = move || {
        // Before exec, so that there is no moment at which Terraform runs and they do not know its pid.
        let pid = Pid::this().as_raw().to_ne_bytes();
        for socket in listeners.into_iter().flatten() {
            // SAFETY: write is async-signal-safe; the socket is open until exec closes it.
            unsafe { libc::write(socket, pid.as_ptr().cast(), pid.len()) };
        }
        inherited.restore();
        if ignores_hang_up {
            signals::ignore(Signal::SIGHUP);
        }
        // What arrived before this child existed cannot have reached it, whatever the witness says.
        signals::raise_caught();
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn().with_context(|| format!("cannot run {name}"))?;
    let mut forwarder = Forwarder::new(Pid::from_raw(child.id() as i32), witness, is_protected, interrupt);
    if let Some(stdin) = &relays.stdin {
        stdin.start(child.id());
    }
    tell(Report::Started { pid: child.id() });

    let pumping = AtomicUsize::new(relays.all.len());
    std::thread::scope(|scope| {
        for relay @ Relay { stream, destination, .. } in &relays.all {
            scope.spawn(|| {
                relay.pump(&exited, |bytes| tell(Report::Output { stream: *stream, bytes, destination }));
                tell(Report::Drained { stream: *stream, destination });
                pumping.fetch_sub(1, SeqCst);
                signals::wake();
            });
        }
        let status = attend(&mut child, &catcher, &mut forwarder, &relays.all, &tell);
        if let Some(scribe) = relays.scribe() {
            scribe.note_exit();
        }
        if let Some(stdin) = &relays.stdin {
            stdin.close();
        }
        drop(has_exited);
        // The pid is free for reuse now, so the witness must go before a slow reader is waited for.
        let (interrupts, hung_up) = (forwarder.interrupts, forwarder.hung_up);
        drop(forwarder);
        let outcome = Exit { status: status?, interrupts, is_watched: relays.has_stdout() };
        tell(Report::Exited(&outcome));
        wait_for_reader(&catcher, outcome.status, || pumping.load(SeqCst) == 0);
        drop(catcher);
        if hung_up {
            // A closing terminal sends more than one, and the state is still to be backed up.
            signals::ignore(Signal::SIGHUP);
        }
        Ok(outcome)
    })
}

fn has_terminal() -> bool {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty").is_ok()
}

/// Bare Terraform would still be writing to this slow reader, and would go on doing so after one interrupt.
/// A second one, or SIGQUIT, gives up on the output and ends this process with the program's status.
fn wait_for_reader(catcher: &Catcher, status: ExitStatus, is_done: impl Fn() -> bool) {
    let mut was_interrupted = false;
    while !is_done() {
        let caught = signals::take();
        let is_interrupt = caught & INTERRUPTS != 0;
        if caught & bit(Signal::SIGQUIT) != 0 || (is_interrupt && was_interrupted) {
            if let Some(signal) = status.signal() {
                signals::die_by(signal);
            }
            std::process::exit(status.code().unwrap_or(1));
        }
        if is_interrupt {
            was_interrupted = true;
            std::thread::sleep(SETTLE);
            signals::take();
        } else {
            catcher.wait();
        }
    }
}

fn attend(
    child: &mut Child,
    catcher: &Catcher,
    forwarder: &mut Forwarder,
    relays: &[Relay],
    tell: &impl Fn(Report),
) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            forwarder.interrupts += (signals::take() & INTERRUPTS).count_ones();
            return Ok(status);
        }
        relays.iter().for_each(Relay::follow_window_size);
        let caught = signals::take();
        if caught != 0 {
            if forwarder.forward(caught) {
                tell(Report::PipeClosed);
            }
        } else if signals::take_stop_request() {
            forwarder.stop_cleanly();
        } else {
            catcher.wait();
        }
    }
}
