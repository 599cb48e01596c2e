//! Stands between Terraform and its stdin, so that tfshim can answer one question.
//!
//! The real stdin is read only for someone who asks: Terraform, when it shows a question, or a sign-in program.
//! So the rest stays for the next command in a script, and nothing lies in wait to be taken for the answer.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};

use super::readers::{Readers, Sign};
use super::stand_in::{StandIn, is_readable};

/// How often stdin is looked at while a person may be typing, and otherwise.
const QUICK_PACE: Duration = Duration::from_millis(10);
const SLOW_PACE: Duration = Duration::from_millis(100);
/// How often the list of processes is read, which happens only while stdin has something to give.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
/// A line that a program has not taken by then was not wanted.
const OFFER_LIMIT: Duration = Duration::from_millis(200);
/// Terraform reads this much for each question, and drops what follows the first line.
const READ_SIZE: usize = 4096;

/// Our own stdin.
pub struct Stdin(File);

impl Stdin {
    pub fn get() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn is_terminal(&self) -> bool {
        self.0.is_terminal()
    }

    /// A job in the background is stopped when it reads its terminal.
    pub fn is_terminal_in_foreground(&self) -> bool {
        self.is_terminal() && tcgetpgrp(&self.0).map_or(true, |foreground| foreground == getpgrp())
    }

    /// Writes to the terminal that this is, and returns whether that worked.
    pub fn show(&self, text: &str) -> bool {
        (&self.0).write_all(text.as_bytes()).is_ok()
    }

    pub fn has_input(&self) -> bool {
        let mut count: libc::c_int = 0;
        // SAFETY: FIONREAD writes one `c_int`, and leaves it alone if it fails.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::FIONREAD, &mut count) };
        count > 0
    }

    /// As `/dev/null` is.
    pub fn is_at_end(&self) -> bool {
        !self.is_terminal() && is_readable(&self.0) && !self.has_input()
    }

    /// Whether the path leads to stdin, so that Terraform would open the stand-in in its place.
    pub fn is_named_by(path: &Path) -> bool {
        let is_descriptor = |path: &Path| ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].iter().any(|it| path == *it);
        is_descriptor(path) || path.read_link().is_ok_and(|target| is_descriptor(&target))
    }

    fn is_file(&self) -> bool {
        self.0.metadata().is_ok_and(|file| file.is_file())
    }

    /// One read, as Terraform makes it. `None` if there was nothing after all, and empty at the end.
    fn read(&self, limit: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; limit];
        match (&self.0).read(&mut bytes) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                return None;
            }
            count => bytes.truncate(count.unwrap_or(0)),
        }
        Some(bytes)
    }

    /// No more than a line, as a shell reads it.
    fn read_line(&self) -> Option<Vec<u8>> {
        if self.is_terminal() {
            return self.read(READ_SIZE);
        }
        let mut line = self.read(1)?;
        while line.last().is_some_and(|last| *last != b'\n') && line.len() < READ_SIZE && self.has_input() {
            let Some(&[byte]) = self.read(1).as_deref() else { break };
            line.push(byte);
        }
        Some(line)
    }
}

/// Clones are handles on the same relay.
#[derive(Clone)]
pub struct StdinRelay(Arc<Shared>);

struct Shared {
    real: Stdin,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// `None` once Terraform has ended.
    stand_in: Option<StandIn>,
    asking: Asking,
    /// The output ends in an unfinished line, as after a prompt.
    is_mid_line: bool,
    /// The one question is past.
    is_answered: bool,
    /// Taken from the real stdin for a program that did not want it.
    spare: Vec<u8>,
}

/// Whether Terraform itself waits for a line of the real stdin.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Asking {
    No,
    Yes,
    /// It was given an end of file, and its next output shows that it has taken it.
    AtEnd,
}

impl StdinRelay {
    pub fn open(real: Stdin) -> io::Result<Self> {
        let stand_in = Some(StandIn::like(&real.0)?);
        let state = State { stand_in, asking: Asking::No, is_mid_line: false, is_answered: false, spare: Vec::new() };
        Ok(Self(Arc::new(Shared { real, state: Mutex::new(state), changed: Condvar::new() })))
    }

    pub fn real(&self) -> &Stdin {
        &self.0.real
    }

    /// After each piece of output that the user can see.
    pub fn note_output(&self, is_mid_line: bool) {
        let mut state = self.0.state();
        state.is_mid_line = is_mid_line;
        if state.asking == Asking::AtEnd {
            state.asking = Asking::No;
        }
        if is_mid_line {
            self.0.changed.notify_one();
        }
    }

    /// Terraform has asked something, and the real stdin is to answer.
    pub fn pass_a_line(&self) {
        self.0.state().asking = Asking::Yes;
        self.0.changed.notify_one();
    }

    /// What is waiting on the real stdin, as Terraform would read it for one question.
    pub fn take_waiting(&self) -> Vec<u8> {
        let spare = std::mem::take(&mut self.0.state().spare);
        let is_next = spare.is_empty() && self.real().has_input();
        if is_next { self.real().read(READ_SIZE).unwrap_or_default() } else { spare }
    }

