//! Runs a program as a child that behaves as if it had replaced this process.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::destination::Destination;
use super::forwarding::Forwarder;
use super::relay::{self, Coverage, Relay, Stream};
use super::signals::{self, Catcher, INTERRUPTS};
use super::witness::Witness;
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// The output is left alone, and a hang-up or a closed pipe kills Terraform as it would without the shim.
    None,
    /// Terraform may hold a lock or be writing state: each becomes one clean interrupt, by this signal.
    CleanShutdown { interrupt: Signal, coverage: Coverage },
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    /// How many interrupts Terraform is known to have received.
    pub interrupts: u32,
    /// Whether stdout, which has the plan and the progress, went through a relay.
    pub is_watched: bool,
}

impl From<ExitStatus> for Outcome {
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
    /// The output's reader has gone, so the program has been interrupted.
    PipeClosed,
    /// Output may still follow: a slow reader can hold up the end of `supervise` for long after.
    Exited(&'a Outcome),
}

pub fn supervise(mut command: Command, protection: Protection, tell: impl Fn(Report) + Sync) -> Result<Outcome> {
    let name = ui::path(command.get_program().as_ref());
    let catcher = Catcher::install()?;
    let (relays, interrupt) = match protection {
        Protection::None => (Vec::new(), Signal::SIGINT),
        Protection::CleanShutdown { interrupt, coverage } => (relay::attach(&mut command, coverage)?, interrupt),
    };
    let is_protected = protection != Protection::None;
    let is_watched = relays.iter().any(|relay| relay.stream != Stream::Stderr);
    let witness = Witness::start(&relays, interrupt)?;
    let (exited, has_exited) = io::pipe()?;

    let (inherited, introduce) = (catcher.inherited.clone(), witness.introduction());
    let prepare = move || {
        introduce();
        inherited.restore();
        if is_protected {
            signals::ignore(Signal::SIGHUP);
        }
        // What arrived before this child existed cannot have reached it, whatever the witness says.
        signals::raise_caught();
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn().with_context(|| format!("cannot run {name}"))?;
    let mut forwarder = Forwarder::new(Pid::from_raw(child.id() as i32), witness, is_protected, interrupt);
    tell(Report::Started { pid: child.id() });

    std::thread::scope(|scope| {
        for relay @ Relay { stream, destination, .. } in &relays {
            scope.spawn(|| relay.pump(&exited, |bytes| tell(Report::Output { stream: *stream, bytes, destination })));
        }
        let status = attend(&mut child, &catcher, &mut forwarder, &relays, &tell);
        drop(has_exited);
        // The pid is free for reuse now, so the witness must go before a slow reader is waited for.
        let (interrupts, hung_up) = (forwarder.interrupts, forwarder.hung_up);
        drop(forwarder);
        let outcome = Outcome { status: status?, interrupts, is_watched };
        tell(Report::Exited(&outcome));
        drop(catcher);
        if hung_up {
            // A closing terminal sends more than one, and the state is still to be backed up.
            signals::ignore(Signal::SIGHUP);
        }
        Ok(outcome)
    })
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
