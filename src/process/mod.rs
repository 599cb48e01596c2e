//! Starting the real binary: by `exec`, under supervision, or as a helper.

mod destination;
mod forwarding;
pub mod helper;
pub mod identity;
mod lines;
mod pty;
mod readers;
mod relay;
pub mod scribe;
mod signals;
mod stand_in;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub mod start;
mod stdin;
mod supervise;
mod witness;

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

pub use destination::Destination;
pub use relay::{Coverage, Relays, Stream};
pub use signals::{Deferral, check_interrupt, request_stop, survive_file_size_limit};
pub use stdin::{Stdin, StdinRelay};
pub use supervise::{Exit, Protection, Report, supervise};

use crate::ui;

/// Replaces this process; returns only if that fails.
pub fn exec(mut command: Command) -> anyhow::Error {
    let error = command.exec();
    anyhow::Error::new(error).context(format!("cannot run {}", ui::path(command.get_program().as_ref())))
}

/// As under `nohup`, for this process and for what it starts.
pub fn ignore_hang_up() {
    signals::ignore(nix::sys::signal::Signal::SIGHUP);
}

/// Ends as the child ended: with its code, or by the signal that killed it.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        signals::die_by(signal);
    }
    ExitCode::from(shell_code(status))
}

/// From here on an interrupt skips what is left to do, and does not replace the child's exit status.
pub fn keep_status(status: ExitStatus) {
    if let Some(code) = status.code() {
        signals::exit_on_interrupt(code);
    }
}

/// The status as a shell reports it.
pub fn shell_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
