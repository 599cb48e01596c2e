//! The questions that can be asked about one state.

use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;

use super::entry::kind;
use super::run::detail;
use super::{
    Effect, Inventory, Ledger, LeftState, Lineages, LockSighting, Milestone, Movement, OpenRun, Run, SnapshotId,
    StateId, StateWrite,
};
use crate::process::identity::ProcessId;

/// One state's part of the ledger.
#[derive(Clone, Debug)]
pub struct Journal {
    pub(super) ledger: Ledger,
    pub(super) state: StateId,
    pub(super) fingerprint: Option<String>,
}

impl Journal {
    pub fn state(&self) -> &StateId {
        &self.state
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Run> {
        self.newest_runs(usize::MAX)
    }

    /// Oldest first.
    pub fn newest_runs(&self, limit: usize) -> Vec<Run> {
        let values = params![self.state, i64::try_from(limit).unwrap_or(i64::MAX)];
        let filter = "WHERE state = ? AND is_in_log ORDER BY seq DESC LIMIT ?";
        let mut runs = self.ledger.list_runs(filter, values);
        runs.reverse();
        runs
    }

    pub fn run_by_id(&self, id: &str) -> Option<Run> {
        self.ledger.runs("WHERE state = ? AND id = ?", params![self.state, id]).pop()
    }

    /// Oldest first: those that touched an address which starts like this, and those whose lists are incomplete.
    pub fn runs_touching(&self, prefix: &str) -> Vec<Run> {
        let filter = "WHERE seq IN (
            SELECT run FROM changes WHERE state = ?1 AND address BETWEEN ?2 AND ?2 || char(0x10ffff)
            UNION SELECT run FROM changes WHERE state = ?1 AND address = ''
        ) ORDER BY seq";
        self.ledger.list_runs(filter, params![self.state, prefix])
    }

    /// The runs under way and those that died, oldest first.
    pub fn open_runs(&self) -> Vec<OpenRun> {
        let runs = self.unclosed().into_iter().chain(self.ledger.unrecorded_runs(Some(&self.state)));
        runs.filter_map(|run| self.ledger.as_open(run)).collect()
    }

    /// Those that died on this very state, oldest first.
    pub fn dead_runs(&self) -> Vec<OpenRun> {
        let (mut runs, lineages) = (self.open_runs(), self.lineages());
        runs.retain(|open| !open.liveness.is_running() && !lineages.is_foreign(&open.run.lineage));
        runs
    }

    /// Whether the run's own shim is alive. In another container, the witness of a killed one passes for it.
    pub fn has_live_shim(&self, id: &str) -> bool {
        match self.run_by_id(id) {
            Some(run) if run.is_in_sight() => run.visible_pid(run.shim).is_some(),
            Some(run) => self.ledger.is_leased(&run),
            // The ledger could not be written. A run's name ends in its shim's pid.
            None => id.rsplit_once('-').and_then(|(_, pid)| ProcessId::of(pid.parse().ok()?)).is_some(),
        }
    }

    pub(super) fn unclosed(&self) -> Vec<Run> {
        let filter = "INDEXED BY open_runs WHERE state = ? AND is_open ORDER BY seq";
        self.ledger.runs(filter, [&self.state])
    }

    pub fn has_any_run_succeeded(&self) -> bool {
        let filter = "WHERE state = ? AND is_in_log AND detail ->> 'exit_code' = 0 LIMIT 1";
        !self.ledger.runs(filter, [&self.state]).is_empty()
    }

    /// The snapshot that the last writer before this run left.
    pub fn snapshot_left_before(&self, run: &Run) -> Option<SnapshotId> {
        let filter =
            "WHERE state = ? AND seq < ? AND is_in_log AND detail ->> 'writes_state' ORDER BY seq DESC LIMIT 1";
        self.ledger.runs(filter, params![self.state, run.seq]).pop()?.after
    }

