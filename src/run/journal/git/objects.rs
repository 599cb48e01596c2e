//! Enough of git's object store to read one commit, loose or packed.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use flate2::bufread::ZlibDecoder;

use crate::fs;

const COMMIT_LIMIT: u64 = fs::MIB;
const DELTA_DEPTH_LIMIT: usize = 100;

pub fn id_of(kind: &str, content: &[u8], id_length: usize) -> Vec<u8> {
    let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
    match id_length {
        20 => <sha1::Sha1 as sha1::Digest>::digest(object).to_vec(),
        _ => <sha2::Sha256 as sha2::Digest>::digest(object).to_vec(),
    }
}

pub fn tree_of(objects: &Path, commit: &[u8]) -> Option<Vec<u8>> {
    let in_pack = |index: &Path| unpack(&open(&index.with_extension("pack"))?, find(&open(index)?, commit)?, 0);
    let content = loose(objects, commit).or_else(|| {
        let files = fs::list(&objects.join("pack"));
        files.iter().filter(|path| fs::file_name(path).ends_with(".idx")).find_map(|index| in_pack(index))
    })?;
    hex::decode(content.strip_prefix(b"tree ")?.get(..commit.len() * 2)?).ok()
}

fn loose(objects: &Path, id: &[u8]) -> Option<Vec<u8>> {
    let name = hex::encode(id);
    let mut object = inflate(BufReader::new(open(&objects.join(&name[..2]).join(&name[2..]))?))?;
    Some(object.split_off(memchr::memchr(0, &object)? + 1))
}

/// Where an object is in a pack. Its index is a table of counts by first byte, then all IDs in order,
/// then their checksums, their offsets, and the offsets that need 64 bits.
fn find(index: &File, id: &[u8]) -> Option<u64> {
    const IDS: u64 = 8 + 256 * 4;
    let read = |at: u64, length: usize| {
        let mut bytes = vec![0; length];
        index.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
    };
    let number = |at, length| Some(read(at, length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)));
    let (count, id_length) = (number(IDS - 4, 4)?, id.len() as u64);
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if read(IDS + middle * id_length, id.len())?[..] < *id { low = middle + 1 } else { high = middle }
    }
    if read(IDS + low * id_length, id.len())? != id {
        return None;
    }
    let offsets = IDS + count * (id_length + 4);
    let offset = number(offsets + low * 4, 4)?;
    match offset.checked_sub(1 << 31) {
        Some(large) => number(offsets + count * 4 + large * 8, 8),
        None => Some(offset),
    }
}

fn unpack(pack: &File, offset: u64, depth: usize) -> Option<Vec<u8>> {
    const COMMIT: u8 = 1;
    const DELTA: u8 = 6;
    let mut reader = BufReader::new(pack);
    reader.seek(SeekFrom::Start(offset)).ok()?;
    let kind = reader.fill_buf().ok()?.first()? >> 4 & 7;
    skip_size(&mut reader)?;
    match kind {
        COMMIT => inflate(reader),
        DELTA if depth < DELTA_DEPTH_LIMIT => {
            let base = offset.checked_sub(take_offset(&mut reader)?)?;
            let delta = inflate(reader)?;
            patch(&unpack(pack, base, depth + 1)?, &delta)
        }
        _ => None,
    }
}

/// A delta is two sizes, then steps that each copy from the base or bring their own bytes.
fn patch(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    skip_size(&mut delta)?;
    skip_size(&mut delta)?;
    let mut patched = Vec::new();
    while let Some(step) = take_byte(&mut delta).filter(|_| patched.len() as u64 <= COMMIT_LIMIT) {
        if step < 0x80 {
            patched.extend(delta.split_off(..usize::from(step))?);
            continue;
        }
        let mut fields = [0; 8];
        for bit in (0..7).filter(|bit| step >> bit & 1 == 1) {
            fields[bit] = take_byte(&mut delta)?;
        }
        let fields = u64::from_le_bytes(fields);
        let (start, length) = (fields as u32 as usize, (fields >> 32) as usize);
        patched.extend(base.get(start..)?.get(..if length == 0 { 0x10000 } else { length })?);
    }
    Some(patched)
}

/// Git's variable-length number for distances.
pub fn take_offset(reader: &mut impl Read) -> Option<u64> {
    let mut number = 0u64;
    loop {
        let byte = take_byte(reader)?;
        number |= u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

fn skip_size(reader: &mut impl Read) -> Option<()> {
    while take_byte(reader)? >= 0x80 {}
    Some(())
}

fn take_byte(reader: &mut impl Read) -> Option<u8> {
    let mut byte = [0];
    reader.read_exact(&mut byte).ok().map(|()| byte[0])
}

fn inflate(reader: impl BufRead) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(reader).take(COMMIT_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Opening a FIFO would block.
fn open(path: &Path) -> Option<File> {
    if path.is_file() { File::open(path).ok() } else { None }
}
