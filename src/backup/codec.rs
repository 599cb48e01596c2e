//! A stored state: one zstd frame with its checksum, inside age when there are recipients.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::config::Config;
use crate::{fs, ui};

pub const CLEAR: &str = ".tfstate.zst";
pub const ENCRYPTED: &str = ".tfstate.zst.age";

/// The fastest standard level, because a run waits for it.
const LEVEL: i32 = 1;

pub struct Writer {
    encoder: zstd::Encoder<'static, Sink>,
    staged: NamedTempFile,
    dir: PathBuf,
}

enum Sink {
    Clear(File),
    Encrypted(age::stream::StreamWriter<File>),
}

/// A finished object that is not in place yet.
pub struct Object {
    pub staged: NamedTempFile,
    pub extension: &'static str,
}

impl Writer {
    pub fn new(dir: &Path, config: &Config) -> Result<Self> {
        let recipients = recipients(config)?;
        let staged = fs::stage(dir)?;
        let file = staged.as_file().try_clone()?;
        let sink = if recipients.is_empty() {
            Sink::Clear(file)
        } else {
            let encryptor = age::Encryptor::with_recipients(recipients.iter().map(AsRef::as_ref))?;
            Sink::Encrypted(encryptor.wrap_output(file).map_err(|error| explain(dir, error))?)
        };
        let mut encoder = zstd::Encoder::new(sink, LEVEL)?;
        encoder.include_checksum(true)?;
        Ok(Self { encoder, staged, dir: dir.to_owned() })
    }

    pub fn explain(&self, error: io::Error) -> anyhow::Error {
        explain(&self.dir, error)
    }

    pub fn finish(self) -> Result<Object> {
        let extension = self.encoder.finish().and_then(|sink| match sink {
            Sink::Clear(_) => Ok(CLEAR),
            Sink::Encrypted(stream) => stream.finish().map(|_| ENCRYPTED),
        });
        Ok(Object { staged: self.staged, extension: extension.map_err(|error| explain(&self.dir, error))? })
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

/// An error, never a fall back to clear text, if any of them cannot be used.
pub fn recipients(config: &Config) -> Result<Vec<Box<dyn age::Recipient>>> {
    ensure!(
        !config.is_garbled("backups.recipients"),
        "backups.recipients is mistyped, or its file has changed since it was trusted; see: tfshim config"
    );
    let parse = |(at, key): (usize, &String)| -> Result<Box<dyn age::Recipient>> {
        #[expect(deprecated, reason = "X25519 keys are what age-keygen makes by default")]
        let classic = key.parse::<age::x25519::Recipient>().map(|key| Box::new(key) as Box<dyn age::Recipient>);
        // The text is not shown: it could be the secret key, pasted by mistake.
        classic.or_else(|_| key.parse::<age::pq::Recipient>().map(|key| Box::new(key) as _)).map_err(|_| {
            let source = config.source("backups.recipients");
            anyhow!(
                "entry {} of backups.recipients ({source}) is not an age public key; get one with: age-keygen",
                at + 1
            )
        })
    };
    config.backups.recipients.iter().enumerate().map(parse).collect()
}

pub fn is_encrypted(object: &Path) -> bool {
    fs::file_name(object).ends_with(ENCRYPTED)
}

pub fn open(object: &Path, config: &Config) -> Result<Box<dyn Read>> {
    let file = BufReader::new(fs_err::File::open(object)?);
    if !is_encrypted(object) {
        return Ok(Box::new(zstd::Decoder::with_buffer(file)?));
    }
    let path = config.backups.identity.as_ref();
    let path = path.context("the snapshot is encrypted; set backups.identity to your age identity file")?;
    let not_usable = || format!("{} is not an age identity file; check backups.identity", ui::path(path));
    let text = fs::read_text(path, fs::MIB)?.with_context(not_usable)?;
    let lines = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let identities = age::IdentityFile::from_buffer(lines.as_bytes()).ok().and_then(|file| file.into_identities().ok());
    let identities = identities.with_context(not_usable)?;
    let clear = age::Decryptor::new_buffered(file)
        .and_then(|decryptor| decryptor.decrypt(identities.iter().map(|identity| identity.as_ref() as _)))
        .with_context(|| format!("{} does not open {}", ui::path(path), ui::path(object)))?;
    Ok(Box::new(zstd::Decoder::new(clear)?))
}
