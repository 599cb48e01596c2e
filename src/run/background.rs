//! Work that an observer does beside the run, where it cannot hold up the output.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

pub struct Background<T> {
    stop: Sender<()>,
    thread: JoinHandle<T>,
}

/// Tells the work when to end.
pub struct Pace(Receiver<()>);

impl<T: Send + 'static> Background<T> {
    /// `None` if the system has no thread to spare.
    pub fn start(work: impl FnOnce(&Pace) -> T + Send + 'static) -> Option<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().spawn(move || work(&Pace(stopped))).ok()?;
        Some(Self { stop, thread })
    }

    pub fn finish(self) -> Option<T> {
        drop(self.stop);
        self.thread.join().ok()
    }
}

impl Pace {
    /// Sleeps, and returns whether the work is still wanted.
    pub fn goes_on_after(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}
