//! The ledger's files: making them, opening them, and setting damaged ones aside.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use nix::errno::Errno;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};

use crate::fs;
use crate::process::check_interrupt;

const NAME: &str = "ledger.db";
/// The write-ahead log holds the newest part of the data, so it goes wherever the database goes.
const COMPANIONS: [&str; 3] = ["ledger.db-wal", "ledger.db-shm", "ledger.db-journal"];
/// Every transaction of ours takes milliseconds, so if none ends in this time, the holder is suspended.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each run reads the whole write-ahead log, and emptying it costs three syncs. This is about a dozen runs.
pub const LOG_LIMIT: u64 = 256 * 1024;
/// A plan has no other reason to sync, so it leaves that to an apply for as long as it can.
pub const LOG_LIMIT_IN_A_PLAN: u64 = 4 * LOG_LIMIT;

#[derive(Clone, Debug)]
pub struct Files {
    pub dir: PathBuf,
}

impl Files {
    pub fn database(&self) -> PathBuf {
        self.dir.join(NAME)
    }

    /// Tells this database from one that has taken its place.
    pub fn inode(&self) -> Option<u64> {
        self.database().metadata().ok().map(|file| file.ino())
    }

    /// Changes with every transaction, of any process.
    pub fn last_written(&self) -> [Option<SystemTime>; 2] {
        [NAME, COMPANIONS[0]].map(|name| self.dir.join(name).metadata().and_then(|file| file.modified()).ok())
    }

    /// It is built under another name, so that runs which start together see it whole or not at all.
    pub fn create(&self) -> Result<()> {
        let _lock = self.lock()?;
        if self.database().exists() {
            return Ok(());
        }
        COMPANIONS.iter().try_for_each(|name| fs::remove(&self.dir.join(name)))?;
        fs::sweep_staged(&self.dir, Duration::ZERO);
        let staged = fs::stage(&self.dir)?;
        let new = Connection::open(staged.path())?;
        // Small pages, since a run changes a few bytes in each of a dozen.
        new.execute_batch("PRAGMA page_size = 1024; PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")?;
        new.execute_batch(include_str!("schema.sql"))?;
        if !is_on_a_network(&self.dir) {
            new.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL")?;
        }
        new.close().map_err(|(_, error)| error)?;
        staged.persist(self.database())?;
        Ok(())
    }

    pub fn open(&self) -> Result<Connection> {
        match self.open_as("mode=rw") {
            Err(error) if lacks_shared_memory(&error) => {
                // With an exclusive lock SQLite needs no shared memory to read the log, and can leave WAL for good.
                let alone = self.connect("mode=rw")?;
                alone.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE")?;
                drop(alone);
                self.open_as("mode=rw")
            }
            opened => opened,
        }
    }

    /// An ordinary reader makes the log, and rebuilds its index in the `-shm` file. This one changes no byte.
    pub fn open_read_only(&self) -> Result<Connection> {
        if !self.dir.join(COMPANIONS[0]).exists() {
            return self.open_as("mode=ro&immutable=1");
        }
        self.open_as("mode=ro&readonly_shm=1").or_else(|_| self.open_as("mode=ro"))
    }

    fn open_as(&self, options: &str) -> Result<Connection> {
        // SQLite would take an empty file for a new database, and delete the log beside it.
        if self.database().metadata()?.len() == 0 {
            return Err(not_a_ledger());
        }
        let db = self.connect(options)?;
        // Left to itself, the last connection to close would sync three times in every run.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.execute_batch(
            "PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = NORMAL; PRAGMA checkpoint_fullfsync = ON",
        )?;
        match db.pragma_query_value(None, "user_version", |row| row.get(0))? {
            1 => Ok(db),
            _ => Err(not_a_ledger()),
        }
    }

    fn connect(&self, options: &str) -> Result<Connection> {
        let path = self.database();
        let uri = format!("file:{}?{options}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(uri, flags)?;
        db.busy_timeout(PATIENCE)?;
        Ok(db)
    }

    /// Moves a long log into the database. If other runs are in the way, a later one does it.
    pub fn shorten_log(&self, db: &Connection, limit: u64) -> rusqlite::Result<()> {
        if self.dir.join(COMPANIONS[0]).metadata().is_ok_and(|log| log.len() > limit) {
            db.busy_timeout(Duration::ZERO)?;
            let _ = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
            db.busy_timeout(PATIENCE)?;
        }
        Ok(())
    }

    /// Returns where the files are now, or `None` if another run has moved them already.
    pub fn set_aside(&self, damaged_inode: Option<u64>) -> Result<Option<PathBuf>> {
        let _lock = self.lock()?;
        if self.inode() != damaged_inode {
            return Ok(None);
        }
        let aside = self.dir.join(format!("damaged-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%6f")));
        fs::create_private_dir(&aside)?;
        for name in COMPANIONS.iter().chain([&NAME]).filter(|name| self.dir.join(name).exists()) {
            fs_err::rename(self.dir.join(name), aside.join(name))?;
        }
        Ok(Some(aside))
    }

    fn lock(&self) -> Result<fs::Lock> {
        fs::Lock::wait(&self.dir.join("lock"), check_interrupt)
    }
}

/// Whether what the files hold is wrong, as opposed to out of reach for now.
pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType, Utf8Error};
    error.downcast_ref::<rusqlite::Error>().is_some_and(|error| {
        matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(error, FromSqlConversionFailure(..) | InvalidColumnType(..) | Utf8Error(..))
    })
}

/// In the system's words where SQLite has its own, so that a full disk is reported once, whatever else it breaks.
pub fn plain_cause(error: anyhow::Error) -> anyhow::Error {
    match extended_code(&error) {
        Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_SHMSIZE) => io::Error::from(Errno::ENOSPC).into(),
        Some(_) if is_busy(&error) => {
            anyhow::anyhow!("another process holds it; resume or end that")
        }
        Some(_) => anyhow::anyhow!("{error}"),
        None => error,
    }
}

pub fn is_busy(error: &anyhow::Error) -> bool {
    extended_code(error).is_some_and(|code| code & 0xff == ffi::SQLITE_BUSY)
}

fn lacks_shared_memory(error: &anyhow::Error) -> bool {
    matches!(extended_code(error), Some(ffi::SQLITE_IOERR_SHMMAP | ffi::SQLITE_IOERR_SHMLOCK))
}

fn extended_code(error: &anyhow::Error) -> Option<i32> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_extended_error_code()
}

fn not_a_ledger() -> anyhow::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOTADB), Some("it is not a ledger".to_owned())).into()
}

/// There, mapping a file works, but two computers would not see each other's writes to it.
#[cfg(target_os = "linux")]
fn is_on_a_network(dir: &Path) -> bool {
    // NFS, SMB, CIFS, SMB2, FUSE, 9p, Ceph, AFS and Lustre.
    const MAGIC: [u32; 9] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x5346_414f, 0x0bd0_0bd0];
    nix::sys::statfs::statfs(dir).is_ok_and(|it| MAGIC.contains(&(it.filesystem_type().0 as u32)))
}

#[cfg(not(target_os = "linux"))]
fn is_on_a_network(dir: &Path) -> bool {
    nix::sys::statfs::statfs(dir).is_ok_and(|it| !["apfs", "hfs"].contains(&it.filesystem_type_name()))
}
