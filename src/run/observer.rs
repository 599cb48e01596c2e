//! One feature's view of a run. An observer is built whole from the run's `Facts`.

use anyhow::Result;

use super::{Ending, Notices};
use crate::process::Outcome;
use crate::terraform::output::Event;

/// Called in this order. Whatever a call adds to `notices` is printed at once.
pub trait Observer: Send {
    /// Before the `pre` hooks. An error is a refusal to run. If a hook changes the facts, the observer
    /// is dropped and built again.
    fn check(&mut self, _notices: &mut Notices) -> Result<()> {
        Ok(())
    }

    fn follow(&mut self, _stage: Stage, _notices: &mut Notices) {}

    /// Before the words behind the event reach the screen, so it must be quick. Events may still
    /// come after `Stage::Exited`.
    fn observe(&mut self, _event: &Event, _notices: &mut Notices) {}

    /// After the second snapshot. Nothing here can change the exit status.
    fn verdict(&mut self, _ending: &Ending, _notices: &mut Notices) {}
}

/// Where Terraform's process is in its life.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    Starting,
    Running {
        pid: u32,
    },
    Exited(&'a Outcome),
    /// No verdict follows.
    CouldNotStart,
}
