//! Gets a state's bytes: from its file, or from any backend through the real binary.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;

use super::StateBackup;
use crate::driver::{self, Existence};
use crate::project::{Place, StateRef, datadir};
use crate::run::Reading;
use crate::terraform::state::{Content, SIZE_LIMIT};
use crate::{fs, ui};

/// A file up to this size is copied to memory; a larger one to a nameless temporary file.
const IN_MEMORY: usize = 8 << 20;

/// Changes whenever the file is rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
    }
}

/// Passes the state to `consume`, perhaps more than once. `None` if there is no state.
pub fn read<T>(backup: &StateBackup, consume: &mut dyn FnMut(&mut dyn Read) -> Result<T>) -> Result<Option<T>> {
    let StateBackup { ctx, binary, state, .. } = *backup;
    let backend = match &state.place {
        Place::File(path) => return read_file(path, consume),
        Place::Remote(backend) => backend,
    };
    // A pull would create a mistyped workspace, even if the run then fails before it opens it. So the workspace is
    // looked up first, unless this machine has used it before.
    let is_familiar = || {
        datadir::selected_workspace(ctx) == state.workspace
            || !backup.history().ids().is_empty()
            || state.journal(ctx).has_any_run_succeeded()
    };
    let existence = if state.is_opened_by_call && is_familiar() { Existence::Assumed } else { Existence::Checked };
    ui::debug(|| format!("pulling {}", state.label));
    driver::pull(ctx, binary, backend, &state.workspace, existence, consume)
        .with_context(|| format!("cannot read {}", state.name))
}

fn read_file<T>(path: &Path, consume: &mut dyn FnMut(&mut dyn Read) -> Result<T>) -> Result<Option<T>> {
    let Some(stamp) = Stamp::of(path) else { return Ok(None) };
    let value = consume(&mut fs_err::File::open(path)?)?;
    if Stamp::of(path) == Some(stamp) {
        return Ok(Some(value));
    }
    let mut copy =
        (0..200).find_map(|_| copy_between_writes(path).transpose()).context("another run keeps rewriting it")??;
    consume(&mut copy).map(Some)
}

/// A quick copy of a file that Terraform is rewriting; `None` if a write got in the way.
pub fn copy_between_writes(path: &Path) -> io::Result<Option<SpooledTempFile>> {
    let Some(stamp) = Stamp::of(path).filter(|stamp| stamp.size > 0) else {
        std::thread::sleep(std::time::Duration::from_millis(1));
        return Ok(None);
    };
    let mut copy = SpooledTempFile::new(IN_MEMORY);
    io::copy(&mut BufReader::with_capacity(1 << 20, File::open(path)?), &mut copy)?;
    copy.rewind()?;
    Ok((Stamp::of(path) == Some(stamp)).then_some(copy))
}

/// Hashing a local file is several times cheaper than storing it.
pub fn is_unchanged(state: &StateRef, earlier: &Reading) -> bool {
    let file = state.path().filter(|path| path.is_file()).and_then(|path| File::open(path).ok());
    matches!(earlier.content, Content::Whole(_))
        && file.is_some_and(|file| fs::sha256_of(file).is_ok_and(|hash| hex::encode(hash) == earlier.sha256))
}

pub fn to_memory(reader: &mut dyn Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= SIZE_LIMIT, "the state is past {}; use: tfshim backup show", ui::size(SIZE_LIMIT));
    Ok(bytes)
}
