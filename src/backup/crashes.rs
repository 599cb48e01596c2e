//! Earlier runs on a state that did not end cleanly, and what follows from them.

use std::cell::LazyCell;
use std::path::Path;

use jiff::Timestamp;

use super::{History, Phase};
use crate::context::Context;
use crate::ledger::{Liveness, Note, OpenRun, Run, SnapshotId, StateWrite};
use crate::project::StateRef;
use crate::run::Reading;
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
    pub may_have_left_a_lock: bool,
    /// What each command is for, and the command.
    pub advice: Vec<(&'static str, String)>,
}

pub struct Damage {
    pub text: String,
    /// What the command does, as words that lead up to it.
    pub remedy: &'static str,
    pub command: String,
    /// The last whole version, which `command` restores.
    pub snapshot: Option<SnapshotId>,
}

impl<'a> Crashes<'a> {
    pub fn of(ctx: &'a Context, state: &'a StateRef) -> Self {
        Self { ctx, state, runs: state.journal(ctx).dead_runs() }
    }

    /// With a run that has just ended uncleanly, which the ledger may not show yet.
    #[must_use]
    pub fn including(mut self, run: &Run) -> Self {
        self.runs.retain(|open| open.run.id != run.id);
        self.runs.push(OpenRun { run: run.clone(), last_seen: Timestamp::now(), liveness: Liveness::Gone });
        self
    }

    /// What the user should know before the next run.
    pub fn unfinished(&self) -> Option<Unfinished> {
        let may_strand =
            self.state.backend().is_some_and(|backend| !backend.has_session_lock() && backend.locks(&self.ctx.env));
        let writer = self.last_writer();
        // A run that only read matters only for the lock that it may have left.
        let reader = self.runs.last().filter(|_| may_strand);
        let run = &writer.or(reader)?.run;
        let mut text = format!(
            "{} on {}, started {}, did not finish",
            ui::inline(&run.command),
            self.state.name,
            ui::ago(run.started)
        );

        let history = self.history();
        let is_another = |id| history.lineage_of(&id, &self.ctx.config).is_some_and(|lineage| lineage != run.lineage);
        if !run.lineage.is_empty()
            && !self.state.journal(self.ctx).lineages().is_own(&run.lineage)
            && history.ids().into_iter().any(is_another)
        {
            text += &format!(" (it ran on lineage {}, one of several in this history)", ui::inline(&run.lineage));
        }
        let tfshim = |arguments| self.state.tfshim(self.ctx, arguments);
        let mut advice = Vec::new();
        if may_strand {
            advice.push(("to check its lock", tfshim("lock status")));
        }
        if writer.is_some() {
            advice.push(("resources may exist that the state lacks; to adopt them", tfshim("recover --adopt")));
        }
        Some(Unfinished { text, may_have_left_a_lock: may_strand, advice })
    }

    /// The last run that died while it could write.
    fn last_writer(&self) -> Option<&OpenRun> {
        self.runs.iter().rfind(|open| open.run.writes_state)
    }

    /// What the ID `previous` means. A run that was killed had no chance to say that it changed the state.
    /// `now` is the state as it is, if that has just been read.
    pub fn previous_snapshot(&self, now: Option<&Reading>) -> Option<SnapshotId> {
        let of_file = || fs::sha256_of_file(self.state.path()?).ok();
        let sha256 = LazyCell::new(|| now.map(|now| now.sha256.clone()).or_else(of_file));
        let is_unchanged = |id: &SnapshotId| sha256.as_ref().is_some_and(|sha256| id.holds(sha256));
        // One that was misdated has been renamed, and has kept the end of its ID.
        let ids = self.history().ids();
        let by_its_name_now = |id: &SnapshotId| ids.iter().rfind(|it| *it <= id && it.hash() == id.hash()).cloned();
        let befores = self.runs.iter().filter_map(|open| by_its_name_now(open.run.before.as_ref()?));
        let before_a_crash = befores.filter(|id| !is_unchanged(id)).max();
        let recorded = self.state.journal(self.ctx).last_write().unwrap_or_default();
        let unrecorded = self.before_an_unrecorded_write(&ids, recorded.result.as_ref().or(recorded.previous.as_ref()));
        // IDs only go forward, so the greatest is from before the latest command.
        recorded.previous.as_ref().and_then(by_its_name_now).max(before_a_crash).max(unrecorded)
    }

    /// Where the ledger was lost or could not be written, the snapshots still tell of the last change.
    fn before_an_unrecorded_write(&self, ids: &[SnapshotId], last_recorded: Option<&SnapshotId>) -> Option<SnapshotId> {
        let history = self.history();
        let reader = history.reader(&self.ctx.config);
        let mut newer = ids.iter().rev().take_while(|id| Some(*id) > last_recorded);
        let result = newer.find(|id| reader.describe(id).phase == Phase::After)?;
        let is_of_a_run = |id| matches!(reader.describe(id).phase, Phase::Checkpoint | Phase::Errored);
        ids.iter().rfind(|id| *id < result && !is_of_a_run(id)).cloned()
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
        let snapshot = self.history().ids().pop().filter(is_of_this_run);
        let (remedy, command) = match &snapshot {
            Some(id) => {
                ("put back the last whole state with", self.state.tfshim(self.ctx, &format!("backup restore {id}")))
            }
            None if run.found_state => remedy_without_snapshot(self.state.path()?),
            None => return None,
        };
        let text = format!(
            "{} is {}, so Terraform would now forget every resource\n{}, started {}, died while writing it",
            self.state.name,
            if matches!(content, Content::Empty) { "empty" } else { "torn" },
            ui::inline(&run.command),
            ui::ago(run.started),
        );
        Some(Damage { text, remedy, command, snapshot })
    }

    /// `damage` as one message.
    pub fn damage_report(&self, content: &Content) -> Option<String> {
        let Damage { text, remedy, command, snapshot } = self.damage(content)?;
        let adopt = self.state.tfshim(self.ctx, "recover --adopt");
        Some(match snapshot {
            Some(_) => format!("{text}\nto mend it and adopt what it lacks, run: {adopt}\nor only {remedy}: {command}"),
            None => format!("{text}\n{remedy}: {command}"),
        })
    }

    pub fn any(&self) -> bool {
        !self.runs.is_empty()
    }

    /// What closes them, once a later run has shown the lock free and the state whole.
    pub fn settlement(self, now: Option<&Reading>) -> Vec<Note> {
        let recorded = self.state.journal(self.ctx).last_write().and_then(|write| write.previous);
        let previous = self.previous_snapshot(now).filter(|previous| Some(previous) != recorded.as_ref());
        let write =
            previous.map(|id| Note::Wrote(StateWrite { previous: Some(id), result: self.history().ids().pop() }));
        self.runs.into_iter().map(|open| Note::Settled(Box::new(open.run))).chain(write).collect()
    }

    fn history(&self) -> History {
        History::of(&self.ctx.paths, &self.state.id)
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
