//! The system's keychain: the Secret Service on Linux, and the login keychain on macOS.
//!
//! Each secret key is one item, with the service `tfshim` and its public key as the account. Nothing here starts
//! a bus or a service, and nothing opens a dialog unless `allow_unlock_dialog` was called.

#[cfg(target_os = "linux")]
mod secret_service;
#[cfg(any(test, not(target_os = "linux")))]
mod security;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

#[cfg(target_os = "linux")]
use self::secret_service::Keychain;
#[cfg(not(target_os = "linux"))]
use self::security::Keychain;
use crate::paths::Paths;

const SERVICE: &str = "tfshim";
const LABEL: &str = "tfshim snapshot key";

/// A working keychain answers within a tenth of this.
pub const TIME_LIMIT: Duration = Duration::from_millis(1800);
const DIALOG_TIME_LIMIT: Duration = Duration::from_secs(120);

/// Once it has not answered in time, this process does not wait for it again.
static HAS_HUNG: AtomicBool = AtomicBool::new(false);
static MAY_OPEN_DIALOG: AtomicBool = AtomicBool::new(false);

/// Why the keychain gave no answer. None of these says that a key is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// As over SSH, or in a container.
    Absent,
    Locked,
    Hung,
    Failed(String),
}

impl Unavailable {
    pub fn fix(&self) -> &'static str {
        match self {
            Self::Absent => "run this in your desktop session, or set backups.identity to a saved copy of the key",
            Self::Locked => "unlock the keychain",
            Self::Hung | Self::Failed(_) => "log in again, or set backups.identity to a saved copy of the key",
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("this session has no keychain"),
            Self::Locked => f.write_str("the keychain is locked"),
            Self::Hung => f.write_str("the keychain does not answer"),
            Self::Failed(cause) => write!(f, "the keychain failed: {cause}"),
        }
    }
}

/// For a command that a person has typed in order to read a snapshot. Never for a Terraform run.
pub fn allow_unlock_dialog() {
    MAY_OPEN_DIALOG.store(true, Ordering::Relaxed);
}

/// Whether the secret key of this public key is there. The secret is not read.
pub fn holds(paths: &Paths, public_key: &str) -> Result<bool, Unavailable> {
    let public_key = public_key.to_owned();
    ask(paths, TIME_LIMIT, move |keychain| keychain.holds(&public_key))
}

/// The secret keys that are there. The public keys that are known help a keychain that cannot list its items.
pub fn secrets(paths: &Paths, known: Vec<String>) -> Result<Vec<String>, Unavailable> {
    let read = |known: Vec<String>| ask(paths, TIME_LIMIT, move |keychain| keychain.secrets(&known));
    match read(known.clone()) {
        Err(Unavailable::Locked) if MAY_OPEN_DIALOG.swap(false, Ordering::Relaxed) => {
            ask(paths, DIALOG_TIME_LIMIT, Keychain::unlock).map_err(|_| Unavailable::Locked)?;
            read(known)
        }
        secrets => secrets,
    }
}

/// Stores a secret key, and succeeds only if it then reads back.
pub fn store(paths: &Paths, public_key: &str, secret: &str) -> Result<(), Unavailable> {
    let (public_key, secret) = (public_key.to_owned(), secret.to_owned());
    ask(paths, TIME_LIMIT, move |keychain| {
        keychain.store(&public_key, &secret)?;
        let is_kept = keychain.secrets(&[public_key])?.contains(&secret);
        if is_kept { Ok(()) } else { Err(Unavailable::Failed("it did not keep the key".to_owned())) }
    })
}

/// Runs on a thread of its own, which is left behind if the keychain hangs.
fn ask<T: Send + 'static>(
    paths: &Paths,
    limit: Duration,
    question: impl FnOnce(&Keychain) -> Result<T, Unavailable> + Send + 'static,
) -> Result<T, Unavailable> {
    let address = paths.keychain.clone().ok_or(Unavailable::Absent)?;
    if HAS_HUNG.load(Ordering::Relaxed) {
        return Err(Unavailable::Hung);
    }
    let (sender, answer) = mpsc::channel();
    let work = move || sender.send(Keychain::open(&address).and_then(|keychain| question(&keychain))).ok();
    std::thread::Builder::new().spawn(work).map_err(|error| Unavailable::Failed(error.to_string()))?;
    answer.recv_timeout(limit).unwrap_or_else(|_| {
        HAS_HUNG.store(true, Ordering::Relaxed);
        Err(Unavailable::Hung)
    })
}
