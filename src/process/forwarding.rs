//! Sees to it that each interrupt reaches Terraform exactly once: a second one makes it exit without
//! saving, which can leave an empty state file.

use std::io::{self, IsTerminal};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::signals::{self, FORWARDED, INTERRUPTS, SETTLE, bit};
use super::witness::Witness;
use crate::ui;

pub struct Forwarder {
    terraform: Pid,
    witness: Witness,
    /// A hang-up becomes an interrupt.
    is_protected: bool,
    /// The signal by which tfshim itself interrupts.
    interrupt: Signal,
    /// How many interrupts Terraform is known to have received.
    pub interrupts: u32,
    pub hung_up: bool,
    /// We sent an interrupt that nobody has asked for yet.
    has_acted_alone: bool,
}

impl Forwarder {
    pub fn new(terraform: Pid, witness: Witness, is_protected: bool, interrupt: Signal) -> Self {
        Self { terraform, witness, is_protected, interrupt, interrupts: 0, hung_up: false, has_acted_alone: false }
    }

    /// Passes on the signals that have arrived. Returns whether it stopped the run because a pipe had closed.
    pub fn forward(&mut self, mut caught: u32) -> bool {
        std::thread::sleep(SETTLE);
        caught |= signals::take();
        // Without a witness, assume that SIGINT at a terminal was Ctrl-C.
        let by_keyboard = || if io::stdin().is_terminal() { bit(Signal::SIGINT) } else { 0 };
        let to_group = self.witness.caught().unwrap_or_else(by_keyboard);
        // A group signal that the witness has just reported may not be in our own set yet.
        let late = signals::take();
        caught |= late & to_group;
        for signal in Signal::iterator().filter(|signal| late & !to_group & bit(*signal) != 0) {
            signals::record(signal as i32);
        }
        self.deliver(caught, to_group);
        let has_lost_the_user = self.hung_up || caught & bit(Signal::SIGPIPE) != 0;
        has_lost_the_user && self.stop_cleanly() && !self.hung_up
    }

    /// Interrupts Terraform unless something has already. Returns whether it did.
    pub fn stop_cleanly(&mut self) -> bool {
        let is_first = self.interrupts == 0;
        if is_first {
            (self.interrupts, self.has_acted_alone) = (1, true);
            self.send(self.interrupt);
        }
        is_first
    }

    fn deliver(&mut self, caught: u32, to_group: u32) {
        for signal in FORWARDED.into_iter().filter(|signal| caught & bit(*signal) != 0) {
            let is_interrupt = bit(signal) & INTERRUPTS != 0;
            let is_ours_alone = to_group & bit(signal) == 0;
            // Whoever sends the first interrupt cannot know that Terraform has had ours.
            let is_answered = is_interrupt && std::mem::take(&mut self.has_acted_alone) && is_ours_alone;
            let is_hang_up = self.is_protected && signal == Signal::SIGHUP;
            self.interrupts += u32::from(is_interrupt && !is_answered);
            self.hung_up |= is_hang_up;
            if is_ours_alone && !is_hang_up && !is_answered {
                self.send(signal);
            }
        }
    }

    fn send(&self, signal: Signal) {
        ui::debug(|| format!("sending {signal} to pid {}", self.terraform));
        if bit(signal) & INTERRUPTS != 0 {
            self.witness.note_interrupt();
        }
        let _ = kill(self.terraform, signal);
    }
}
