//! A forked process that stands in the same process group as the shim and Terraform.
//!
//! A signal does not say whether it went to one process or to the group. If the witness caught it
//! too, it went to the group, and Terraform has it already. The witness also outlives a killed
//! shim: it then interrupts Terraform once, and relays its output until it has shut down.
//!
//! It is forked without exec, so it makes only async-signal-safe calls and never allocates.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::lines::Intake;
use super::relay::{Relay, Relays};
use super::signals;
use super::stdin::StdinRelay;

/// Messages are native-endian `i32`s; a positive one is Terraform's pid.
const REPORT: i32 = -1;
const INTERRUPTED: i32 = -2;

pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    pub fn start(relays: &Relays, interrupt: Signal) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        let answers = relays.stdin.as_ref().and_then(StdinRelay::writer);
        // SAFETY: the child runs only `serve`, which is async-signal-safe, and leaves by `_exit`.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, socket }),
            ForkResult::Child => {
                signals::stop_waking();
                drop(socket);
                if let Some(fd) = answers {
                    // SAFETY: this process leaves by `_exit`, so nothing uses or closes the descriptor again.
                    unsafe { libc::close(fd) };
                }
                serve(&theirs, relays, interrupt);
                // SAFETY: ends the process without running the parent's destructors.
                unsafe { libc::_exit(0) }
            }
        }
    }

    /// Where Terraform's pid is to be written.
    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// The signals that reached the witness since the last call; `None` if it was killed.
    pub fn caught(&self) -> Option<u32> {
        let mut reply = [0; 4];
        (&self.socket).write_all(&REPORT.to_ne_bytes()).ok()?;
        (&self.socket).read_exact(&mut reply).ok()?;
        Some(u32::from_ne_bytes(reply))
    }

    /// Called before an interrupt is sent: if the shim dies in between, none is safer than two.
    pub fn note_interrupt(&self) {
        let _ = (&self.socket).write_all(&INTERRUPTED.to_ne_bytes());
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}

fn serve(mut socket: &UnixStream, relays: &Relays, interrupt: Signal) {
    let (mut terraform, mut interrupted) = (None, false);
    let mut message = [0; 4];
    while socket.read_exact(&mut message).is_ok() {
        match i32::from_ne_bytes(message) {
            REPORT => {
                let caught = signals::take();
                interrupted |= caught & signals::INTERRUPTS != 0;
                let _ = socket.write_all(&caught.to_ne_bytes());
            }
            INTERRUPTED => interrupted = true,
            pid if pid > 0 => terraform = Some(Pid::from_raw(pid)),
            _ => {}
        }
    }
    // The shim is dead.
    if let Some(scribe) = relays.scribe() {
        scribe.let_go();
    }
    let Some(terraform) = terraform else { return };
    // Whatever killed it may be signalling the group as well.
    std::thread::sleep(signals::SETTLE);
    if !interrupted && signals::take() & signals::INTERRUPTS == 0 {
        let _ = kill(terraform, interrupt);
    }
    take_over(&relays.all, terraform);
}

/// Relays until Terraform's output closes, or until Terraform is gone and nothing is left.
fn take_over(relays: &[Relay], terraform: Pid) {
    // In a container whose pid 1 reaps nothing, Terraform stays as a zombie, and only its output's closing shows its
    // end. macOS always reaps, and would lose the last output of a closed pty.
    if cfg!(target_os = "linux") {
        for relay in relays {
            // SAFETY: this process leaves by `_exit`, so nothing uses or closes the descriptor again.
            unsafe { libc::close(relay.inlet.as_raw_fd()) };
        }
    }
    let mut feeds = [0, 1].map(|index| relays.get(index).map(Feed::of));
    while feeds.iter().any(Option::is_some) {
        let was_alive = kill(terraform, None).is_ok();
        for slot in &mut feeds {
            slot.take_if(|feed| !feed.goes_on(was_alive));
        }
    }
}

struct Feed<'a> {
    relay: &'a Relay,
    /// Until it closes.
    from_scribe: Option<&'a File>,
    intake: Intake,
}

impl<'a> Feed<'a> {
    fn of(relay: &'a Relay) -> Self {
        Self { relay, from_scribe: relay.scribe.as_ref().map(|scribe| &scribe.output), intake: Intake::new() }
    }

    /// Passes on what is waiting, and returns whether more may come.
    fn goes_on(&mut self, was_terraform_alive: bool) -> bool {
        let source = self.from_scribe.unwrap_or(&self.relay.source);
        let _ = poll(&mut [PollFd::new(source.as_fd(), PollFlags::POLLIN)], 10u8);
        match self.intake.pass(source, &mut |bytes| self.relay.destination.write(bytes)) {
            None => self.from_scribe.take().is_some(),
            Some(count) => count > 0 || was_terraform_alive || self.from_scribe.is_some(),
        }
    }
}
