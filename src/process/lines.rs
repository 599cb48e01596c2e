//! Moves output without cutting its lines. Terraform writes each line by itself, so that several runs can share a pipe.
//!
//! All but `Backlog` is async-signal-safe.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A write to a pipe of at most this size is never mixed with another program's.
const ATOMIC_WRITE: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

/// The last bytes before a pause may be a question, which must arrive whole for a warning to stand above it.
const UNCUT_END: usize = 400;
/// More than any pipe holds: what comes beyond this after the exit is from a background child.
const LAST_BYTES: usize = 1 << 20;
const CHUNK_SIZE: usize = 64 * 1024;

/// The start of `bytes` that may go to a pipe in one write: whole lines that fit, or else one long line.
pub fn next_write(bytes: &[u8]) -> &[u8] {
    if bytes.len() <= ATOMIC_WRITE {
        return bytes;
    }
    let room = ATOMIC_WRITE.min(bytes.len() - UNCUT_END);
    let line_end = memchr::memrchr(b'\n', &bytes[..room]).or_else(|| memchr::memchr(b'\n', bytes));
    line_end.map_or(bytes, |end| &bytes[..=end])
}

/// Reads non-blocking sources in chunks that end where the writer paused, or else at the end of a line.
pub struct Intake {
    buffer: [u8; CHUNK_SIZE],
    /// The length of the unfinished line at the buffer's start.
    kept: usize,
}

impl Intake {
    pub fn new() -> Self {
        Self { buffer: [0; CHUNK_SIZE], kept: 0 }
    }

    /// Hands on all that is there, because a pty gives it in pieces that cut lines in two.
    /// Returns how many bytes that was, or `None` if the source is closed and empty.
    pub fn pass(&mut self, mut source: &File, hand_on: &mut impl FnMut(&[u8])) -> Option<usize> {
        let (mut count, mut is_closed) = (self.kept, false);
        while count < CHUNK_SIZE && !is_closed {
            match source.read(&mut self.buffer[count..]) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => break,
                // A pty's end is an error.
                Ok(0) | Err(_) => is_closed = true,
                Ok(more) => count += more,
            }
        }
        if count == 0 {
            return (!is_closed).then_some(0);
        }
        let last_line_end = if count == CHUNK_SIZE { memchr::memrchr(b'\n', &self.buffer) } else { None };
        let end = last_line_end.map_or(count, |end| end + 1);
        hand_on(&self.buffer[..end]);
        self.buffer.copy_within(end..count, 0);
        self.kept = count - end;
        Some(end)
    }

    /// How long a `poll` before the next `pass` may wait: not at all while part of a line is kept.
    pub fn patience(&self, otherwise: PollTimeout) -> PollTimeout {
        if self.kept > 0 { PollTimeout::ZERO } else { otherwise }
    }

    /// Hands on what arrives until the source closes, or until `exited` closes and nothing is left.
    /// A program's own output may never close, because a background child can hold it open for ever.
    pub fn pump(&mut self, source: &File, exited: Option<BorrowedFd>, hand_on: &mut impl FnMut(&[u8])) {
        loop {
            let fds = [source.as_fd(), exited.unwrap_or(source.as_fd())];
            let mut fds = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = poll(&mut fds, self.patience(PollTimeout::NONE));
            if exited.is_some() && fds[1].any() == Some(true) {
                return self.drain(source, hand_on);
            }
            if self.pass(source, hand_on).is_none() {
                return;
            }
        }
    }

    /// Hands on what a program that has ended left in the source.
    pub fn drain(&mut self, source: &File, hand_on: &mut impl FnMut(&[u8])) {
        let mut total = 0;
        while total <= LAST_BYTES
            && let Some(count @ 1..) = self.pass(source, hand_on)
        {
            total += count;
        }
    }
}

/// What a pipe's reader has not taken yet. Writing never blocks.
pub struct Backlog {
    pipe: File,
    bytes: Vec<u8>,
    written: usize,
}

impl Backlog {
    pub fn new(pipe: File) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { pipe, bytes: Vec::new(), written: 0 })
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.written
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.written >= self.len() {
            self.bytes.drain(..std::mem::take(&mut self.written));
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// The pipe, if something is left to write to it.
    pub fn waits_for(&self) -> Option<BorrowedFd<'_>> {
        (self.len() > 0).then(|| self.pipe.as_fd())
    }

    /// Writes whole lines, for a reader that found half of one would pass that on.
    pub fn flush(&mut self) {
        while self.len() > 0 {
            match self.pipe.write(next_write(&self.bytes[self.written..])) {
                Ok(count @ 1..) => self.written += count,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return,
                // There is nobody left to show it to.
                Ok(0) | Err(_) => self.written = self.bytes.len(),
            }
        }
    }

    /// Waits until the reader has taken it all, or has gone.
    pub fn finish(mut self) {
        while let Some(pipe) = self.waits_for() {
            let _ = poll(&mut [PollFd::new(pipe, PollFlags::POLLOUT)], PollTimeout::NONE);
            self.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};

    use super::*;

    #[test]
    fn only_a_line_that_is_longer_than_a_chunk_is_cut() {
        let lengths = (0..2000).map(|number| number % 97).chain([ATOMIC_WRITE + 1, 3, CHUNK_SIZE + 1, 3]);
        let text = lengths.map(|length| "x".repeat(length) + "\n").collect::<String>() + "Enter a value: ";
        let mut source = tempfile::tempfile().unwrap();
        source.write_all(text.as_bytes()).and_then(|()| source.rewind()).unwrap();

        let mut writes = Vec::new();
        Intake::new().pump(&source, None, &mut |mut chunk| {
            while !chunk.is_empty() {
                let write = next_write(chunk);
                chunk = &chunk[write.len()..];
                writes.push(String::from_utf8(write.to_vec()).unwrap());
            }
        });
        assert_eq!(writes.concat(), text);
        assert!(writes.iter().all(|write| write.len() <= ATOMIC_WRITE || write.lines().count() == 1));
        let cut: Vec<usize> = writes.iter().filter(|write| !write.ends_with('\n')).map(String::len).collect();
        assert_eq!(cut[0], CHUNK_SIZE);
        assert!(cut.len() == 2 && writes.last().unwrap().ends_with("Enter a value: "));
    }

    #[test]
    fn a_question_at_the_end_is_never_cut() {
        let question = "Do you want to perform these actions?\n  Only 'yes' will be accepted.\n\n  Enter a value: ";
        for lines in 0..1000 {
            let text = "plan line\n".repeat(lines) + question;
            let mut rest = text.as_bytes();
            while next_write(rest).len() < rest.len() {
                rest = &rest[next_write(rest).len()..];
            }
            assert!(rest.ends_with(question.as_bytes()), "after {lines} lines");
        }
    }
}