    /// Drops what has been typed so far.
    pub fn discard_typed(&self) {
        // The flush would also drop a Ctrl-C that is on its way. On Linux, asking for input has that delivered first.
        is_readable(&self.real().0);
        let _ = tcflush(&self.real().0, FlushArg::TCIFLUSH);
    }

    /// Answers the one question. The real stdin gives the rest of a line that has no end.
    pub fn answer(&self, line: &[u8]) {
        let mut state = self.0.state();
        state.asking = if line.contains(&b'\n') { Asking::No } else { Asking::Yes };
        state.is_answered = true;
        if let Some(stand_in) = &mut state.stand_in {
            stand_in.write(line);
            stand_in.remove_name();
        }
        self.0.changed.notify_one();
    }

    /// Whether Terraform still waits for a line of the real stdin.
    pub fn is_unanswered(&self) -> bool {
        let state = self.0.state();
        state.asking == Asking::Yes && state.stand_in.is_some()
    }

    /// The descriptor whose closing gives Terraform an end of file, which a forked copy must not keep open.
    pub(super) fn writer(&self) -> Option<RawFd> {
        Some(self.0.state().stand_in.as_ref()?.writer.as_ref()?.as_raw_fd())
    }

    pub(super) fn attach(&self, command: &mut Command) -> io::Result<()> {
        if let Some(stand_in) = &self.0.state().stand_in {
            command.stdin(stand_in.reader.try_clone()?);
        }
        Ok(())
    }

    /// The thread is never joined, for a stdin that is shared can block a read that had seemed ready.
    pub(super) fn start(&self, terraform: u32) {
        let shared = Arc::clone(&self.0);
        if std::thread::Builder::new().spawn(move || shared.serve(Readers::of(terraform))).is_err() {
            // Every question then gets an end of file, which changes nothing, and none hangs.
            self.close();
        }
    }

    pub(super) fn close(&self) {
        if let Some(mut stand_in) = self.0.state().stand_in.take() {
            stand_in.mirror_on(&self.real().0);
        }
        self.0.changed.notify_one();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, mut readers: Readers) {
        // A program that reads the terminal directly gets a round's time to take what is typed.
        let (mut was_ready, mut next_search) = (false, Instant::now() + SLOW_PACE);
        while let Some(mut state) = self.next_round() {
            let is_ready = !state.spare.is_empty() || is_readable(&self.real.0);
            let is_unclaimed = std::mem::replace(&mut was_ready, is_ready) && is_ready;
            if state.is_answered && state.spare.is_empty() && self.real.is_at_end() {
                state.stand_in.iter_mut().for_each(StandIn::end_of_file);
                return;
            }
            let is_for_terraform = is_ready && state.asking != Asking::No;
            if !is_for_terraform {
                if !is_unclaimed || Instant::now() < next_search {
                    continue;
                }
                let is_wanted = self.is_wanted_by_a_program(&state, &mut readers);
                next_search = Instant::now() + if is_wanted { Duration::ZERO } else { SEARCH_INTERVAL };
                if !is_wanted {
                    continue;
                }
            }
            let spare = Some(std::mem::take(&mut state.spare)).filter(|spare| !spare.is_empty());
            drop(state);
            let read = || if is_for_terraform { self.real.read(READ_SIZE) } else { self.real.read_line() };
            if let Some(input) = spare.or_else(read) {
                self.deliver(&input);
            }
        }
    }

    /// `None` once Terraform has ended.
    fn next_round(&self) -> Option<MutexGuard<'_, State>> {
        let state = self.state();
        let pace = if state.asking != Asking::No || state.is_mid_line { QUICK_PACE } else { SLOW_PACE };
        let (mut state, _) = self.changed.wait_timeout(state, pace).unwrap_or_else(PoisonError::into_inner);
        state.is_mid_line |= state.stand_in.as_mut()?.mirror_on(&self.real.0);
        Some(state)
    }

    fn is_wanted_by_a_program(&self, state: &State, readers: &mut Readers) -> bool {
        // What is taken from a pipe by mistake is lost to the script, so that needs a better sign.
        let is_harmless = self.real.is_terminal() || self.real.is_file() || self.real.is_at_end();
        match state.stand_in.as_ref().map_or(Sign::None, |stand_in| readers.look(&stand_in.reader)) {
            Sign::None => false,
            Sign::Running => state.is_mid_line,
            Sign::Slow => state.is_mid_line || (is_harmless && !state.is_answered),
            Sign::Reading => true,
        }
    }

    /// Empty input is an end of file.
    fn deliver(&self, input: &[u8]) {
        let State { stand_in: Some(stand_in), asking, spare, .. } = &mut *self.state() else { return };
        if input.is_empty() {
            stand_in.end_of_file();
        } else {
            stand_in.write(input);
        }
        if *asking != Asking::No {
            *asking = match input {
                [] => Asking::AtEnd,
                input if input.contains(&b'\n') => Asking::No,
                _ => Asking::Yes,
            };
            return;
        }
        let offered = Instant::now();
        while stand_in.has_unread() && offered.elapsed() < OFFER_LIMIT {
            std::thread::sleep(Duration::from_millis(1));
        }
        let unwanted = stand_in.take_back();
        if !self.real.is_file() || (&self.real.0).seek(SeekFrom::Current(-(unwanted.len() as i64))).is_err() {
            *spare = unwanted;
        }
    }
}
