//! Catches signals into a set that the supervisor and the witness each read at their own pace.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Signals meant for Terraform that would kill the shim. Stop signals keep their defaults, so
/// Ctrl-Z and job control treat the shim and Terraform as one job.
pub const FORWARDED: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

/// These only wake the supervisor.
const WAKING: [Signal; 3] = [Signal::SIGCHLD, Signal::SIGWINCH, Signal::SIGCONT];

/// Terraform counts both as an interrupt, and exits without saving on the second.
pub const INTERRUPTS: u32 = bit(Signal::SIGINT) | bit(Signal::SIGTERM);

/// How long a signal's twin may take: `timeout` and `sudo` signal the pid and then the group.
pub const SETTLE: Duration = Duration::from_millis(50);

static CAUGHT: AtomicU32 = AtomicU32::new(0);
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);
static IS_STOP_REQUESTED: AtomicBool = AtomicBool::new(false);
static EXIT_CODE: AtomicI32 = AtomicI32::new(0);
static WAKE_FD: AtomicI32 = AtomicI32::new(-1);

pub const fn bit(signal: Signal) -> u32 {
    1 << signal as u32
}

/// The signals caught since the last call.
pub fn take() -> u32 {
    CAUGHT.swap(0, SeqCst)
}

/// Adds a signal to the set as if it had arrived. Async-signal-safe.
pub extern "C" fn record(signal: libc::c_int) {
    CAUGHT.fetch_or(1 << signal, SeqCst);
    wake_supervisor(signal);
}

/// Has the supervised program interrupted once, from any thread.
pub fn request_stop() {
    IS_STOP_REQUESTED.store(true, SeqCst);
    wake();
}

/// Ends a `Catcher::wait`, from any thread.
pub fn wake() {
    wake_supervisor(0);
}

pub fn take_stop_request() -> bool {
    IS_STOP_REQUESTED.swap(false, SeqCst)
}

extern "C" fn wake_supervisor(_signal: libc::c_int) {
    let errno = Errno::last_raw();
    // SAFETY: write is async-signal-safe and reads one byte of a live array; on -1 it only fails.
    unsafe { libc::write(WAKE_FD.load(SeqCst), [0u8].as_ptr().cast(), 1) };
    Errno::set_raw(errno);
}

/// Raises again each signal caught so far, under today's dispositions. Async-signal-safe.
pub fn raise_caught() {
    let caught = take();
    for signal in FORWARDED.into_iter().filter(|signal| caught & bit(*signal) != 0) {
        let _ = nix::sys::signal::raise(signal);
    }
}

/// Stops `record` from waking the supervisor: for a forked copy, whose signals are its own.
pub fn stop_waking() {
    WAKE_FD.store(-1, SeqCst);
}

/// The dispositions that this process was started with.
#[derive(Clone)]
pub struct Inherited(Vec<(Signal, SigAction)>);

impl Inherited {
    /// Async-signal-safe, so it can run between fork and exec.
    pub fn restore(&self) {
        for (signal, action) in &self.0 {
            set(*signal, action);
        }
    }
}

/// Catches signals until dropped.
pub struct Catcher {
    pub inherited: Inherited,
    woken: UnixStream,
    _wake: UnixStream,
}

impl Catcher {
    pub fn install() -> io::Result<Self> {
        let (woken, wake) = UnixStream::pair()?;
        woken.set_nonblocking(true)?;
        wake.set_nonblocking(true)?;
        WAKE_FD.store(wake.as_raw_fd(), SeqCst);
        take();
        take_stop_request();
        let mut inherited = Vec::new();
        for signal in FORWARDED.into_iter().chain(WAKING) {
            let handler = if WAKING.contains(&signal) { wake_supervisor } else { record };
            let catch = SigAction::new(SigHandler::Handler(handler), SaFlags::SA_RESTART, SigSet::empty());
            let Some(action) = set(signal, &catch) else { continue };
            // Under nohup a hang-up stays ignored. An ignored SIGINT is caught all the same,
            // because Terraform listens for it whatever it inherits.
            if signal == Signal::SIGHUP && matches!(action.handler(), SigHandler::SigIgn) {
                set(signal, &action);
            }
            inherited.push((signal, action));
        }
        Ok(Self { inherited: Inherited(inherited), woken, _wake: wake })
    }