    /// The last run that reached it.
    pub fn last(&self, milestone: &Milestone) -> Option<Run> {
        let runs = self.ledger.read(|db| {
            db.prepare_cached("SELECT lineage, run FROM milestones WHERE state = ? AND kind = ? ORDER BY run")?
                .query_map(params![self.state, milestone.name()], |row| Ok((row.get(0)?, row.get(1)?)))?
                .collect()
        });
        self.ledger.run(self.lineages().choose(runs)?)
    }

    /// When the address last came or went, as far as this machine has seen.
    pub fn last_movement(&self, address: &str) -> Option<Movement> {
        self.ledger.read(|db| last_movement(db, &self.state, address))
    }

    /// As the last run left it. `guard::inventory::load` adds what has happened since.
    pub fn inventory(&self) -> Option<Inventory> {
        self.sighting(kind::INVENTORY)
    }

    pub fn left_state(&self) -> Option<LeftState> {
        // A run that could not tell the ledger of its end may have changed the state since.
        let may_be_outdated = || self.ledger.missed_runs(Some(&self.state)).iter().any(|run| run.writes_state);
        self.sighting(kind::LEFT_STATE).filter(|_| !may_be_outdated())?
    }

    pub fn lock_sighting(&self) -> Option<LockSighting> {
        self.sighting(kind::LOCK)
    }

    /// What the guard found in the last plan. `None` too if it is in a form that this release does not know.
    pub fn review<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_value(self.sighting(kind::REVIEW)?).ok()
    }

    /// What the guard remembers of one project directory.
    pub fn checkout<T: DeserializeOwned>(&self, project: &str) -> Option<T> {
        serde_json::from_value(self.sighting(&kind::checkout(project))?).ok()
    }

    pub fn last_write(&self) -> Option<StateWrite> {
        self.ledger.read(|db| last_write(db, &self.state))
    }

    pub fn lineages(&self) -> Lineages {
        let own = |fingerprint: &String| {
            self.ledger.read(|db| {
                db.prepare_cached("SELECT lineage FROM lineages WHERE state = ? AND fingerprint = ?")?
                    .query_map(params![self.state, fingerprint], |row| row.get(0))?
                    .collect()
            })
        };
        Lineages { own: self.fingerprint.as_ref().map(own) }
    }

    /// The lineage of the last run that is known to have been on this very state.
    pub fn last_own_lineage(&self) -> Option<String> {
        self.last(&Milestone::Wrote).map(|run| run.lineage).filter(|lineage| self.lineages().is_own(lineage))
    }

    fn sighting<T: DeserializeOwned>(&self, kind: &str) -> Option<T> {
        let sightings = self.ledger.read(|db| {
            db.prepare_cached("SELECT detail, lineage FROM sightings WHERE state = ? AND kind = ? ORDER BY seq")?
                .query_map(params![self.state, kind], |row| Ok((row.get(1)?, detail(row)?)))?
                .collect()
        });
        self.lineages().choose(sightings)
    }
}

pub(super) fn last_movement(db: &Connection, state: &StateId, address: &str) -> rusqlite::Result<Option<Movement>> {
    const SELECT: &str = "SELECT effect != ?3, is_here, run FROM changes
        WHERE state = ?1 AND address = ?2 AND effect IN (?3, ?4, ?5) ORDER BY run DESC, is_here DESC LIMIT 1";
    let values = params![state, address, Effect::Removed.word(), Effect::Added.word(), Effect::Recreated.word()];
    db.prepare_cached(SELECT)?
        .query_row(values, |row| Ok(Movement { has_come: row.get(0)?, is_here: row.get(1)?, run: row.get(2)? }))
        .optional()
}

pub(super) fn last_write(db: &Connection, state: &StateId) -> rusqlite::Result<Option<StateWrite>> {
    let id = |text: Option<String>| SnapshotId::parse(&text?);
    db.prepare_cached("SELECT previous, result FROM writes WHERE state = ? ORDER BY seq DESC LIMIT 1")?
        .query_row([state], |row| Ok(StateWrite { previous: id(row.get(0)?), result: id(row.get(1)?) }))
        .optional()
}
