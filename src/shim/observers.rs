//! The fixed list of observers, and the moments at which they are called.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use nix::sys::signal::Signal;

use super::gate::{Gate, Ruling, Stance};
use super::output::{Listener, Output};
use super::snapshots;
use crate::backup::observers::{Checkpoints, DamageCheck, UnsavedState};
use crate::driver::Capability;
use crate::fs;
use crate::guard::{Guard, hold};
use crate::ledger::{Hold, Note, SnapshotId};
use crate::lock::LockWatch;
use crate::process::{self, Coverage, Destination, Exit, Protection, Relays, Report, Stream};
use crate::recorder::{ImportCheck, Recorder};
use crate::run::{Account, Ending, Facts, Notice, Notices, Observer, Stage, Transcript};
use crate::terraform::args::Kind;
use crate::terraform::output::Event;

const PIPE_CLOSED: &str =
    "the output's reader has gone, so the run is stopping cleanly\nwait, as Ctrl-C now would cut that short";

pub struct Observers<'a> {
    /// `None` for a call that touches no state.
    facts: Option<&'a Facts<'a>>,
    /// The threads that relay the output take turns with it, and never hold it while they write.
    audience: Mutex<Audience<'a>>,
}

#[derive(Default)]
struct Audience<'a> {
    account: Option<Account<'a>>,
    list: Vec<Box<dyn Observer + 'a>>,
    /// The last two observers. They are kept apart because they also take a hand in the relay.
    guard: Option<Guard<'a>>,
    recorder: Option<Recorder<'a>>,
    transcript: Transcript,
    hold: Option<Hold>,
    /// Why this unattended run cannot be held back, until that has been said.
    obstacle: Option<String>,
}

/// The order is that of their messages.
fn list<'a>(facts: &'a Facts<'a>) -> Vec<Box<dyn Observer + 'a>> {
    vec![
        Box::new(Checkpoints::new(facts)),
        Box::new(LockWatch::new(facts)),
        Box::new(DamageCheck::new(facts)),
        Box::new(UnsavedState::new(facts)),
        Box::new(ImportCheck(facts)),
    ]
}

impl<'a> Observers<'a> {
    /// Builds them, and lets each speak or refuse.
    pub fn checking(facts: Option<&'a Facts<'a>>) -> Result<Self> {
        // A command of a later release gets a backup and nothing else.
        let observed = facts.filter(|facts| facts.call.kind() != Kind::Unknown);
        let mut audience = Audience {
            list: observed.map(list).unwrap_or_default(),
            guard: observed.map(Guard::new),
            recorder: observed.map(Recorder::new),
            transcript: facts.map(|it| Transcript::of(it.call)).unwrap_or_default(),
            ..Audience::default()
        };
        let Audience { list, guard, recorder, .. } = &mut audience;
        let checked = Notices::printing(|notices| all(list, guard, recorder).try_for_each(|it| it.check(notices)));
        audience.hold = guard.as_ref().and_then(Guard::hold_of_saved_plan);
        audience.account = observed.map(Account::new);
        if audience.hold == Some(Hold::Stopped) {
            audience.account.iter_mut().for_each(Account::note_refusal);
        }
        checked.map(|()| Self { facts, audience: Mutex::new(audience) })
    }

    pub fn any(&self) -> bool {
        !self.audience().list.is_empty()
    }

