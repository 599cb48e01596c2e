//! A line on the terminal that says what a slow command is doing. A quick one never shows it.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::inline;
use crate::env::Env;

const QUIET_FOR: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// The line is erased when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn start(env: &Env) -> Self {
        let style = ProgressStyle::with_template("{spinner} {wide_msg}");
        let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        if env.is_automated() || !io::stderr().is_terminal() {
            return Self { bar, ticker: None };
        }
        let ((stop, stopped), ticking) = (mpsc::channel(), bar.clone());
        let thread = std::thread::Builder::new().spawn(move || {
            let goes_on_after = |pause| stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout);
            if goes_on_after(QUIET_FOR) {
                ticking.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on_after(TICK) {
                    ticking.tick();
                }
            }
        });
        Self { bar, ticker: thread.ok().map(|thread| (stop, thread)) }
    }

    pub fn set(&self, doing: &str) {
        self.bar.set_message(inline(doing).into_owned());
    }

    /// Takes the line away while something else is printed.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.bar.finish_and_clear();
    }
}
