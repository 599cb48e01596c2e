//! Follows when Terraform saves during an apply. A serial beyond those saves shows that someone else has written.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// Terraform saves when a step ends and this much time has passed since the last save, or since the first step.
const INTERVAL: Duration = Duration::from_secs(20);

/// How the state stood when the run began.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// `None` if the state was not read.
    pub serial: Option<u64>,
    /// As Terraform does with a local state, and more often than its output shows.
    pub saves_every_step: bool,
}

#[derive(Default)]
pub struct Saves {
    pub start: Start,
    count: u64,
    last: Option<Instant>,
}

impl Saves {
    pub fn new(start: Start) -> Self {
        Self { start, ..Self::default() }
    }

    /// Returns whether Terraform saves at this step.
    pub fn note_step_ended(&mut self, now: Instant) -> bool {
        let is_due = now.duration_since(*self.last.get_or_insert(now)) >= INTERVAL;
        if is_due {
            (self.count, self.last) = (self.count + 1, Some(now));
        }
        is_due
    }

    pub fn expected_serial(&self) -> Option<u64> {
        self.start.serial.filter(|_| !self.start.saves_every_step).map(|serial| serial.saturating_add(self.count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_comes_with_the_first_step_that_ends_twenty_seconds_after_the_last() {
        let (mut saves, first) = (Saves::new(Start { serial: Some(3), saves_every_step: false }), Instant::now());
        for (seconds, expected) in [(0, 3), (19, 3), (100, 4), (119, 4), (120, 5)] {
            saves.note_step_ended(first + Duration::from_secs(seconds));
            assert_eq!(saves.expected_serial(), Some(expected), "after {seconds} seconds");
        }
    }
}
