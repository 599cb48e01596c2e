//! The transactions.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::connection::Durability;
use super::database::{LOG_LIMIT, LOG_LIMIT_IN_A_PLAN};
use super::entry::kind;
use super::journal::last_movement;
use super::run::select_run;
use super::{
    Changes, Effect, Elsewhere, Inventory, Journal, Lease, Ledger, LeftState, Note, Run, RunEntry, Sequence,
    SnapshotId, StateId,
};

impl Ledger {
    /// Records a run as under way, and gives it its sequence number. It counts as alive while the lease is held.
    pub fn begin(&self, entry: &mut RunEntry) -> Option<Lease> {
        // After a power cut, this row is all that says why a state is torn.
        let durability = if entry.run.writes_state { Durability::Synced } else { Durability::Unsynced };
        let lease = match self.take_lease(&entry.run) {
            Ok(lease) => lease,
            Err(error) => {
                self.access().problem.get_or_insert(error);
                return None;
            }
        };
        let seq = self.access().write(durability, |db| {
            let run = keep_run(db, &entry.run)?;
            write_notes(db, &run, &entry.notes)?;
            Ok(run.seq)
        });
        entry.run.seq = seq.unwrap_or_default();
        Some(lease)
    }

    /// Records a run's end. One that is not clean stays open until it is settled.
    pub fn end(&self, entry: &RunEntry, lease: &Lease) {
        if !self.enter(entry) || !entry.run.is_clean {
            lease.keep_copy(&entry.run);
        }
        self.access().shorten_log(if entry.run.writes_state { LOG_LIMIT } else { LOG_LIMIT_IN_A_PLAN });
    }

    fn enter(&self, entry: &RunEntry) -> bool {
        let is_written = self.write_then_tidy(&entry.notes, |db| {
            let run = keep_run(db, &entry.run)?;
            index_changes(db, &run)?;
            if run.is_clean {
                close(db, &run)?;
            }
            Ok(run)
        });
        if is_written && entry.run.is_clean {
            self.remove_lease(&entry.run);
        }
        is_written
    }

    /// One transaction, with the notes of the run that `first` gives. The runs that they settle then lose their leases.
    fn write_then_tidy(&self, notes: &[(StateId, Note)], first: impl Fn(&Connection) -> Result<Run>) -> bool {
        let is_written = self.access().write(Durability::Unsynced, |db| write_notes(db, &first(db)?, notes)).is_some();
        for (_, note) in notes.iter().filter(|_| is_written) {
            if let Note::Settled(dead) = note {
                self.remove_lease(dead);
            }
        }
        is_written
    }

    /// Writes what an earlier release stored, so that doing it twice is the same as once. False if that failed.
    pub fn import(&self, fill: impl Fn(&Import) -> Result<()>) -> bool {
        let is_written = self.access().write(Durability::Synced, |db| fill(&Import(db))).is_some();
        self.access().shorten_log(LOG_LIMIT);
        is_written
    }
}

impl Journal {
    /// Notes something that cannot wait for a run's end, or that belongs to no run.
    pub fn note(&self, note: Note) {
        self.ledger.write_then_tidy(&[(self.state.clone(), note)], |_| Ok(Run::default()));
    }

    /// Notes that the present credentials lead to a state of this lineage.
    pub fn note_lineage(&self, lineage: &str) {
        if self.fingerprint.is_none() || !self.lineages().is_own(lineage) {
            let fingerprint = self.fingerprint.clone().unwrap_or_default();
            self.note(Note::LineageRead { lineage: lineage.to_owned(), fingerprint });
        }
    }

    /// Fills in what a run did, if it was killed before it could say.
    pub fn amend(&self, run_id: &str, changes: &Changes) {
        let killed = self.run_by_id(run_id).filter(|run| run.changes == Changes::default() && run.changes != *changes);
        if let Some(killed) = killed {
            let run = Run { changes: changes.clone(), ..killed };
            self.ledger.access().write(Durability::Unsynced, |db| index_changes(db, &keep_run(db, &run)?));
        }
    }

    /// Enters the runs that could not tell the ledger, and closes those that were stopped after a clean end.
    pub fn catch_up(&self) {
        let missed = || self.ledger.missed_runs(Some(&self.state));
        let over: Vec<String> =
            missed().into_iter().filter(|run| !self.ledger.is_leased(run)).map(|run| run.id).collect();
        // Read again, since a run may have recorded its own end just before it let go of its lease.
        let still_missed = if over.is_empty() { Vec::new() } else { missed() };
        for run in still_missed.into_iter().filter(|run| over.contains(&run.id)) {
            let mut entry = RunEntry::new(run);
            if entry.run.writes_state {
                entry.note(Note::Left(None));
            }
            self.ledger.enter(&entry);
        }
        for run in self.unclosed() {
            if !self.ledger.is_leased(&run) && self.ledger.as_open(run.clone()).is_none() {
                self.note(Note::Settled(Box::new(run)));
            }
        }
    }
}

