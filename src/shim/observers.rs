//! The fixed list of observers, and the moments at which they are called.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use nix::sys::signal::Signal;

use super::output::Output;
use super::snapshots;
use crate::backup::observers::{Checkpoints, DamageCheck, UnsavedState};
use crate::driver::Capability;
use crate::fs;
use crate::guard::Guard;
use crate::ledger::Note;
use crate::lock::LockWatch;
use crate::process::{self, Coverage, Exit, Protection, Relays, Report, Stream};
use crate::recorder::{ImportCheck, Recorder};
use crate::run::{Account, Ending, Facts, Notice, Notices, Observer, SnapshotId, Stage, Transcript};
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
    /// The last observer. It is kept apart because it also takes a hand in the relay.
    recorder: Option<Recorder<'a>>,
    transcript: Transcript,
}

/// The order is that of their messages.
fn list<'a>(facts: &'a Facts<'a>) -> Vec<Box<dyn Observer + 'a>> {
    vec![
        Box::new(Checkpoints::new(facts)),
        Box::new(LockWatch::new(facts)),
        Box::new(DamageCheck::new(facts)),
        Box::new(UnsavedState::new(facts)),
        Box::new(ImportCheck(facts)),
        Box::new(Guard::new(facts)),
    ]
}

impl<'a> Observers<'a> {
    /// Builds them, and lets each speak or refuse.
    pub fn checking(facts: Option<&'a Facts<'a>>) -> Result<Self> {
        // A command of a later release gets a backup and nothing else.
        let observed = facts.filter(|facts| facts.call.kind() != Kind::Unknown);
        let (mut list, recorder) = (observed.map(list).unwrap_or_default(), observed.map(Recorder::new));
        Notices::printing(|notices| list.iter_mut().try_for_each(|observer| observer.check(notices)))?;
        let (account, transcript) =
            (observed.map(Account::new), facts.map(|it| Transcript::of(it.call)).unwrap_or_default());
        Ok(Self { facts, audience: Mutex::new(Audience { account, list, recorder, transcript }) })
    }

    pub fn any(&self) -> bool {
        !self.audience().list.is_empty()
    }

    pub fn snapshot_before(&self) -> Option<&'a SnapshotId> {
        self.facts?.states().find_map(|(_, before)| before.id())
    }

    /// Runs the user's command, and tells the observers all that it says and does.
    pub fn launch(&self, command: Command) -> Result<Exit> {
        let Some(facts) = self.facts else { return process::supervise(command, Protection::None, |_| ()) };
        let [stdout, stderr] = [(); 2].map(|()| Mutex::new(Output::new(facts)));
        let hear = |event: &Event| self.audience().hear(event);

        self.follow(Stage::Starting);
        Notice::of_ledger(facts.ctx).into_iter().for_each(Notice::print);
        let mut relays = relays(facts);
        if let Some(recorder) = &mut self.audience().recorder {
            Notices::printing(|notices| recorder.start(&mut relays, notices));
        }
        let protection = Protection::CleanShutdown { interrupt: interrupt(facts), relays };
        let exit = process::supervise(command, protection, |report| match report {
            Report::Started { pid } => self.follow(Stage::Running { pid }),
            Report::Output { stream, bytes, destination } => {
                let output = if stream == Stream::Stderr { &stderr } else { &stdout };
                lock(output).pass_on(bytes, stream, destination, hear);
            }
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
            lock(output).finish(hear);
        }
        exit
    }

    /// Takes the second snapshot, asks each observer for its verdict, and enters the run in the ledger.
    pub fn conclude(&self, exit: &Exit) {
        let Some(facts) = self.facts else { return };
        let Audience { account, list, recorder, transcript } = &mut *self.audience();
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
            for (state, write) in &after.writes {
                entry.note_on(state, Note::Wrote(write.clone()));
            }
            all(list, recorder).for_each(|observer| observer.verdict(&ending, &mut entry, &mut notices));
            account.close(&entry);
        }
        notices.extend(Notice::of_ledger(facts.ctx));
        notices.print();
        Notices::printing(|notices| snapshots::prune(facts, &after.end, notices));
    }

    fn follow(&self, stage: Stage) {
        Notices::printing(|notices| {
            let Audience { account, list, recorder, .. } = &mut *self.audience();
            account.iter_mut().for_each(|account| account.follow(stage));
            all(list, recorder).for_each(|observer| observer.follow(stage, notices));
        });
    }

    fn audience(&self) -> MutexGuard<'_, Audience<'a>> {
        lock(&self.audience)
    }
}

impl Audience<'_> {
    fn hear(&mut self, event: &Event) -> Notices {
        let mut notices = Notices::default();
        self.transcript.add(event);
        self.account.iter().for_each(|account| account.observe(event, &self.transcript));
        for observer in all(&mut self.list, &mut self.recorder) {
            observer.observe(event, &self.transcript, &mut notices);
        }
        notices
    }
}

fn all<'b, 'a>(
    list: &'b mut [Box<dyn Observer + 'a>],
    recorder: &'b mut Option<Recorder<'a>>,
) -> impl Iterator<Item = &'b mut (dyn Observer + 'a)> {
    list.iter_mut().map(Box::as_mut).chain(recorder.iter_mut().map(|recorder| recorder as &mut (dyn Observer + 'a)))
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
