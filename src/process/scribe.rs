//! A second tfshim process, which reads an apply's stdout before the shim does.
//!
//! ```text
//! Terraform ─► scribe ─► shim ─► the user's terminal, pipe or file
//!                └─► the record
//! ```
//!
//! It has a session of its own, so it survives a kill of the shim's whole group, and then reads what Terraform had
//! written. It queues what the shim does not take, so the record keeps up when a pager does not.
//!
//! On the control socket the shim sends the instructions, and the scribe answers `READY`. Then come Terraform's pid
//! and, once that has exited, `EXITED`. If the socket closes before that, the shim is dead.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::identity::ProcessId;
use super::lines::{Backlog, Intake};
use super::signals;

/// The first argument of `tfshim` that makes it a scribe.
pub const COMMAND: &str = "__scribe";
const VERSION: &str = env!("CARGO_PKG_VERSION");

const READY: u8 = b'r';
const EXITED: u8 = b'x';
const START_LIMIT: Duration = Duration::from_secs(10);
/// How often the scribe of a dead shim looks whether Terraform has ended, in milliseconds.
const LOOK_INTERVAL: u8 = 5;
/// In a large apply, small pieces of output gather for this many milliseconds. Waking two processes for each line
/// would cost more than recording it.
const GATHERING: u8 = 10;
const SMALL_PIECE: usize = 2048;
/// With this much waiting for a stalled reader, Terraform is held back.
const QUEUE_LIMIT: usize = 8 << 20;

/// The shim's side. Dropping it waits for the process, which ends soon after Terraform does.
pub(super) struct Scribe {
    child: Child,
    pub control: UnixStream,
    /// What Terraform wrote, once it is on record.
    pub output: File,
}

impl Scribe {
    pub fn start(source: BorrowedFd, inlet: BorrowedFd, record: &File, instructions: &[u8]) -> io::Result<Self> {
        let (control, their_control) = UnixStream::pair()?;
        let (output, their_output) = io::pipe()?;
        fcntl(&output, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        control.set_read_timeout(Some(START_LIMIT))?;
        control.set_write_timeout(Some(START_LIMIT))?;

        let fds = [their_control.as_fd(), source, inlet, their_output.as_fd(), record.as_fd()].map(|fd| fd.as_raw_fd());
        let mut command = Command::new(own_binary()?);
        command.arg0("tfshim").args([COMMAND, VERSION]).args(fds.map(|fd| fd.to_string()));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let prepare = move || {
            nix::unistd::setsid()?;
            for fd in fds {
                // SAFETY: each is open until `spawn` returns.
                fcntl(unsafe { BorrowedFd::borrow_raw(fd) }, FcntlArg::F_SETFD(FdFlag::empty()))?;
            }
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
        let child = unsafe { command.pre_exec(prepare) }.spawn()?;
        drop((their_control, their_output));

        let mut scribe = Self { child, control, output: OwnedFd::from(output).into() };
        let message = [&(instructions.len() as u64).to_ne_bytes(), instructions].concat();
        if let Err(error) = scribe.control.write_all(&message).and_then(|()| scribe.control.read_exact(&mut [0])) {
            let _ = scribe.child.kill();
            return Err(error);
        }
        Ok(scribe)
    }

    pub fn note_exit(&self) {
        let _ = (&self.control).write_all(&[EXITED]);
    }

    /// Closes the socket for every process that has a copy of it. Async-signal-safe.
    pub fn let_go(&self) {
        // SAFETY: it touches no memory, and the socket is open.
        unsafe { libc::shutdown(self.control.as_raw_fd(), libc::SHUT_WR) };
    }
}

impl Drop for Scribe {
    fn drop(&mut self) {
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = self.child.wait();
    }
}

/// On Linux it is this very program, even if an upgrade has replaced the file. Elsewhere `VERSION` guards against that.
fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Who is left when Terraform has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shim {
    Alive,
    Dead,
}

/// What a scribe does with the output.
pub trait Reader {
    /// Before the shim gets these bytes.
    fn read(&mut self, bytes: &[u8]);

    /// Whether so many steps have come that the next need not be passed on one by one.
    fn is_in_a_large_apply(&self) -> bool;

    /// All that Terraform wrote has been read.
    fn finish(self, shim: Shim);
}

/// The scribe's own side. `arguments` follow `COMMAND`, and `prepare` gets the instructions and the record.
pub fn serve<R: Reader>(arguments: &[OsString], prepare: impl FnOnce(&[u8], File) -> io::Result<R>) -> io::Result<()> {
    // Whatever asks every process to end has asked Terraform too, which still has things to say.
    signals::FORWARDED.into_iter().for_each(signals::ignore);
    let [control, source, _inlet, output, record] = inherited(arguments).ok_or(io::ErrorKind::InvalidInput)?;
    let (mut control, source, mut backlog) =
        (UnixStream::from(control), File::from(source), Backlog::new(output.into())?);

    let mut length = [0; 8];
    control.read_exact(&mut length)?;
    let mut instructions = Vec::new();
    (&control).take(u64::from_ne_bytes(length)).read_to_end(&mut instructions)?;
    let mut reader = prepare(&instructions, record.into())?;
    control.write_all(&[READY])?;

    let shim = follow(&control, &source, &mut backlog, &mut reader);
    reader.finish(shim);
    backlog.finish();
    Ok(())
}

fn inherited(arguments: &[OsString]) -> Option<[OwnedFd; 5]> {
    let (_, numbers) = arguments.split_first().filter(|(version, _)| *version == VERSION)?;
    let mut fds: Vec<RawFd> = Vec::new();
    for number in numbers {
        let fd = number.to_str()?.parse().ok().filter(|fd| *fd > libc::STDERR_FILENO && !fds.contains(fd))?;
        // SAFETY: it touches no memory, and fails on a descriptor that is not open.
        (unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0).then(|| fds.push(fd))?;
    }
    // SAFETY: each is open and distinct, and this process has opened nothing of its own yet.
    Some(<[RawFd; 5]>::try_from(fds).ok()?.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }))
}

