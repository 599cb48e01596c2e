//! What Terraform gets for stdin when tfshim is to answer it: a pseudo-terminal in place of a terminal, and
//! otherwise a named pipe, which unlike a plain one can give an end of file and then go on.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::Mode;
use nix::sys::termios::{FlushArg, LocalFlags, SetArg, SpecialCharacterIndices, tcflush, tcgetattr, tcsetattr};
use tempfile::TempDir;

use super::pty;

/// How long a pipe stays closed, so that a reader that is blocked on it wakes and finds it so.
const END_OF_FILE: Duration = Duration::from_millis(10);

pub struct StandIn {
    /// Terraform's side.
    pub reader: File,
    /// Ours, which never blocks. `None` once it is closed for good.
    pub writer: Option<File>,
    kind: Kind,
}

enum Kind {
    Terminal {
        /// As they were last copied to the real terminal.
        flags: LocalFlags,
        /// The lines that were passed in, and whose echo is still to come.
        echoes: usize,
    },
    /// Until its name is removed.
    Pipe(Option<TempDir>),
}

impl StandIn {
    pub fn like(stdin: &File) -> io::Result<Self> {
        if stdin.is_terminal() {
            let (master, slave) = pty::open_like(stdin)?;
            fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            let kind = Kind::Terminal { flags: tcgetattr(&slave)?.local_flags, echoes: 0 };
            return Ok(Self { reader: slave.into(), writer: Some(master.into()), kind });
        }
        let dir = tempfile::Builder::new().prefix("tfshim-stdin-").tempdir()?;
        nix::unistd::mkfifo(&pipe_in(&dir), Mode::S_IRUSR | Mode::S_IWUSR)?;
        let reader = open(&dir, false)?;
        let writer = open(&dir, true)?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::empty()))?;
        Ok(Self { reader, writer: Some(writer), kind: Kind::Pipe(Some(dir)) })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if let Kind::Terminal { echoes, .. } = &mut self.kind
            && tcgetattr(&self.reader).is_ok_and(|it| it.local_flags.intersects(LocalFlags::ECHO | LocalFlags::ECHONL))
        {
            *echoes += memchr::memchr_iter(b'\n', bytes).count();
        }
        // It fails only if nobody is left to read.
        let _ = self.writer.as_ref().map(|mut writer| writer.write_all(bytes));
    }

    /// Gives whoever is reading an end of file.
    pub fn end_of_file(&mut self) {
        match &self.kind {
            Kind::Terminal { .. } => {
                if let Ok(settings) = tcgetattr(&self.reader) {
                    self.write(&[settings.control_chars[SpecialCharacterIndices::VEOF as usize]]);
                }
            }
            Kind::Pipe(dir) => {
                self.writer = None;
                std::thread::sleep(END_OF_FILE);
                self.writer = dir.as_ref().and_then(|dir| open(dir, true).ok());
            }
        }
    }

    /// After the last answer a pipe needs no name, which a kill would leave behind. Its next end of file is final.
    pub fn remove_name(&mut self) {
        if let Kind::Pipe(dir) = &mut self.kind {
            *dir = None;
        }
    }

    pub fn has_unread(&self) -> bool {
        is_readable(&self.reader)
    }

    /// Empties it, and returns what was in it as far as that can be had.
    pub fn take_back(&self) -> Vec<u8> {
        let mut unread = Vec::new();
        match &self.kind {
            Kind::Terminal { .. } => drop(tcflush(&self.reader, FlushArg::TCIFLUSH)),
            // Opened anew, because Terraform's side blocks. The read ends in "would block".
            Kind::Pipe(Some(dir)) => drop(open(dir, false).and_then(|mut pipe| pipe.read_to_end(&mut unread))),
            // No question follows, so it can stay for the next reader.
            Kind::Pipe(None) => {}
        }
        unread
    }

    /// Does to the real terminal what a program has done to this one: it may hide what is typed, or write a prompt
    /// there, as a password dialog does. Returns whether it has written something.
    pub fn mirror_on(&mut self, mut terminal: &File) -> bool {
        let (Kind::Terminal { flags, echoes }, Some(mut master)) = (&mut self.kind, self.writer.as_ref()) else {
            return false;
        };
        if let Ok(wanted) = tcgetattr(&self.reader).map(|settings| settings.local_flags)
            && wanted != *flags
            && let Ok(mut settings) = tcgetattr(terminal)
        {
            let changed = std::mem::replace(flags, wanted) ^ wanted;
            settings.local_flags = settings.local_flags.difference(changed) | (wanted & changed);
            let _ = tcsetattr(terminal, SetArg::TCSANOW, &settings);
        }
        let mut buffer = [0; 4096];
        let count = master.read(&mut buffer).unwrap_or(0);
        let mut output = &buffer[..count];
        // The real terminal has shown what was typed.
        while *echoes > 0 && !output.is_empty() {
            let line_end = memchr::memchr(b'\n', output);
            *echoes -= usize::from(line_end.is_some());
            output = line_end.map_or(&[], |end| &output[end + 1..]);
        }
        !output.is_empty() && terminal.write_all(output).is_ok()
    }
}

/// Whether a read would not block: there is input, or its end.
pub fn is_readable(file: &File) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

fn pipe_in(dir: &TempDir) -> PathBuf {
    dir.path().join("pipe")
}

fn open(dir: &TempDir, writes: bool) -> io::Result<File> {
    File::options().read(!writes).write(writes).custom_flags(libc::O_NONBLOCK).open(pipe_in(dir))
}
