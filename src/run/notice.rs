//! What a feature has to say, as a value. `Notice::print` is the one place that puts it on stderr.

use std::fmt;
use std::io;
use std::sync::Mutex;

use anyhow::Result;
use serde::Serialize;

use crate::config::Config;
use crate::ui;

/// The causes of failed steps that this process has reported.
static REPORTED_CAUSES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What happened, the evidence for it, and what to do, in that order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    pub level: Level,
    pub problem: String,
    /// Lines that are set in under the problem, such as addresses or a block to paste.
    pub evidence: Vec<String>,
    /// Lines that say why it matters and what to type.
    pub remedy: Vec<String>,
    /// Of a failed step. One cause, such as a full disk, gets one warning however many steps it breaks.
    #[serde(skip)]
    cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Note,
    Warning,
}

impl Notice {
    pub fn note(problem: impl fmt::Display) -> Self {
        Self { level: Level::Note, problem: problem.to_string(), evidence: Vec::new(), remedy: Vec::new(), cause: None }
    }

    pub fn warning(problem: impl fmt::Display) -> Self {
        Self { level: Level::Warning, ..Self::note(problem) }
    }

    /// A step of tfshim's own has failed, and the run goes on without it.
    pub fn failed(what_failed: &str, error: &anyhow::Error) -> Self {
        let cause = match error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()) {
            Some(io) => io.kind().to_string(),
            None => error.root_cause().to_string(),
        };
        // An error gives its advice on a line of its own.
        let error = format!("{error:#}").replace('\n', "; ");
        Self { cause: Some(cause), ..Self::warning(format!("{what_failed}: {}", ui::inline(&error))) }
    }

    /// Each item stays on one line, whatever it holds.
    #[must_use]
    pub fn with_evidence(mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.evidence.extend(lines.into_iter().map(|line| ui::inline(line.as_ref()).into_owned()));
        self
    }

    #[must_use]
    pub fn with_remedy(mut self, line: impl fmt::Display) -> Self {
        self.remedy.push(line.to_string());
        self
    }

    /// For entry points, and for the callback that they pass to a feature whose news cannot wait.
    pub fn print(self) {
        if self.is_repeated() { ui::debug(|| self.to_string()) } else { ui::note(&self) }
    }

    fn is_repeated(&self) -> bool {
        let (Some(cause), Ok(mut reported)) = (&self.cause, REPORTED_CAUSES.lock()) else { return false };
        let is_repeated = reported.contains(cause);
        if !is_repeated {
            reported.push(cause.clone());
        }
        is_repeated
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.level == Level::Warning {
            f.write_str("warning: ")?;
        }
        f.write_str(&self.problem)?;
        self.evidence.iter().try_for_each(|line| write!(f, "\n  {line}"))?;
        self.remedy.iter().try_for_each(|line| write!(f, "\n{line}"))
    }
}

/// Notices in the order in which they arose.
#[derive(Debug, Default)]
#[must_use]
pub struct Notices(Vec<Notice>);

impl Notices {
    /// What is wrong with the settings.
    pub fn of_settings(config: &Config) -> Self {
        Self(config.problems.iter().map(|problem| Notice::warning(ui::inline(problem))).collect())
    }

    pub fn push(&mut self, notice: Notice) {
        self.0.push(notice);
    }

    pub fn push_once(&mut self, notice: Notice) {
        if !self.0.contains(&notice) {
            self.0.push(notice);
        }
    }

    /// The value of a step that may fail without stopping the run.
    pub fn tolerate<T>(&mut self, what_failed: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.push(Notice::failed(what_failed, &error))).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prints and forgets what has come so far. Only entry points call this.
    pub fn print(&mut self) {
        self.0.drain(..).for_each(Notice::print);
    }

    /// Runs a step and prints what it had to say, even if it then failed. Only entry points call this.
    pub fn printing<T>(step: impl FnOnce(&mut Self) -> T) -> T {
        let mut notices = Self::default();
        let value = step(&mut notices);
        notices.print();
        value
    }
}

impl Extend<Notice> for Notices {
    fn extend<I: IntoIterator<Item = Notice>>(&mut self, notices: I) {
        self.0.extend(notices);
    }
}

impl IntoIterator for Notices {
    type Item = Notice;
    type IntoIter = std::vec::IntoIter<Notice>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_step_takes_one_line_with_its_advice() {
        let error = anyhow::anyhow!("the disk is full\nFree some room.").context("cannot write");
        let text = Notice::failed("no snapshot was taken", &error).to_string();
        assert_eq!(text, "warning: no snapshot was taken: cannot write: the disk is full; Free some room.");
    }
}