    /// Sleeps until a signal arrives, the window is resized or a child changes state.
    pub fn wait(&self) {
        // The timeout covers a parent that started us with SIGCHLD blocked.
        let _ = poll(&mut [PollFd::new(self.woken.as_fd(), PollFlags::POLLIN)], PollTimeout::from(250u8));
        let _ = (&self.woken).read(&mut [0; 256]);
    }
}

impl Drop for Catcher {
    fn drop(&mut self) {
        self.inherited.restore();
        stop_waking();
    }
}

/// Holds back the signals that would end this process, so that it can clean up first. Inside another,
/// it leaves everything to that one.
pub struct Deferral {
    catcher: Option<Catcher>,
    delivers: bool,
}

impl Deferral {
    /// For work that reports an interrupt as its own error.
    pub fn start() -> io::Result<Self> {
        if IS_DEFERRING.load(SeqCst) {
            return Ok(Self { catcher: None, delivers: false });
        }
        let catcher = Catcher::install()?;
        IS_DEFERRING.store(true, SeqCst);
        Ok(Self { catcher: Some(catcher), delivers: false })
    }

    /// When this is dropped, each signal has the effect that it would have had at once.
    pub fn until_dropped() -> io::Result<Self> {
        let mut deferral = Self::start()?;
        for (signal, action) in deferral.catcher.iter().flat_map(|catcher| &catcher.inherited.0) {
            if matches!(action.handler(), SigHandler::SigIgn) && FORWARDED.contains(signal) {
                set(*signal, action);
            }
        }
        deferral.delivers = true;
        Ok(deferral)
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        let Some(catcher) = self.catcher.take() else { return };
        IS_DEFERRING.store(false, SeqCst);
        drop(catcher);
        if self.delivers {
            raise_caught();
        }
    }
}

/// Fails once a signal is being held back. Whatever waits for long must ask.
pub fn check_interrupt() -> io::Result<()> {
    let is_due = IS_DEFERRING.load(SeqCst) && CAUGHT.load(SeqCst) != 0;
    if is_due { Err(io::Error::other("it was interrupted")) } else { Ok(()) }
}

/// Async-signal-safe.
pub fn ignore(signal: Signal) {
    set(signal, &SigAction::new(SigHandler::SigIgn, SaFlags::empty(), SigSet::empty()));
}

/// Under `ulimit -f`, a write past the limit then fails, as it does in Go, and does not end the process.
/// The signal is caught and not ignored, so that what this process starts gets the default.
pub fn survive_file_size_limit() {
    let catch = SigAction::new(SigHandler::Handler(wake_supervisor), SaFlags::SA_RESTART, SigSet::empty());
    if set(Signal::SIGXFSZ, &catch).is_some_and(|before| matches!(before.handler(), SigHandler::SigIgn)) {
        ignore(Signal::SIGXFSZ);
    }
}

pub fn exit_on_interrupt(code: libc::c_int) {
    extern "C" fn leave(_: libc::c_int) {
        // SAFETY: _exit is async-signal-safe, and tfshim may be killed at any moment anyway.
        unsafe { libc::_exit(EXIT_CODE.load(SeqCst)) }
    }
    EXIT_CODE.store(code, SeqCst);
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let before = set(signal, &SigAction::new(SigHandler::Handler(leave), SaFlags::empty(), SigSet::empty()));
        before.filter(|before| matches!(before.handler(), SigHandler::SigIgn)).map(|before| set(signal, &before));
    }
}

pub fn die_by(signal: libc::c_int) {
    let Ok(signal) = Signal::try_from(signal) else { return };
    // A core dump of the shim would only overwrite the one that matters.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    set(signal, &SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty()));
    let _ = SigSet::from(signal).thread_unblock();
    let _ = nix::sys::signal::raise(signal);
}

fn set(signal: Signal, action: &SigAction) -> Option<SigAction> {
    // SAFETY: the only handlers ever installed are the three in this file, which are async-signal-safe.
    unsafe { sigaction(signal, action) }.ok()
}
