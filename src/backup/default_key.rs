//! The key that snapshots are encrypted to when the settings name none.
//!
//! ```text
//! keys/v1/default.json    the public half of each default key so far, and where its secret half is
//! the keychain            the secret half; without a keychain, a file `key-*.txt` in one of `Paths::key_dirs`
//! ```
//!
//! Writing needs only the public half. Whether the keychain still has the secret half is checked on another
//! thread, so that no snapshot waits for the answer.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::keychain::{self, Unavailable};
use super::secret_key::SecretKey;
use crate::paths::Paths;
use crate::process::check_interrupt;
use crate::run::Notice;
use crate::{fs, ui};

/// An empty file in a key directory, which says that this machine's user has been told of the copies.
const TOLD: &str = "told";

/// The key that this process writes to.
static IN_USE: Mutex<Option<InUse>> = Mutex::new(None);
/// Set when this process finds the key gone that it has been writing to.
static HAS_CHANGED: AtomicBool = AtomicBool::new(false);
/// The warning about a lost key, until someone passes it on.
static LOSS: Mutex<Option<Notice>> = Mutex::new(None);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefaultKey {
    pub public_key: String,
    pub kept_in: Place,
    /// The machine that made it.
    machine: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Keychain,
    File(PathBuf),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Keychain => f.write_str("the system's keychain"),
            Self::File(path) => f.write_str(&ui::path(path)),
        }
    }
}

/// Whether the secret half of a key is to be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Here,
    Gone,
    Unknown(Unavailable),
}

#[derive(Clone)]
struct InUse {
    key: DefaultKey,
    since: Instant,
    /// Empty until the keychain has answered.
    presence: Arc<OnceLock<Presence>>,
}

impl DefaultKey {
    pub fn presence(&self, paths: &Paths) -> Presence {
        if let Place::File(path) = &self.kept_in {
            // A file that cannot be read at the moment is not gone.
            let may_be_there = self.file(paths).is_some() || fs::read(path, fs::MIB).is_err();
            return if may_be_there { Presence::Here } else { Presence::Gone };
        }
        match keychain::holds(paths, &self.public_key) {
            Ok(true) => Presence::Here,
            _ if self.file(paths).is_some() => Presence::Here,
            Ok(false) => Presence::Gone,
            // The data has moved to a machine without a keychain, where the key will never turn up.
            Err(Unavailable::Absent) if self.machine != machine() => Presence::Gone,
            Err(cause) => Presence::Unknown(cause),
        }
    }

    /// Where it is now. A key file moves with `TFSHIM_HOME`.
    pub fn place(&self, paths: &Paths) -> Place {
        self.file(paths).map_or_else(|| self.kept_in.clone(), Place::File)
    }

    fn file(&self, paths: &Paths) -> Option<PathBuf> {
        let mut files = secrets_in_files(paths).into_iter();
        files.find(|(_, secret)| secret.public_key() == self.public_key).map(|(path, _)| path)
    }
}

/// Newest first. A damaged list counts as empty: the secret keys are found without it.
pub fn all(paths: &Paths) -> Vec<DefaultKey> {
    let keys: Vec<DefaultKey> = fs::read_json(&list_file(paths)).ok().flatten().unwrap_or_default();
    keys.into_iter().filter(|key| key.public_key.starts_with("age1")).collect()
}

/// Also from where a key was made, since cron or an editor may lack the `XDG_STATE_HOME` of the user's shell.
pub fn secrets_in_files(paths: &Paths) -> Vec<(PathBuf, SecretKey)> {
    let mut dirs = paths.key_dirs().to_vec();
    for key in all(paths) {
        if let Place::File(path) = key.kept_in {
            dirs.extend(path.parent().map(PathBuf::from).filter(|dir| !dirs.contains(dir)));
        }
    }
    SecretKey::in_dirs(&dirs)
}

/// The newest key that is not gone, without making one.
pub fn current(paths: &Paths) -> Option<(DefaultKey, Presence)> {
    let with_presence = |key: DefaultKey| (key.clone(), key.presence(paths));
    all(paths).into_iter().map(with_presence).find(|(_, presence)| *presence != Presence::Gone)
}

/// The key to encrypt to. It waits for the keychain only if it has to make one.
pub fn for_writing(paths: &Paths) -> Result<DefaultKey> {
    let mut in_use = lock(&IN_USE);
    match &*in_use {
        Some(InUse { key, presence, .. }) if presence.get() != Some(&Presence::Gone) => return Ok(key.clone()),
        Some(_) => HAS_CHANGED.store(true, Ordering::Relaxed),
        None => {
            if let Some(newest) = start_using_newest(paths) {
                return Ok(in_use.insert(newest).key.clone());
            }
        }
    }
    let (key, presence) = find_or_make(paths)?;
    Ok(in_use.insert(InUse { key, since: Instant::now(), presence: Arc::new(presence.into()) }).key.clone())
}

