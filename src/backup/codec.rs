//! A stored state: one zstd frame with its checksum, inside age when there are recipients.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::keys::{Identity, Recipient, Recipients};
use crate::{fs, ui};

pub const CLEAR: &str = ".tfstate.zst";
pub const ENCRYPTED: &str = ".tfstate.zst.age";

/// The fastest standard level, because a run waits for it.
const LEVEL: i32 = 1;

pub struct Writer {
    encoder: zstd::Encoder<'static, Sink>,
    staged: NamedTempFile,
    dir: PathBuf,
    public_keys: Vec<String>,
}

enum Sink {
    Clear(File),
    Encrypted(age::stream::StreamWriter<BufWriter<File>>),
}

/// A finished object that is not in place yet.
pub struct Object {
    pub staged: NamedTempFile,
    pub extension: &'static str,
    pub public_keys: Vec<String>,
}

impl Writer {
    pub fn new(dir: &Path, Recipients { all, public_keys }: Recipients) -> Result<Self> {
        let staged = fs::stage(dir)?;
        let file = staged.as_file().try_clone()?;
        let sink = if all.is_empty() { Sink::Clear(file) } else { Sink::Encrypted(encrypt(file, &all)?) };
        let mut encoder = zstd::Encoder::new(sink, LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self { encoder, staged, dir: dir.to_owned(), public_keys })
    }

    pub fn explain(&self, error: io::Error) -> anyhow::Error {
        explain(&self.dir, error)
    }

    pub fn finish(self) -> Result<Object> {
        let extension = self.encoder.finish().and_then(|sink| match sink {
            Sink::Clear(_) => Ok(CLEAR),
            Sink::Encrypted(stream) => stream.finish()?.flush().map(|()| ENCRYPTED),
        });
        let extension = extension.map_err(|error| explain(&self.dir, error))?;
        Ok(Object { staged: self.staged, extension, public_keys: self.public_keys })
    }
}

fn explain(dir: &Path, error: io::Error) -> anyhow::Error {
    anyhow::Error::new(error).context(format!("cannot write in {}", ui::path(dir)))
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.encoder.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Clear(file) => file.write(bytes),
            Self::Encrypted(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn encryptor(recipients: &[Recipient]) -> Result<age::Encryptor> {
    Ok(age::Encryptor::with_recipients(recipients.iter().map(AsRef::as_ref))?)
}

/// Buffered, because age hides the cause when it cannot write its header. A full disk then shows at a later write.
pub fn encrypt(file: File, recipients: &[Recipient]) -> Result<age::stream::StreamWriter<BufWriter<File>>> {
    Ok(encryptor(recipients)?.wrap_output(BufWriter::with_capacity(64 * 1024, file))?)
}

pub fn is_encrypted(object: &Path) -> bool {
    fs::file_name(object).ends_with(ENCRYPTED)
}

/// The name that this object has once it is encrypted.
pub fn encrypted_name(object: &Path) -> PathBuf {
    if is_encrypted(object) { object.to_owned() } else { object.with_added_extension("age") }
}

/// The state's own bytes, from the compressed ones.
pub fn unpack(compressed: impl Read + 'static) -> Result<Box<dyn Read>> {
    Ok(Box::new(zstd::Decoder::new(compressed)?))
}

/// The compressed bytes.
pub fn decrypt(file: &Path, identities: &[Identity]) -> Result<impl Read + use<>, age::DecryptError> {
    let decryptor = age::Decryptor::new_buffered(BufReader::new(fs_err::File::open(file)?))?;
    decryptor.decrypt(identities.iter().map(|identity| identity.as_ref() as _))
}

/// Whether the content has the checksum that the object is named by.
pub fn is_whole(object: &Path, content: impl Read) -> bool {
    fs::sha256_of(content).is_ok_and(|hash| fs::file_name(object).starts_with(&hex::encode(hash)))
}
