//! The fixed list of observers, and the moments at which they are called.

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
use crate::lock::LockWatch;
use crate::process::{self, Coverage, Outcome, Protection, Relays, Report, Stream};
use crate::recorder::Recorder;
use crate::run::{Ending, Facts, Journaling, Notice, Notices, Observer, Progress, SnapshotId, Stage};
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
    list: Vec<Box<dyn Observer + 'a>>,
    /// The last observer. It is kept apart because it also takes a hand in the relay.
    recorder: Option<Recorder<'a>>,
    progress: Progress,
}

/// The journal comes first, because the others read what it has recorded.
fn list<'a>(facts: &'a Facts<'a>) -> Vec<Box<dyn Observer + 'a>> {
    vec![
        Box::new(Journaling::new(facts)),
        Box::new(Checkpoints::new(facts)),
        Box::new(LockWatch::new(facts)),
        Box::new(DamageCheck::new(facts)),
        Box::new(UnsavedState::new(facts)),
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
        Ok(Self { facts, audience: Mutex::new(Audience { list, recorder, progress: Progress::default() }) })
    }

    pub fn any(&self) -> bool {
        !self.audience().list.is_empty()
    }

    pub fn snapshot_before(&self) -> Option<&'a SnapshotId> {
        self.facts?.states().find_map(|(_, before)| before.id())
    }

    /// Runs the user's command, and tells the observers all that it says and does.
    pub fn launch(&self, command: Command) -> Result<Outcome> {
        let Some(facts) = self.facts else { return process::supervise(command, Protection::None, |_| ()) };
        let [stdout, stderr] = [(); 2].map(|()| Mutex::new(Output::new(facts)));
        let hear = |event: &Event| self.audience().hear(event);

        self.follow(Stage::Starting);
        let mut relays = relays(facts);
        if let Some(recorder) = &mut self.audience().recorder {
            Notices::printing(|notices| recorder.start(&mut relays, notices));
        }
        let protection = Protection::CleanShutdown { interrupt: interrupt(facts), relays };
        let outcome = process::supervise(command, protection, |report| match report {
            Report::Started { pid } => self.follow(Stage::Running { pid }),
            Report::Output { stream, bytes, destination } => {
                let output = if stream == Stream::Stderr { &stderr } else { &stdout };
                lock(output).pass_on(bytes, stream, destination, hear);
            }
            Report::PipeClosed => Notice::note(PIPE_CLOSED).print(),
            Report::Exited(outcome) => {
                fs::room::release();
                self.follow(Stage::Exited(outcome));
            }
        });
        if outcome.is_err() {
            self.follow(Stage::CouldNotStart);
        }
        for output in [&stdout, &stderr] {
            lock(output).finish(hear);
        }
        outcome
    }

    /// Takes the second snapshot, and asks each observer for its verdict.
    pub fn conclude(&self, outcome: &Outcome) {
        let Some(facts) = self.facts else { return };
        let Audience { list, recorder, progress } = &mut *self.audience();
        let (start, after) = Notices::printing(|notices| snapshots::after_run(facts, outcome, progress, notices));
        let ending = Ending { outcome, progress, before: &start.backup, after: &after };
        for observer in all(list, recorder) {
            Notices::printing(|notices| observer.verdict(&ending, notices));
        }
        Notices::printing(|notices| snapshots::prune(facts, &after, notices));
    }

    fn follow(&self, stage: Stage) {
        Notices::printing(|notices| {
            let Audience { list, recorder, .. } = &mut *self.audience();
            for observer in all(list, recorder) {
                observer.follow(stage, notices);
            }
        });
    }

    fn audience(&self) -> MutexGuard<'_, Audience<'a>> {
        lock(&self.audience)
    }
}

impl Audience<'_> {
    fn hear(&mut self, event: &Event) -> Notices {
        let mut notices = Notices::default();
        self.progress.observe(event);
        for observer in all(&mut self.list, &mut self.recorder) {
            observer.observe(event, &mut notices);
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
