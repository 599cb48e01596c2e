//! Git's index, versions 2 to 4: the tracked files as they were last staged.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::objects::{id_of, take_offset};
use crate::fs;

const SIZE_LIMIT: u64 = 64 * fs::MIB;
const PATH_LIMIT: usize = 4096;
const DIRECTORY: u32 = 0o040_000;
const SUBMODULE: u32 = 0o160_000;

pub struct Index {
    /// In the order of their paths.
    entries: Vec<Entry>,
    id_length: usize,
    /// In seconds. A file from that very second may have changed again without a sign.
    written: i64,
}

struct Entry {
    path: Vec<u8>,
    id: Vec<u8>,
    mode: u32,
    size: u32,
    modified: (u32, u32),
    /// In a conflict, or added with `git add -N`.
    is_unfinished: bool,
    /// Git was told not to look at its file, as in a sparse checkout.
    is_skipped: bool,
}

impl Index {
    pub fn read(path: &Path, id_length: usize) -> Option<Self> {
        let bytes = fs::read(path, SIZE_LIMIT).ok()??;
        let mut rest = bytes.strip_prefix(b"DIRC")?;
        let (version, count) = (take_u32(&mut rest)?, take_u32(&mut rest)?);
        if !(2..=4).contains(&version) {
            return None;
        }
        let mut entries: Vec<Entry> = Vec::new();
        for _ in 0..count {
            let previous = entries.last().map_or(&[][..], |entry| &entry.path);
            entries.push(Entry::take(&mut rest, version, id_length, previous)?);
        }
        // The index is split, and most of its entries are in another file.
        if rest.starts_with(b"link") {
            return None;
        }
        Some(Self { entries, id_length, written: path.metadata().ok()?.mtime() })
    }

    pub fn has(&self, path: &[u8]) -> bool {
        self.entries.binary_search_by(|entry| entry.path[..].cmp(path)).is_ok()
    }

    pub fn differs_from_files(&self, top: &Path) -> bool {
        self.entries.iter().any(|entry| entry.is_unfinished || !entry.matches_file(top, self.written))
    }

    /// The ID of the tree that a commit would have now.
    pub fn tree(&self) -> Option<Vec<u8>> {
        self.subtree(&self.entries, 0)
    }

    /// The first `start` bytes of each path name the directory.
    fn subtree(&self, mut entries: &[Entry], start: usize) -> Option<Vec<u8>> {
        let mut listing = Vec::new();
        while let Some(first) = entries.first() {
            let name = first.path.get(start..)?.split(|byte| *byte == b'/').next().filter(|name| !name.is_empty())?;
            let end = start + name.len() + 1;
            let (count, mode, id) = if first.path.len() > end {
                let count = entries.iter().take_while(|entry| entry.path.starts_with(&first.path[..end])).count();
                (count, DIRECTORY, self.subtree(&entries[..count], end)?)
            } else {
                (1, first.mode, first.id.clone())
            };
            listing.extend([format!("{mode:o} ").as_bytes(), name, b"\0", &id].concat());
            entries = &entries[count..];
        }
        Some(id_of("tree", &listing, self.id_length))
    }
}

impl Entry {
    fn take(rest: &mut &[u8], version: u32, id_length: usize, previous: &[u8]) -> Option<Self> {
        let length_before = rest.len();
        let mut stat = [0; 10];
        for field in &mut stat {
            *field = take_u32(rest)?;
        }
        let [_, _, seconds, nanoseconds, _, _, mode, _, _, size] = stat;
        let id = rest.split_off(..id_length)?.to_vec();
        let flags = rest.split_off(..2)?[0];
        let (is_assumed_unchanged, is_extended, is_in_conflict) =
            (flags & 0x80 != 0, flags & 0x40 != 0, flags & 0x30 != 0);
        let more_flags = if is_extended { rest.split_off(..2)?[0] } else { 0 };
        let (is_sparse, is_only_announced) = (more_flags & 0x40 != 0, more_flags & 0x20 != 0);

        // Version 4 gives a path as a change to the end of the one before; the others pad it to eight bytes.
        let shared = if version == 4 { previous.len().checked_sub(take_offset(rest)? as usize)? } else { 0 };
        let path = [&previous[..shared], rest.split_off(..memchr::memchr(0, rest)?)?].concat();
        rest.split_off(..if version == 4 { 1 } else { 8 - (length_before - rest.len()) % 8 })?;
        (path.len() <= PATH_LIMIT).then_some(Self {
            path,
            id,
            mode,
            size,
            modified: (seconds, nanoseconds),
            is_unfinished: is_in_conflict || is_only_announced,
            is_skipped: is_assumed_unchanged || is_sparse || mode == SUBMODULE,
        })
    }

    fn matches_file(&self, top: &Path, index_written: i64) -> bool {
        if self.is_skipped {
            return true;
        }
        let path = top.join(OsStr::from_bytes(&self.path));
        let Ok(file) = path.symlink_metadata() else { return false };
        let looks_the_same =
            (file.len() as u32, (file.mtime() as u32, file.mtime_nsec() as u32)) == (self.size, self.modified);
        if looks_the_same && file.mtime() < index_written {
            return true;
        }
        let content = match path.read_link() {
            Ok(target) => Some(target.into_os_string().into_vec()),
            Err(_) => fs::read(&path, SIZE_LIMIT).ok().flatten(),
        };
        let Some(content) = content else { return looks_the_same };
        let is_staged = |content: &[u8]| id_of("blob", content, self.id.len()) == self.id;
        // Git may store with LF what it checks out with CRLF; the size that it noted is the file's.
        is_staged(&content)
            || (file.len() as u32 == self.size
                && is_staged(String::from_utf8_lossy(&content).replace("\r\n", "\n").as_bytes()))
    }
}

fn take_u32(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}