/// Where a run is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunPlace {
    Open,
    Log,
    /// Nowhere: it is a placeholder that carries an imported milestone.
    Hidden,
}

/// The transaction of an import.
pub struct Import<'a>(&'a Connection);

impl Import<'_> {
    /// `run.seq` is the earliest number that it may get. A run that is there already stays, unless it has ended since.
    pub fn add(&self, mut entry: RunEntry, place: RunPlace) -> Result<()> {
        let (db, run) = (self.0, &mut entry.run);
        if let Some(known) = select_run(db, &run.state_id, &run.id)? {
            if place != RunPlace::Log || known.finished.is_some() {
                return Ok(());
            }
            *run = keep_run(db, run)?;
            close(db, run)?;
        } else {
            while db.prepare_cached("SELECT 1 FROM runs WHERE seq = ?")?.exists([run.seq])? {
                run.seq = Sequence(run.seq.0 + 1);
            }
            insert_run(db, run, place)?;
        }
        index_changes(db, run)?;
        write_notes(db, &entry.run, &entry.notes)
    }

    /// Unless the ledger has something of that kind already, which is then the newer.
    pub fn note(&self, state: &StateId, note: Note) -> Result<()> {
        let has = |kind| {
            self.0.prepare_cached("SELECT 1 FROM sightings WHERE state = ? AND kind = ?")?.exists(params![state, kind])
        };
        let is_known = match &note {
            Note::Inventory(_) => has(kind::INVENTORY)?,
            Note::Left(_) => has(kind::LEFT_STATE)?,
            Note::Lock(_) => has(kind::LOCK)?,
            Note::Review(_) => has(kind::REVIEW)?,
            Note::Wrote(write) => {
                super::journal::last_write(self.0, state)?.is_some_and(|it| it.previous >= write.previous)
            }
            _ => false,
        };
        if is_known { Ok(()) } else { write_note(self.0, &Run::default(), state, &note) }
    }

    /// For a name that no state has any more.
    pub fn forget(&self, state: &StateId) -> Result<()> {
        for table in ["runs", "changes", "milestones", "sightings", "holdings", "writes", "lineages"] {
            self.0.execute(&format!("DELETE FROM {table} WHERE state = ?"), [state])?;
        }
        Ok(())
    }
}

fn execute(db: &Connection, statement: &str, values: impl rusqlite::Params) -> Result<()> {
    db.prepare_cached(statement)?.execute(values)?;
    Ok(())
}

fn insert_run(db: &Connection, run: &Run, place: RunPlace) -> Result<()> {
    let (is_open, is_in_log, detail) =
        (place == RunPlace::Open, place != RunPlace::Hidden, serde_json::to_string(run)?);
    execute(
        db,
        "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)",
        params![run.seq, run.state_id, run.id, is_open, is_in_log, detail],
    )
}

/// Returns the run with its number. It is inserted if it is new, or if the ledger that had it was set aside.
fn keep_run(db: &Connection, run: &Run) -> Result<Run> {
    let mut update = db.prepare_cached("UPDATE runs SET detail = ? WHERE state = ? AND id = ? RETURNING seq")?;
    let values = params![serde_json::to_string(run)?, run.state_id, run.id];
    if let Some(seq) = update.query_row(values, |row| row.get(0)).optional()? {
        return Ok(Run { seq, ..run.clone() });
    }
    let seq = db.query_row("SELECT max(0, coalesce(max(seq), 0)) + 1 FROM runs", [], |row| row.get(0))?;
    let run = Run { seq, ..run.clone() };
    insert_run(db, &run, RunPlace::Open)?;
    Ok(run)
}

fn close(db: &Connection, run: &Run) -> Result<()> {
    execute(db, "UPDATE runs SET is_open = 0 WHERE state = ? AND id = ?", params![run.state_id, run.id])
}

fn index_changes(db: &Connection, run: &Run) -> Result<()> {
    for (address, effect) in run.changed_elsewhere.iter().flat_map(Elsewhere::all) {
        insert_change(db, run, address, effect, false)?;
    }
    if run.changes.is_cut() {
        insert_change(db, run, "", Effect::Updated, true)?;
    }
    run.changes.all().try_for_each(|(address, effect)| insert_change(db, run, address, effect, true))
}

fn insert_change(db: &Connection, run: &Run, address: &str, effect: Effect, is_here: bool) -> Result<()> {
    let values = params![run.state_id, address, run.seq, is_here, effect.word()];
    execute(db, "INSERT OR REPLACE INTO changes VALUES (?, ?, ?, ?, ?)", values)
}

fn write_notes(db: &Connection, run: &Run, notes: &[(StateId, Note)]) -> Result<()> {
    notes.iter().try_for_each(|(state, note)| write_note(db, run, state, note))
}