/// Reads all that Terraform writes, and passes on as much of it as the shim takes.
fn follow(mut control: &UnixStream, source: &File, backlog: &mut Backlog, reader: &mut impl Reader) -> Shim {
    let mut pid = [0; 4];
    if control.read_exact(&mut pid).is_err() {
        return Shim::Dead;
    }
    let terraform = ProcessId::of(u32::from_ne_bytes(pid));
    let (mut intake, mut shim, mut gathers) = (Intake::new(), Shim::Alive, false);
    loop {
        let has_room = backlog.len() < QUEUE_LIMIT;
        let mut fds = Vec::with_capacity(3);
        fds.extend((shim == Shim::Alive).then(|| PollFd::new(control.as_fd(), PollFlags::POLLIN)));
        fds.extend((has_room && !gathers).then(|| PollFd::new(source.as_fd(), PollFlags::POLLIN)));
        fds.extend(backlog.waits_for().map(|pipe| PollFd::new(pipe, PollFlags::POLLOUT)));
        let patience = match shim {
            Shim::Alive if gathers => GATHERING.into(),
            Shim::Alive => PollTimeout::NONE,
            Shim::Dead => LOOK_INTERVAL.into(),
        };
        let _ = poll(&mut fds, if has_room { intake.patience(patience) } else { patience });

        match shim {
            Shim::Alive if fds[0].any() != Some(true) => {}
            Shim::Alive if control.read_exact(&mut [0]).is_ok() => break,
            Shim::Alive => shim = Shim::Dead,
            Shim::Dead if terraform.is_some_and(ProcessId::is_running) => {}
            Shim::Dead => break,
        }
        if has_room {
            let count = intake.pass(source, &mut |bytes| {
                reader.read(bytes);
                backlog.push(bytes);
            });
            gathers = matches!(count, Some(1..SMALL_PIECE)) && reader.is_in_a_large_apply();
        }
        backlog.flush();
    }
    intake.drain(source, &mut |bytes| {
        reader.read(bytes);
        backlog.push(bytes);
    });
    shim
}
