//! Encrypts snapshots that are already stored: those left in clear, and those written to a key that was gone.
//!
//! A file is replaced only by a copy that has been read back and is on disk, so a kill at any point loses nothing.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::default_key::{self, Presence};
use super::keys::{self, Encryption};
use super::{History, codec, earlier_keys, keychain};
use crate::paths::Paths;
use crate::run::Notices;
use crate::{fs, ui};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// How long after the keychain was asked a command may still wait for it. Most runs take longer than this anyway.
pub const KEYCHAIN_GRACE: Duration = Duration::from_millis(500);

/// The objects that this process has encrypted to the default key.
static WRITTEN: Mutex<Vec<(History, PathBuf)>> = Mutex::new(Vec::new());

/// Ends the work early, with an error.
pub type MayGoOn<'a> = &'a dyn Fn() -> io::Result<()>;

/// Encrypts the history's clear snapshots, and returns how many there were. One that fails holds up no other.
pub fn clear_snapshots(history: &History, encryption: &Encryption, may_go_on: MayGoOn) -> Result<usize> {
    for staged in fs::list(&history.objects()).iter().filter(|path| is_staged_in_clear(path)) {
        fs::remove(staged)?;
    }
    let mut objects = history.clear_objects();
    if objects.is_empty() {
        return Ok(0);
    }
    // A clear copy does not give way to one that may never open.
    if *encryption == Encryption::DefaultKey
        && let (_, Presence::Unknown(cause)) = default_key::confirmed(history.paths(), keychain::TIME_LIMIT)?
    {
        bail!(KeyUnavailable(cause));
    }
    let count = history.count_clear();
    objects.sort_by_cached_key(|object| fs::disk_use(object));
    let mut result = Ok(());
    for clear in objects {
        may_go_on()?;
        let encrypted = encrypt_object(history, &clear, encryption, may_go_on);
        // A failure does not matter if the file was pruned meanwhile, or encrypted by another run.
        if clear.exists() {
            result = result.and(encrypted.with_context(|| format!("{} is still in clear", ui::path(&clear))));
        }
    }
    result.map(|()| count)
}

#[derive(Debug)]
pub struct KeyUnavailable(keychain::Unavailable);

impl std::fmt::Display for KeyUnavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self(cause) = self;
        let fix =
            if *cause == keychain::Unavailable::Locked { cause.fix() } else { "run this in your desktop session" };
        write!(f, "clear snapshots are encrypted only while their key is to be had, and {cause}; {fix}")
    }
}

impl std::error::Error for KeyUnavailable {}

pub(super) fn note_written(history: &History, object: PathBuf) {
    let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    // Each checkpoint removes the one before.
    written.retain(|(_, earlier)| *earlier != object && earlier.exists());
    written.push((history.clone(), object));
}

/// If the default key has turned out to be gone, moves this process's snapshots to the new one. Then tells the user
/// what is new about the key. `patience` is counted from when the keychain was asked.
pub fn confirm_key(paths: &Paths, patience: Duration, notices: &mut Notices) {
    let written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner).clone();
    if written.is_empty() {
        return notices.extend(default_key::take_loss());
    }
    let confirmed = default_key::confirmed(paths, patience);
    let Some((key, _)) = notices.tolerate("the key to the snapshots is gone", confirmed) else { return };
    if default_key::has_changed() {
        WRITTEN.lock().unwrap_or_else(PoisonError::into_inner).retain(|(_, new)| written.iter().all(|it| it.1 != *new));
        for (history, object) in &written {
            let content = || Ok(codec::decrypt(object, &[keys::process_key().identity()])?);
            // It has been pruned since, or another run has stored the same content and now answers for it.
            if content().is_err() {
                continue;
            }
            let moved = replace(history, object, content, &Encryption::DefaultKey, &|| Ok(()));
            notices.tolerate("a snapshot of this run is left with the key that is gone", moved);
        }
    }
    notices.extend(default_key::news(paths, &key));
}

/// The compressed bytes are wrapped as they are, so even a damaged snapshot loses nothing more.
fn encrypt_object(history: &History, clear: &Path, encryption: &Encryption, may_go_on: MayGoOn) -> Result<()> {
    let has_better_twin =
        codec::encrypted_name(clear).exists() && !codec::is_whole(clear, codec::unpack(fs_err::File::open(clear)?)?);
    if has_better_twin {
        return fs::remove(clear);
    }
    replace(history, clear, || Ok(fs_err::File::open(clear)?), encryption, may_go_on)
}

/// Puts an encrypted copy of `content`, which is read from `object`, in that file's place.
fn replace<R: Read>(
    history: &History,
    object: &Path,
    content: impl Fn() -> Result<R>,
    encryption: &Encryption,
    may_go_on: MayGoOn,
) -> Result<()> {
    let (recipients, reader) = encryption.recipients_and_reader(history.paths())?;
    let staged = fs::stage(&history.objects())?;
    let mut stream = codec::encrypt(staged.as_file().try_clone()?, &recipients.all)?;
    io::copy(&mut Stoppable(content()?, may_go_on), &mut stream)?;
    stream.finish()?.flush()?;
    // A snapshot whose description is lost gets its ID from this time.
    staged.as_file().set_modified(object.metadata()?.modified()?)?;
    let read_back = fs::sha256_of(Stoppable(codec::decrypt(staged.path(), &[reader])?, may_go_on))?;
    ensure!(read_back == fs::sha256_of(Stoppable(content()?, may_go_on))?, "its encrypted copy does not read back");
    fs::sync(staged.as_file())?;

    let _lock = history.lock()?;
    // A snapshot that was pruned meanwhile must not come back.
    if object.exists() {
        let encrypted = codec::encrypted_name(object);
        earlier_keys::overwrite(history, &encrypted, staged, &recipients.public_keys)
            .with_context(|| format!("cannot write {}", ui::path(&encrypted)))?;
        fs::sync_path(&history.objects())?;
        if encrypted != object {
            fs::remove(object)?;
        }
    }
    Ok(())
}

/// What a killed run left half-written, before there was encryption.
pub(super) fn is_staged_in_clear(path: &Path) -> bool {
    let mut start = [0; ZSTD_MAGIC.len()];
    fs::file_name(path).starts_with(fs::STAGED_PREFIX)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == ZSTD_MAGIC
}

struct Stoppable<'a, R>(R, MayGoOn<'a>);

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1()?;
        self.0.read(buffer)
    }
}