fn write_note(db: &Connection, run: &Run, state: &StateId, note: &Note) -> Result<()> {
    match note {
        Note::Reached(milestone) => {
            // Of runs that overlap, the last to end counts. An imported one, whose number is negative, displaces no later one.
            const UPSERT: &str = "INSERT INTO milestones VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT DO UPDATE SET run = ?4, project = ?5 WHERE run < ?4 OR ?4 > 0";
            execute(db, UPSERT, params![state, milestone.name(), run.lineage, run.seq, run.project])
        }
        Note::Withdrawn(milestone) => {
            execute(db, "DELETE FROM milestones WHERE state = ? AND kind = ?", params![state, milestone.name()])
        }
        Note::Inventory(inventory) => keep_inventory(db, state, inventory),
        Note::MovedElsewhere(address, effect) => match last_movement(db, state, address)? {
            Some(last) if last.has_come == (*effect == Effect::Added) => Ok(()),
            _ => insert_change(db, run, address, *effect, false),
        },
        Note::Left(Some(left)) => keep_left_state(db, state, left),
        Note::Left(None) => {
            let lineage = if *state == run.state_id { &run.lineage } else { "" };
            keep_sighting(db, state, kind::LEFT_STATE, lineage, &None::<LeftState>)
        }
        Note::Lock(Some(lock)) => keep_sighting(db, state, kind::LOCK, "", lock),
        Note::Lock(None) => {
            execute(db, "DELETE FROM sightings WHERE state = ? AND kind = ?", params![state, kind::LOCK])
        }
        Note::Review(review) => keep_sighting(db, state, kind::REVIEW, "", review),
        Note::Checkout(memory) => keep_sighting(db, state, &kind::checkout(&run.project), "", memory),
        Note::Wrote(write) => {
            let ids = [&write.previous, &write.result].map(|id| id.as_ref().map(SnapshotId::as_str));
            execute(db, "INSERT INTO writes (state, previous, result) VALUES (?, ?, ?)", params![state, ids[0], ids[1]])
        }
        Note::Settled(dead) => {
            // Its lease is about to go, so the row takes over what only that knew.
            let row = select_run(db, &dead.state_id, &dead.id)?.unwrap_or_else(|| Run::clone(dead));
            if row.finished.is_none() || row.seq == Sequence::UNRECORDED {
                keep_run(db, &row.updated_by(Run::clone(dead)))?;
            }
            close(db, dead)
        }
        Note::LineageRead { lineage, fingerprint } => {
            const UPSERT: &str = "INSERT INTO lineages VALUES (?1, ?2, ?3)
                ON CONFLICT DO UPDATE SET fingerprint = ?3 WHERE fingerprint != ?3";
            execute(db, UPSERT, params![state, lineage, fingerprint])
        }
    }
}

/// It also replaces one that was made while the lineage was unknown.
fn keep_sighting(db: &Connection, state: &StateId, kind: &str, lineage: &str, detail: &impl Serialize) -> Result<()> {
    execute(
        db,
        "DELETE FROM sightings WHERE state = ? AND kind = ? AND lineage IN ('', ?)",
        params![state, kind, lineage],
    )?;
    let values = params![state, kind, lineage, serde_json::to_string(detail)?];
    execute(db, "INSERT INTO sightings (state, kind, lineage, detail) VALUES (?, ?, ?, ?)", values)
}

fn keep_left_state(db: &Connection, state: &StateId, left: &LeftState) -> Result<()> {
    const LATER: &str =
        "SELECT 1 FROM sightings WHERE state = ? AND kind = ? AND lineage = ? AND detail ->> 'serial' > ?";
    let values = params![state, kind::LEFT_STATE, left.lineage, i64::try_from(left.serial).unwrap_or(i64::MAX)];
    // A run that was queued behind this one may have been quicker to get here.
    let is_overtaken = db.prepare_cached(LATER)?.exists(values)?;
    if is_overtaken { Ok(()) } else { keep_sighting(db, state, kind::LEFT_STATE, &left.lineage, left) }
}

fn keep_inventory(db: &Connection, state: &StateId, inventory: &Inventory) -> Result<()> {
    keep_sighting(db, state, kind::INVENTORY, &inventory.lineage, inventory)?;
    let mut select = db.prepare_cached("SELECT address FROM holdings WHERE state = ?")?;
    let held: BTreeSet<String> = select.query_map([state], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for gone in held.iter().filter(|address| !inventory.resources.contains_key(*address)) {
        execute(db, "DELETE FROM holdings WHERE state = ? AND address = ?", params![state, gone])?;
    }
    for new in inventory.resources.keys().filter(|address| !held.contains(*address)) {
        execute(db, "INSERT INTO holdings VALUES (?, ?)", params![state, new])?;
    }
    Ok(())
}
