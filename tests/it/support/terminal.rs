//! A program in a pseudo-terminal of its own, as a person would run it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::unistd::Pid;

use super::wait_until;

pub struct Terminal {
    master: Option<File>,
    child: Child,
    screen: Vec<u8>,
    /// How much of the screen `expect` has matched already.
    consumed: usize,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let pty = openpty(&Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        for fd in [&pty.master, &pty.slave] {
            fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let slave = || -> OwnedFd { pty.slave.try_clone().unwrap() };
        command.stdin(slave()).stdout(slave()).stderr(slave());
        // SAFETY: setsid and ioctl are async-signal-safe, and touch no memory here.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                libc::ioctl(0, libc::TIOCSCTTY as _, 0);
                Ok(())
            })
        };
        Self {
            child: super::with_default_signals(&mut command).spawn().unwrap(),
            master: Some(pty.master.into()),
            screen: Vec::new(),
            consumed: 0,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn send(&mut self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for text that comes after the last match.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        for _ in 0..6000 {
            if let Some(at) = memchr::memmem::find(&self.screen[self.consumed..], text.as_bytes()) {
                self.consumed += at + text.len();
                return;
            }
            if !self.read() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
        panic!("{text:?} never came:\n{}", self.screen());
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }

    /// Closes the window.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the program in the terminal ends", || {
            while self.read() {}
            self.child.try_wait().unwrap().is_some()
        });
        while self.read() {}
        self.child.wait().unwrap()
    }

    fn read(&mut self) -> bool {
        let Some(mut master) = self.master.as_ref() else { return false };
        let mut buffer = [0; 16384];
        let is_ready = poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], 0u8) == Ok(1);
        let count = if is_ready { master.read(&mut buffer).unwrap_or(0) } else { 0 };
        self.screen.extend(&buffer[..count]);
        count > 0
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = nix::sys::signal::killpg(self.pid(), nix::sys::signal::Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