/// As `for_writing`, after waiting for the keychain's answer until `limit` has passed since it was asked.
pub fn confirmed(paths: &Paths, limit: Duration) -> Result<(DefaultKey, Presence)> {
    let key = for_writing(paths)?;
    let in_use = || lock(&IN_USE).clone();
    if let Some(InUse { since, presence, .. }) = in_use() {
        while presence.get().is_none() && since.elapsed() < limit {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
    for_writing(paths)?;
    let unanswered = Presence::Unknown(Unavailable::Hung);
    Ok(match in_use() {
        Some(InUse { key, presence, .. }) => (key, presence.get().cloned().unwrap_or(unanswered)),
        None => (key, unanswered),
    })
}

/// The key that this process has written to, if any. It does not wait for one that is being made.
pub fn in_use() -> Option<DefaultKey> {
    Some(IN_USE.try_lock().ok()?.as_ref()?.key.clone())
}

/// Whether this process has written to a key that it does not know to be there.
pub fn is_in_doubt() -> bool {
    lock(&IN_USE).as_ref().is_some_and(|in_use| in_use.presence.get() != Some(&Presence::Here))
}

/// Whether some snapshots of this process went to a key that has since turned out to be gone.
pub fn has_changed() -> bool {
    HAS_CHANGED.load(Ordering::Relaxed)
}

/// What the user has yet to hear, now that something has been encrypted to this key.
pub fn news(paths: &Paths, key: &DefaultKey) -> Option<Notice> {
    if let Some(loss) = take_loss() {
        return Some(loss);
    }
    let dirs = paths.key_dirs();
    if dirs.iter().any(|dir| dir.join(TOLD).exists()) {
        return None;
    }
    // Of several first runs at once, the one that creates the mark speaks.
    let mark = |dir: &PathBuf| {
        fs::create_private_dir(dir).ok()?;
        match fs::stage(dir).ok()?.persist_noclobber(dir.join(TOLD)) {
            Err(failure) if failure.error.kind() != std::io::ErrorKind::AlreadyExists => None,
            created => Some(created.is_ok()),
        }
    };
    let (store, place) = (ui::path(&paths.store("backups")), key.place(paths));
    let notice = Notice::note(format!("keeping encrypted copies of your states in {store}; the key is in {place}"));
    dirs.iter().find_map(mark).unwrap_or(true).then_some(notice)
}

pub fn take_loss() -> Option<Notice> {
    lock(&LOSS).take()
}

/// `None` if there is no key yet, or if the newest one's file is gone.
fn start_using_newest(paths: &Paths) -> Option<InUse> {
    let key = all(paths).into_iter().next()?;
    let in_use = InUse { key, since: Instant::now(), presence: Arc::default() };
    let (InUse { key, presence, .. }, paths) = (in_use.clone(), paths.clone());
    let needs_keychain = key.kept_in == Place::Keychain && paths.keychain.is_some();
    let check = move || drop(presence.set(key.presence(&paths)));
    if needs_keychain {
        // Without a thread there is no answer, as from a keychain that hangs.
        let _ = std::thread::Builder::new().spawn(check);
        return Some(in_use);
    }
    check();
    (in_use.presence.get() != Some(&Presence::Gone)).then_some(in_use)
}

/// Under a lock, so that runs that start together end with one key.
fn find_or_make(paths: &Paths) -> Result<(DefaultKey, Presence)> {
    let _lock = fs::Lock::wait(&paths.store("keys").join("lock"), check_interrupt)?;
    if let Some(found) = current(paths) {
        return Ok(found);
    }
    let (public_key, kept_in) = stored_secret(paths).context("no key could be made to encrypt it")?;
    let key = DefaultKey { public_key, kept_in, machine: machine() };
    let lost = all(paths);
    fs::write_json(&list_file(paths), &[std::slice::from_ref(&key), &lost].concat())?;
    if let Some(lost) = lost.first() {
        let whereabouts = if lost.machine == key.machine {
            format!("is gone from {}", lost.kept_in)
        } else {
            "is not on this machine".to_owned()
        };
        let warning = Notice::warning(format!("the key to your earlier snapshots {whereabouts}"))
            .with_remedy(format_args!(
                "They are kept in case it comes back. New ones use a new key in {}.",
                key.kept_in
            ))
            .with_remedy("If you saved the old key, set backups.identity to its file.");
        *lock(&LOSS) = Some(warning);
    }
    Ok((key, Presence::Here))
}

/// The public half of a secret key that is safely stored, and its place. One that is there already is taken up:
/// a killed run may have left it, or the data directory may have been deleted.
fn stored_secret(paths: &Paths) -> Result<(String, Place)> {
    let dirs = paths.key_dirs();
    if let Some((path, secret)) = SecretKey::in_dirs(&dirs[..1]).pop() {
        return Ok((secret.public_key(), Place::File(path)));
    }
    let new = SecretKey::generate();
    let in_keychain = keychain::secrets(paths, Vec::new()).and_then(|secrets| {
        match secrets.iter().find_map(|text| SecretKey::parse(text)) {
            Some(earlier) => Ok(earlier.public_key()),
            None => keychain::store(paths, &new.public_key(), &new.expose()).map(|()| new.public_key()),
        }
    });
    match in_keychain {
        Ok(public_key) => return Ok((public_key, Place::Keychain)),
        Err(cause) => ui::debug(|| format!("the key goes into a file, because {cause}")),
    }
    let [preferred, other] = &dirs;
    let path = new.save_in(preferred).or_else(|error| new.save_in(other).map_err(|_| anyhow!(error)))?;
    Ok((new.public_key(), Place::File(path)))
}

pub fn list_file(paths: &Paths) -> PathBuf {
    paths.store("keys").join("default.json")
}

/// Hashed, because the machine's ID is meant to stay on it.
fn machine() -> String {
    let id = std::fs::read("/etc/machine-id").ok().filter(|id| !id.is_empty());
    let id = id.or_else(|| Some(nix::unistd::gethostname().ok()?.into_encoded_bytes())).unwrap_or_default();
    fs::sha256_hex(&[b"tfshim", &id[..]].concat())[..16].to_owned()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