    pub fn snapshot_before(&self) -> Option<&'a SnapshotId> {
        self.facts?.states().find_map(|(_, before)| before.id())
    }

    /// Runs the user's command, and tells the observers all that it says and does.
    pub fn launch(&self, mut command: Command) -> Result<Exit> {
        let Some(facts) = self.facts else { return process::supervise(command, Protection::None, |_| ()) };
        self.follow(Stage::Starting);
        Notice::of_ledger(facts.ctx).into_iter().for_each(Notice::print);
        let mut relays = relays(facts);
        if let Some(recorder) = &mut self.audience().recorder {
            Notices::printing(|notices| recorder.start(&mut relays, notices));
        }
        let gate = self.audience().gate(facts, &relays);
        if let Some(gate) = &gate {
            command = facts.binary.command(&gate.args);
            relays.add_stdin(gate.stdin.clone());
        }
        let [stdout, stderr] =
            [Stream::Stdout, Stream::Stderr].map(|it| Mutex::new(Output::new(facts, it, gate.as_ref())));
        let output_of = |stream| if stream == Stream::Stderr { &stderr } else { &stdout };

        let protection = Protection::CleanShutdown { interrupt: interrupt(facts), relays };
        let exit = process::supervise(command, protection, |report| match report {
            Report::Started { pid } => self.follow(Stage::Running { pid }),
            Report::Output { stream, bytes, destination } => {
                lock(output_of(stream)).pass_on(bytes, stream, destination, self);
            }
            Report::Drained { stream, destination } => lock(output_of(stream)).show_the_rest(destination),
            Report::PipeClosed => Notice::note(PIPE_CLOSED).print(),
            Report::Exited(exit) => {
                fs::room::release();
                self.follow(Stage::Exited(exit));
            }
        });
        if exit.is_err() {
            self.follow(Stage::CouldNotStart);
        }
        for output in [&stdout, &stderr] {
            lock(output).finish(self);
        }
        exit
    }

    /// Takes the second snapshot, asks each observer for its verdict, and enters the run in the ledger.
    pub fn conclude(&self, exit: &Exit) {
        let Some(facts) = self.facts else { return };
        let Audience { account, list, guard, recorder, transcript, hold, .. } = &mut *self.audience();
        let outcome = facts.outcome(exit, transcript);
        let after = Notices::printing(|notices| snapshots::after_run(facts, outcome, notices));
        if facts.call.applies() && facts.saved_plan.is_none() && outcome.succeeded() && exit.is_watched {
            transcript.take_steps_for_a_missing_plan();
        }
        let ending = Ending::new(facts, exit, transcript, outcome, &after.start, &after.end);
        // Nothing is printed until the entry is written, since a stalled reader would hold that up.
        let mut notices = Notices::default();
        if let Some(account) = account {
            let mut entry = account.entry(&ending);
            // At Terraform's own question, a person may have said yes.
            let has_gone_on = transcript.has_begun() || outcome.is_complete;
            entry.run.hold = hold.map(|hold| if has_gone_on { Hold::Accepted } else { hold });
            for (state, write) in &after.writes {
                entry.note_on(state, Note::Wrote(write.clone()));
            }
            all(list, guard, recorder).for_each(|observer| observer.verdict(&ending, &mut entry, &mut notices));
            account.close(&entry);
        }
        notices.extend(Notice::of_ledger(facts.ctx));
        notices.print();
        Notices::printing(|notices| snapshots::prune(facts, &after.end, notices));
    }

    fn follow(&self, stage: Stage) {
        Notices::printing(|notices| {
            let Audience { account, list, guard, recorder, .. } = &mut *self.audience();
            account.iter_mut().for_each(|account| account.follow(stage));
            all(list, guard, recorder).for_each(|observer| observer.follow(stage, notices));
        });
    }

    fn audience(&self) -> MutexGuard<'_, Audience<'a>> {
        lock(&self.audience)
    }
}

impl Listener for Observers<'_> {
    fn hear(&self, event: &Event) -> Notices {
        self.audience().hear(event)
    }

    fn note_unattended(&self) {
        self.audience().guard.iter_mut().for_each(Guard::set_unattended);
    }

    fn rule(&self, gate: &Gate, screen: &Destination) -> Ruling {
        let mut audience = self.audience();
        let mut ruling = gate.rule(audience.guard.as_ref().and_then(Guard::stop), screen);
        // The guard then says that it has found no plan to check.
        if !audience.transcript.has_plan && !audience.transcript.has_asked {
            ruling.notices.extend(audience.hear(&Event::Prompt));
        }
        audience.hold = ruling.hold;
        audience.transcript.has_asked |= ruling.shows_question;
        ruling
    }
}

impl Audience<'_> {
    fn gate(&mut self, facts: &Facts, relays: &Relays) -> Option<Gate> {
        let guard = self.guard.as_mut()?;
        match Stance::take(facts, relays, || guard.has_stakes()) {
            Stance::StaysOut => {}
            Stance::Powerless(obstacle) => {
                guard.set_unattended();
                self.obstacle = Some(obstacle);
            }
            Stance::StepsIn(gate) => return Some(gate),
        }
        None
    }

    fn hear(&mut self, event: &Event) -> Notices {
        let mut notices = Notices::default();
        self.transcript.add(event);
        self.account.iter().for_each(|account| account.observe(event, &self.transcript));
        for observer in all(&mut self.list, &mut self.guard, &mut self.recorder) {
            observer.observe(event, &self.transcript, &mut notices);
        }
        if matches!(event, Event::PlanEnded(_) | Event::Prompt) {
            let would_stop = |_: &mut String| self.guard.as_ref().and_then(Guard::stop).is_some();
            notices.extend(self.obstacle.take_if(would_stop).as_deref().map(hold::not_held_back));
        }
        notices
    }
}

fn all<'b, 'a>(
    list: &'b mut [Box<dyn Observer + 'a>],
    guard: &'b mut Option<Guard<'a>>,
    recorder: &'b mut Option<Recorder<'a>>,
) -> impl Iterator<Item = &'b mut (dyn Observer + 'a)> {
    let guard = guard.iter_mut().map(|guard| guard as &mut (dyn Observer + 'a));
    let recorder = recorder.iter_mut().map(|recorder| recorder as &mut (dyn Observer + 'a));
    list.iter_mut().map(Box::as_mut).chain(guard).chain(recorder)
}

fn interrupt(facts: &Facts) -> Signal {
    // Before 1.1 the real work is in a child, and its parent passes on SIGTERM but swallows SIGINT.
    if facts.binary.can(facts.ctx, Capability::SingleProcess) { Signal::SIGINT } else { Signal::SIGTERM }
}

fn relays(facts: &Facts) -> Relays {
    let coverage = if facts.ctx.config.output.watch { Coverage::Everything } else { Coverage::Pipes };
    let options = facts.call.flags.iter().filter_map(|(_, value)| Some(facts.ctx.dir.join(value.as_ref()?)));
    let states = facts.states().filter_map(|(state, _)| state.path().map(PathBuf::from));
    Relays::open(coverage, &options.chain(states).collect::<Vec<_>>())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
