//! A forked process that stands in the same process group as the shim and Terraform.
//!
//! A signal does not say whether it went to one process or to the group. If the witness caught it
//! too, it went to the group, and Terraform has it already. The witness also outlives a killed
//! shim: it then interrupts Terraform once, and relays its output until it has shut down.
//!
//! It is forked without exec, so it makes only async-signal-safe calls and never allocates.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};

use super::relay::Relay;
use super::signals;

/// Messages are native-endian `i32`s; a positive one is Terraform's pid.
const REPORT: i32 = -1;
const INTERRUPTED: i32 = -2;

pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    pub fn start(relays: &[Relay], interrupt: Signal) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        // SAFETY: the child runs only `serve`, which is async-signal-safe, and leaves by `_exit`.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, socket }),
            ForkResult::Child => {
                signals::stop_waking();
                drop(socket);
                serve(&theirs, relays, interrupt);
                // SAFETY: ends the process without running the parent's destructors.
                unsafe { libc::_exit(0) }
            }
        }
    }

    /// A step for the child to run before exec, so that there is no moment at which Terraform
    /// runs and the witness does not know its pid.
    pub fn introduction(&self) -> impl Fn() + Send + Sync + 'static {
        let fd = self.socket.as_raw_fd();
        move || {
            let pid = Pid::this().as_raw().to_ne_bytes();
            // SAFETY: write is async-signal-safe; the socket is open until exec closes it.
            unsafe { libc::write(fd, pid.as_ptr().cast(), pid.len()) };
        }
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

fn serve(mut socket: &UnixStream, relays: &[Relay], interrupt: Signal) {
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
    // The shim is dead. Whatever killed it may be signalling the group as well.
    let Some(terraform) = terraform else { return };
    std::thread::sleep(signals::SETTLE);
    if !interrupted && signals::take() & signals::INTERRUPTS == 0 {
        let _ = kill(terraform, interrupt);
    }
    take_over(relays, terraform);
}

fn take_over(relays: &[Relay], terraform: Pid) {
    let mut buffer = [0; 8192];
    while !relays.is_empty() {
        let was_alive = kill(terraform, None).is_ok();
        let mut was_idle = true;
        for relay in relays {
            let _ = poll(&mut [PollFd::new(relay.source.as_fd(), PollFlags::POLLIN)], 10u8);
            let count = relay.read_waiting(&mut buffer);
            relay.destination.write(&buffer[..count]);
            was_idle &= count == 0;
        }
        if was_idle && !was_alive {
            return;
        }
    }
}
