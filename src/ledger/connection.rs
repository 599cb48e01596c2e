//! One process's use of the database. A failure is kept for later, so that none can stop a run.

use anyhow::{Result, anyhow};
use rusqlite::{Connection, TransactionBehavior};

use super::database::{self, Files};
use crate::{fs, ui};

/// A write is tried again after damage has been set aside, and while other runs are getting their turns.
const TRIES: usize = 12;

/// Whether a write must outlast a power cut. Every write outlasts a kill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Synced,
    Unsynced,
}

#[derive(Debug)]
pub struct Access {
    files: Files,
    connection: Option<Connection>,
    inode: Option<u64>,
    health: Health,
    pub is_read_only: bool,
    pub problem: Option<anyhow::Error>,
    pub is_problem_told: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Fine,
    /// The next write sets it aside.
    Damaged,
    /// Nothing more is written: a half-recorded run would mislead, and each try could wait again.
    Unwritable,
    Unusable,
}

impl Access {
    pub fn new(files: Files) -> Self {
        let health = Health::Fine;
        Self {
            files,
            connection: None,
            inode: None,
            health,
            is_read_only: false,
            problem: None,
            is_problem_told: false,
        }
    }

    /// `None` if there is no ledger yet, or if it cannot be read.
    pub fn read<T>(&mut self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Option<T> {
        let exists = self.connection.is_some() || self.files.database().exists();
        if !exists || matches!(self.health, Health::Damaged | Health::Unusable) {
            return None;
        }
        let answer = self.connection().and_then(|db| Ok(query(db)?));
        answer.map_err(|error| self.fail(error, Health::Unusable)).ok()
    }

    /// One transaction. `None` if it was not made.
    pub fn write<T>(&mut self, durability: Durability, change: impl Fn(&Connection) -> Result<T>) -> Option<T> {
        if self.is_read_only {
            return None;
        }
        if let Err(error) = fs::room::check(&self.files.dir) {
            self.problem.get_or_insert(error);
            return None;
        }
        for tries_left in (0..TRIES).rev() {
            if self.health == Health::Damaged {
                self.start_afresh();
            }
            if self.health != Health::Fine {
                break;
            }
            let last_written = self.files.last_written();
            match self.transact(durability, &change) {
                Ok(value) => return Some(value),
                // SQLite keeps no queue, so in a crowd one run can be passed over again and again.
                Err(error)
                    if database::is_busy(&error) && self.files.last_written() != last_written && tries_left > 0 => {}
                Err(error) => self.fail(error, Health::Unwritable),
            }
        }
        None
    }

    pub fn shorten_log(&mut self, limit: u64) {
        if let (Some(db), Health::Fine) = (&self.connection, self.health)
            && let Err(error) = self.files.shorten_log(db, limit)
        {
            self.fail(error.into(), Health::Unwritable);
        }
    }

    fn transact<T>(&mut self, durability: Durability, change: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        if self.connection.is_none() && !self.files.database().exists() {
            self.files.create()?;
        }
        let db = self.connection()?;
        db.pragma_update(None, "synchronous", if durability == Durability::Synced { "FULL" } else { "NORMAL" })?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    fn connection(&mut self) -> Result<&mut Connection> {
        let db = match self.connection.take() {
            Some(db) => db,
            None => {
                ui::debug(|| format!("opening {}", ui::path(&self.files.database())));
                self.inode = self.files.inode();
                if self.is_read_only { self.files.open_read_only()? } else { self.files.open()? }
            }
        };
        Ok(self.connection.insert(db))
    }

    fn fail(&mut self, error: anyhow::Error, health: Health) {
        let (path, is_damage) = (ui::path(&self.files.database()), database::is_damage(&error));
        self.health = if is_damage { Health::Damaged } else { health };
        let what = if is_damage { format!("{path} is damaged") } else { format!("cannot use {path}") };
        self.problem.get_or_insert(database::plain_cause(error).context(what));
    }

    fn start_afresh(&mut self) {
        self.connection = None;
        match self.files.set_aside(self.inode) {
            Ok(aside) => {
                let place = aside.map_or_else(|| "aside".to_owned(), |dir| format!("to {}", ui::path(&dir)));
                self.problem = Some(anyhow!("it was damaged, and has been moved {place}; the snapshots are untouched"));
                self.health = Health::Fine;
            }
            Err(error) => self.fail(error, Health::Unusable),
        }
    }
}
