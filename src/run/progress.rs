//! How far a run got, by what Terraform said. All is false if its output was not watched.

use crate::process::Outcome;
use crate::terraform::Call;
use crate::terraform::lock_info::LockError;
use crate::terraform::output::Event;

#[derive(Debug, Default)]
pub struct Progress {
    pub lock_error: Option<LockError>,
    pub has_asked: bool,
    pub was_declined: bool,
    /// It has started to change a resource.
    pub has_begun: bool,
    pub has_finished_a_step: bool,
}

impl Progress {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::LockError(error) => self.lock_error = Some(error.clone()),
            Event::Prompt => self.has_asked = true,
            Event::Declined => self.was_declined = true,
            Event::Began(_) => self.has_begun = true,
            Event::Done(_) => self.has_finished_a_step = true,
            _ => {}
        }
    }

    /// Whether an apply stopped at the lock or at the prompt, and so wrote nothing.
    pub fn stopped_before_applying(&self, call: &Call, outcome: &Outcome) -> bool {
        // Under `-concise` nothing shows that the answer was yes.
        let was_interrupted_at_prompt = self.has_asked && outcome.interrupts > 0 && !call.is_on("concise");
        let stopped = self.lock_error.is_some() || self.was_declined || was_interrupted_at_prompt;
        stopped && !self.has_begun
    }
}
