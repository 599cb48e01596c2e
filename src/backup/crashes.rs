//! Earlier runs on a state that did not end cleanly, and what follows from them.

use std::cell::LazyCell;
use std::path::Path;

use anyhow::Result;

use super::{History, Lineages};
use crate::context::Context;
use crate::project::StateRef;
use crate::run::journal::{Journal, OpenRun};
use crate::run::{Reading, SnapshotId};
use crate::terraform::state::{self, Content};
use crate::{fs, ui};

pub struct Crashes<'a> {
    ctx: &'a Context,
    state: &'a StateRef,
    /// Oldest first.
    runs: Vec<OpenRun>,
}

/// A run that died.
pub struct Unfinished {
    pub text: String,
    /// What each command is for, and the command.
    pub advice: Vec<(&'static str, String)>,
}

pub struct Damage {
    pub text: String,
    /// What the command does, as words that lead up to it.
    pub remedy: &'static str,
    pub command: String,
}

impl<'a> Crashes<'a> {
    pub fn of(ctx: &'a Context, state: &'a StateRef) -> Self {
        let mut runs = Journal::of(&ctx.paths, &state.key).open_runs();
        runs.retain(|open| open.liveness.is_dead());
        // Two remote states can share a history; see `lineage`.
        let lineages = Lineages::of(ctx, state);
        runs.retain(|open| open.run.before.as_ref().is_none_or(|before| !lineages.is_of_another_state(before)));
        Self { ctx, state, runs }
    }

    /// What the user should know before the next run.
    pub fn unfinished(&self) -> Option<Unfinished> {
        let may_strand =
            self.state.backend().is_some_and(|backend| !backend.has_session_lock() && backend.locks(&self.ctx.env));
        let writer = self.last_writer();
        let run = &if may_strand { writer.or(self.runs.last()) } else { writer }?.run;
        let mut text = format!(
            "{} on {}, started {}, did not finish",
            ui::inline(&run.command),
            self.state.label,
            ui::ago(run.started)
        );

        let lineages = Lineages::of(self.ctx, self.state);
        if let Some(lineage) = run.before.as_ref().and_then(|before| lineages.of_snapshot(before))
            && !lineages.is_own(&lineage)
            && lineages.all().len() > 1
        {
            text += &format!(" (it ran on lineage {}, one of several in this history)", ui::inline(&lineage));
        }
        let tfshim = |arguments| self.state.tfshim(self.ctx, arguments);
        let mut advice = Vec::new();
        if may_strand {
            advice.push(("to check its lock", tfshim("lock status")));
        }
        if writer.is_some() {
            advice.push(("resources may exist that the state lacks; to list them", tfshim("recover")));
        }
        Some(Unfinished { text, advice })
    }

    /// The last run that died while it could write.
    fn last_writer(&self) -> Option<&OpenRun> {
        self.runs.iter().rfind(|open| open.run.writes_state)
    }

    /// What the ID `previous` means. A run that was killed had no chance to say that it changed the state.
    /// `now` is the state as it is, if that has just been read.
    pub fn previous_snapshot(&self, now: Option<&Reading>) -> Result<Option<SnapshotId>> {
        let of_file = || fs::sha256_of(std::fs::File::open(self.state.path()?).ok()?).ok().map(hex::encode);
        let sha256 = LazyCell::new(|| now.map(|now| now.sha256.clone()).or_else(of_file));
        let is_unchanged = |id: &SnapshotId| sha256.as_ref().is_some_and(|sha256| id.holds(sha256));
        // One that was misdated has been renamed, and has kept the end of its ID.
        let ids = LazyCell::new(|| self.history().ids());
        let by_its_name_now = |id: &SnapshotId| ids.iter().rfind(|it| *it <= id && it.hash() == id.hash()).cloned();
        let befores = self.runs.iter().filter_map(|open| by_its_name_now(open.run.before.as_ref()?));
        let before_a_crash = befores.filter(|id| !is_unchanged(id)).max();
        // IDs only go forward, so the greater is from before the later command.
        Ok(self.history().previous()?.max(before_a_crash))
    }

    /// If a crash left the local file empty or torn: what happened, and how to mend it.
    pub fn damage(&self, content: &Content) -> Option<Damage> {
        if !content.is_damaged() {
            return None;
        }
        let run = &self.last_writer()?.run;
        // An older snapshot may be of a project that was deleted since.
        let is_of_this_run =
            |id: &SnapshotId| Some(id) == run.before.as_ref() || id.time().is_some_and(|time| time >= run.started);
        let (remedy, command) = match self.history().ids().pop().filter(is_of_this_run) {
            Some(id) => {
                ("put back the last whole state with", self.state.tfshim(self.ctx, &format!("backup restore {id}")))
            }
            None if run.found_state => remedy_without_snapshot(self.state.path()?),
            None => return None,
        };
        let text = format!(
            "{} is {}, so Terraform would now forget every resource\n{}, started {}, died while writing it",
            self.state.label,
            if matches!(content, Content::Empty) { "empty" } else { "torn" },
            ui::inline(&run.command),
            ui::ago(run.started),
        );
        Some(Damage { text, remedy, command })
    }

    /// `damage` as one message.
    pub fn damage_report(&self, content: &Content) -> Option<String> {
        self.damage(content).map(|Damage { text, remedy, command }| format!("{text}\n{remedy}: {command}"))
    }

    pub fn any(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Moves them to the log, once a later run has shown the lock free and the state whole.
    pub fn settle(&self, now: Option<&Reading>) -> Result<()> {
        let journal = Journal::of(&self.ctx.paths, &self.state.key);
        let noted =
            self.previous_snapshot(now).and_then(|id| id.map(|id| self.history().set_previous(Some(&id))).transpose());
        self.runs.iter().try_for_each(|open| journal.close(&open.run))?;
        noted.map(drop)
    }

    fn history(&self) -> History {
        History::of(&self.ctx.paths, &self.state.key)
    }
}

fn remedy_without_snapshot(path: &Path) -> (&'static str, String) {
    let (backup, file) = (state::backup_path(path), ui::quote(path));
    if Content::of_file(&backup).is_ok_and(|content| content.summary().is_some()) {
        ("there is no snapshot; put back Terraform's own, older copy with", format!("cp {} {file}", ui::quote(&backup)))
    } else {
        let aside = ui::quote(path.with_added_extension("damaged"));
        ("there is no snapshot; put back a copy of your own, or start from nothing with", format!("mv {file} {aside}"))
    }
}
