//! Runs Terraform as a child so that each interrupt reaches it exactly once: a second one makes it
//! exit without saving, which can leave an empty state file.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::relay::{Relays, TAIL};
use super::signals::{self, Catcher, FORWARDED, INTERRUPTS, SETTLE, bit};
use super::transcript::Transcript;
use super::witness::Witness;
use crate::ui;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// A hang-up or a closed pipe kills Terraform, as it would without the shim.
    None,
    /// Terraform may hold a lock or be writing state: each becomes one clean interrupt, by this signal.
    CleanShutdown(Signal),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    /// How many interrupts Terraform is known to have received.
    pub interrupts: u32,
    /// The end of its output, if stderr went through a relay or to a file. It may hold secrets.
    pub output: Option<String>,
}

impl Outcome {
    /// Whether the output was so long that only its end may have been kept.
    pub fn may_lack_start(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.len() >= TAIL)
    }
}

impl From<ExitStatus> for Outcome {
    fn from(status: ExitStatus) -> Self {
        Self { status, interrupts: 0, output: None }
    }
}

/// Told as it happens: a slow reader of the output can hold up the end of `supervise` for long after.
pub enum Event<'a> {
    Started { pid: u32 },
    Ended(&'a Outcome),
}

pub fn supervise(mut command: Command, protection: Protection, mut tell: impl FnMut(Event)) -> Result<Outcome> {
    let name = ui::path(command.get_program().as_ref());
    let (is_protected, interrupt) = match protection {
        Protection::None => (false, Signal::SIGINT),
        Protection::CleanShutdown(signal) => (true, signal),
    };
    let catcher = Catcher::install()?;
    let relays = if is_protected { Relays::attach(&mut command)? } else { Relays::default() };
    let transcripts = [1, 2].map(|fd| is_protected.then(|| Transcript::of(fd)).flatten());
    let witness = Witness::start(&relays.relays, &relays.writers, interrupt)?;
    let (exited, has_exited) = io::pipe()?;

    let (inherited, introduce) = (catcher.inherited.clone(), witness.introduction());
    let prepare = move || {
        introduce();
        inherited.restore();
        if is_protected {
            signals::ignore(Signal::SIGHUP);
        }
        // What arrived before this child existed cannot have reached it, whatever the witness says.
        signals::raise_caught();
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and does not allocate.
    let mut child = unsafe { command.pre_exec(prepare) }.spawn().with_context(|| format!("cannot run {name}"))?;
    drop(command);
    let mut courier = Courier {
        terraform: Pid::from_raw(child.id() as i32),
        witness,
        is_protected,
        interrupt,
        interrupts: 0,
        hung_up: false,
        has_acted_alone: false,
    };

    let (outcome, mut tails) = std::thread::scope(|scope| {
        let pumps: Vec<_> = relays.relays.iter().map(|relay| scope.spawn(|| relay.pump(&exited))).collect();
        tell(Event::Started { pid: child.id() });
        let status = courier.attend(&mut child, &catcher);
        drop(has_exited);
        // The pid is free for reuse now, so the witness must go before a slow reader is waited for.
        let Courier { interrupts, hung_up, witness, .. } = courier;
        drop(witness);
        let outcome = status.map(|status| Outcome { status, interrupts, output: None });
        outcome.iter().for_each(|outcome| tell(Event::Ended(outcome)));
        drop(catcher);
        if hung_up {
            // A closing terminal sends more than one, and the state is still to be backed up.
            signals::ignore(Signal::SIGHUP);
        }
        (outcome, pumps.into_iter().filter_map(|pump| pump.join().ok()).collect::<Vec<_>>())
    });
    let has_stderr = relays.covers_stderr || transcripts[1].is_some();
    tails.extend(transcripts.into_iter().flatten().map(Transcript::tail));
    Ok(Outcome { output: has_stderr.then(|| String::from_utf8_lossy(&tails.join(&b'\n')).into_owned()), ..outcome? })
}

struct Courier {
    terraform: Pid,
    witness: Witness,
    is_protected: bool,
    interrupt: Signal,
    interrupts: u32,
    hung_up: bool,
    /// We sent an interrupt that nobody has asked for yet.
    has_acted_alone: bool,
}

impl Courier {
    fn attend(&mut self, child: &mut Child, catcher: &Catcher) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait()? {
                self.interrupts += (signals::take() & INTERRUPTS).count_ones();
                return Ok(status);
            }
            let mut caught = signals::take();
            if caught == 0 {
                catcher.wait();
                continue;
            }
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
        }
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
        if (self.hung_up || caught & bit(Signal::SIGPIPE) != 0) && self.interrupts == 0 {
            (self.interrupts, self.has_acted_alone) = (1, true);
            self.send(self.interrupt);
            if !self.hung_up {
                ui::note(
                    "the output's reader has gone, so the run is stopping cleanly; wait, as Ctrl-C now would cut that short",
                );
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
