//! One feature's view of a run. An observer is built whole from the run's `Facts`.

use anyhow::Result;

use super::{Ending, Notices, Transcript};
use crate::ledger::RunEntry;
use crate::process::Exit;
use crate::terraform::output::Event;

/// Called in this order. What a call adds to `notices` is printed before the run goes on.
pub trait Observer: Send {
    /// Before the `pre` hooks. An error is a refusal to run. If a hook changes the facts, the observer
    /// is dropped and built again.
    fn check(&mut self, _notices: &mut Notices) -> Result<()> {
        Ok(())
    }

    fn follow(&mut self, _stage: Stage, _notices: &mut Notices) {}

    /// Before the words behind the event reach the screen, so it must be quick. Events may still
    /// come after `Stage::Exited`. The transcript has the event already.
    fn observe(&mut self, _event: &Event, _transcript: &Transcript, _notices: &mut Notices) {}

    /// After the second snapshot. Nothing here can change the exit status. The entry is written once every observer
    /// has added to it, so none depends on another.
    fn verdict(&mut self, _ending: &Ending, _entry: &mut RunEntry, _notices: &mut Notices) {}
}

/// Where Terraform's process is in its life.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Starting,
    Running {
        pid: u32,
    },
    Exited(&'a Exit),
    /// No verdict follows.
    CouldNotStart,
}
