//! A program in a pseudo-terminal of its own, as a person would run it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::{Pid, tcgetpgrp};

use super::{Run, wait_until};

const ROWS: u16 = 50;

pub struct Terminal {
    master: Option<File>,
    child: Child,
    screen: Vec<u8>,
    /// How much of the screen `expect` has matched already.
    consumed: usize,
}

impl Terminal {
    pub fn start(command: Command) -> Self {
        Self::with_width(command, 160)
    }

    pub fn with_width(command: Command, columns: u16) -> Self {
        Self::with_size(command, columns, ROWS)
    }

    pub fn with_size(mut command: Command, columns: u16, rows: u16) -> Self {
        let pty = openpty(&size(columns, rows), None).unwrap();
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

    /// Presses Ctrl-Z, and waits until the whole job has stopped. The shell waits only for its own child, so a
    /// Terraform that is still reading the terminal could take the keys that follow.
    pub fn suspend(&mut self) {
        let job = tcgetpgrp(self.master.as_ref().unwrap()).unwrap().to_string();
        self.send("\x1a");
        // Linux stops the threads of a process one by one.
        let everything = if cfg!(target_os = "linux") { "-AL" } else { "-A" };
        wait_until("the job has stopped", || {
            let listing = Command::new("ps").args([everything, "-o", "pgid=,stat="]).run().ok().stdout;
            let rows = listing.lines().filter_map(|line| line.trim().split_once(' '));
            rows.filter(|(group, _)| *group == job).all(|(_, state)| state.trim().starts_with(['T', 'Z']))
        });
    }

    /// Waits for text that comes after the last match.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let (started, mut from) = (Instant::now(), self.consumed);
        while started.elapsed() < Duration::from_secs(120) {
            if let Some(at) = memchr::memmem::find(&self.screen[from..], text.as_bytes()) {
                self.consumed = from + at + text.len();
                return;
            }
            from = from.max(self.screen.len().saturating_sub(text.len()));
            if !self.read_within(100) {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        panic!("{text:?} never came:\n{}", self.screen());
    }

    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen).replace("\r\n", "\n")
    }

    /// All that reached the terminal, with its carriage returns, for comparing two runs.
    pub fn raw(&self) -> String {
        super::without_slow_locking(&String::from_utf8_lossy(&self.screen))
    }

    pub fn resize(&self, columns: u16) {
        // SAFETY: TIOCSWINSZ reads one `winsize`, which lives until the call returns.
        let result =
            unsafe { libc::ioctl(self.master.as_ref().unwrap().as_raw_fd(), libc::TIOCSWINSZ, &size(columns, ROWS)) };
        assert_eq!(result, 0);
    }

    pub fn shows_what_is_typed(&self) -> bool {
        tcgetattr(self.master.as_ref().unwrap()).unwrap().local_flags.contains(LocalFlags::ECHO)
    }

    /// As `wait`, but with no polling, for a benchmark. Nothing else may hold the terminal open.
    pub fn read_to_end(&mut self) -> ExitStatus {
        while self.read_within(u16::MAX) {}
        self.child.wait().unwrap()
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
        self.read_within(0)
    }

    fn read_within(&mut self, milliseconds: u16) -> bool {
        let Some(mut master) = self.master.as_ref() else { return false };
        let mut buffer = [0; 16384];
        let is_ready = poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], milliseconds) == Ok(1);
        let count = if is_ready { master.read(&mut buffer).unwrap_or(0) } else { 0 };
        self.screen.extend(&buffer[..count]);
        count > 0
    }
}

/// What a terminal of this width is sent.
pub fn on_terminal(command: Command, columns: u16) -> String {
    let mut terminal = Terminal::with_width(command, columns);
    terminal.wait();
    terminal.screen()
}

pub fn plain(screen: &str) -> String {
    anstream::adapter::strip_str(screen).to_string()
}

fn size(columns: u16, rows: u16) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = nix::sys::signal::killpg(self.pid(), nix::sys::signal::Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
