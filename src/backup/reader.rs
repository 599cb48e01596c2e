//! Reads a history's snapshots back. The directory is listed and the keys are loaded once, and only if need be.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use age::DecryptError;
use anyhow::{Context, Result, bail, ensure};

use super::capture::Capture;
use super::keys::Identities;
use super::{History, Snapshot, codec, earlier_keys, source};
use crate::ledger::SnapshotId;
use crate::terraform::state::SIZE_LIMIT;
use crate::ui;

pub struct Reader<'a> {
    history: &'a History,
    objects: OnceCell<BTreeMap<String, PathBuf>>,
    for_earlier_keys: OnceCell<Vec<PathBuf>>,
    identities: Rc<Identities<'a>>,
}

/// A snapshot that no key or setting will open.
#[derive(Debug)]
pub struct Damaged(String);

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}; pick another from: tfshim backup list --all", self.0)
    }
}

impl std::error::Error for Damaged {}

/// A snapshot that may well be whole, but whose key is not to be had.
#[derive(Debug)]
pub struct NoKey {
    pub cause: String,
    pub fix: &'static str,
}

impl fmt::Display for NoKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the snapshot is encrypted, and {}; {}", self.cause, self.fix)
    }
}

impl std::error::Error for NoKey {}

impl<'a> Reader<'a> {
    /// Readers of many histories share their identities, so that the keychain is asked once.
    pub fn new(history: &'a History, identities: Rc<Identities<'a>>) -> Self {
        Self { history, objects: OnceCell::new(), for_earlier_keys: OnceCell::new(), identities }
    }

    pub fn object(&self, id: &SnapshotId) -> Result<&Path> {
        let found = self.objects.get_or_init(|| self.history.object_files()).get(id.hash());
        Ok(found.ok_or_else(|| Damaged(format!("the content of snapshot {id} is missing")))?)
    }

    /// The stored description, or one made again from the content.
    pub fn describe(&self, id: &SnapshotId) -> Snapshot {
        self.history.stored_description(id).unwrap_or_else(|| {
            let capture = self.open(id).and_then(|mut content| Capture::read(&mut content, None)).ok();
            let described = capture.and_then(|Capture { reading, size, .. }| {
                Some(Snapshot::describing(reading.content.summary()?, &reading.sha256, size))
            });
            Snapshot { id: id.to_owned(), created: id.time().unwrap_or_default(), ..described.unwrap_or_default() }
        })
    }

    /// Reads the snapshot through once, and fails unless it has the checksum that it was stored under.
    pub fn verify(&self, id: &SnapshotId) -> Result<()> {
        let object = self.object(id)?;
        ensure!(codec::is_whole(object, self.open(id)?), damaged(id, object));
        Ok(())
    }

    pub fn open(&self, id: &SnapshotId) -> Result<Box<dyn Read>> {
        let object = self.object(id)?;
        if !codec::is_encrypted(object) {
            match fs_err::File::open(object) {
                // It has been encrypted since the directory was listed.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => return codec::unpack(file?),
            }
        }
        let object = &codec::encrypted_name(object);
        let decrypt = |file: &Path| match codec::decrypt(file, self.identities.at_hand()) {
            Err(DecryptError::NoMatchingKeys) => codec::decrypt(file, self.identities.in_keychain()),
            other => other,
        };
        let decrypted = decrypt(object).or_else(|error| {
            let copies = self.for_earlier_keys.get_or_init(|| earlier_keys::all(self.history)).iter();
            copies.filter(|copy| earlier_keys::is_of(copy, object)).find_map(|copy| decrypt(copy).ok()).ok_or(error)
        });
        match decrypted {
            Ok(content) => codec::unpack(content),
            Err(DecryptError::NoMatchingKeys) => {
                let (cause, fix) = self.identities.why_none_fits();
                bail!(NoKey { cause, fix })
            }
            Err(DecryptError::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => bail!(damaged(id, object)),
            Err(DecryptError::InvalidHeader | DecryptError::InvalidMac) => bail!(damaged(id, object)),
            Err(error) => Err(error).with_context(|| format!("cannot open {}", ui::path(object))),
        }
    }

    /// The whole state in memory, verified.
    pub fn read(&self, id: &SnapshotId) -> Result<Vec<u8>> {
        ensure!(
            self.history.stored_description(id).is_none_or(|snapshot| snapshot.size <= SIZE_LIMIT),
            "snapshot {id} is past {}, the most that tfshim compares or restores\nwrite it out with: tfshim backup show {id}",
            ui::size(SIZE_LIMIT)
        );
        self.verify(id)?;
        source::to_memory(&mut self.open(id)?)
    }
}

fn damaged(id: &SnapshotId, object: &Path) -> Damaged {
    Damaged(format!("snapshot {id} is damaged ({})", ui::path(object)))
}
