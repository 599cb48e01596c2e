//! A line on the terminal that says what a slow command is doing. A quick one never shows it.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::inline;
use crate::env::Env;

const QUIET_FOR: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// The line that is on the terminal.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// The line is erased when this is dropped. One that starts while another lives shows nothing.
pub struct Progress {
    bar: ProgressBar,
    /// Dropping the sender ends the thread.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn start(env: &Env) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        let bar = ProgressBar::hidden().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        if env.is_automated() || !io::stderr().is_terminal() || shown().is_some() {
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
        set_shown(thread.is_ok().then(|| bar.clone()));
        Self { bar, ticker: thread.ok().map(|thread| (stop, thread)) }
    }

    pub fn set(&self, doing: &str) {
        self.bar.set_message(inline(doing).into_owned());
    }

    pub fn is_watched(&self) -> bool {
        self.ticker.is_some()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.ticker.take() {
            drop(stop);
            let _ = thread.join();
            set_shown(None);
        }
        self.bar.finish_and_clear();
    }
}

/// Takes the line away while something else is printed.
pub(super) fn suspend(print: impl FnOnce()) {
    match shown() {
        Some(bar) => bar.suspend(print),
        None => print(),
    }
}

fn shown() -> Option<ProgressBar> {
    SHOWN.lock().ok()?.clone()
}

fn set_shown(bar: Option<ProgressBar>) {
    let _ = SHOWN.lock().map(|mut shown| *shown = bar);
}
