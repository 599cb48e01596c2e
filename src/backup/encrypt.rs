//! Turns encryption on: finds or makes a key, writes the settings, and encrypts what is stored in clear.
//!
//! It goes in that order, so that a kill leaves nothing encrypted to a key that was never saved, and a second
//! run takes up where the first one stopped.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Serialize;

use super::keys::{self, Identity, Recipients};
use super::{History, codec};
use crate::config::edit::UserFile;
use crate::config::{Config, IDENTITY, RECIPIENTS, Source};
use crate::context::Context;
use crate::process::check_interrupt;
use crate::{fs, ui};

/// Beside the settings, because a key that lay with the snapshots would be copied with them.
const KEY_FILE: &str = "key.txt";
const AGE_HEADER: &[u8] = b"age-encryption.org/";

#[derive(Debug, Serialize)]
pub struct Keys {
    pub recipients: Vec<String>,
    /// The file on this machine that opens what is encrypted to them, if one is known.
    pub identity: Option<PathBuf>,
    pub created_key: bool,
}

impl Keys {
    /// Those that are given, else those that are configured, else a new one.
    pub fn choose(config: &Config, given: &[String], settings_file: &Path) -> Result<Self> {
        let default_file = settings_file.with_file_name(KEY_FILE);
        let configured = config.backups.identity.clone();
        let (recipients, origin) = match given {
            [] => (config.backups.recipients.clone(), format!("backups.recipients ({})", config.source(RECIPIENTS))),
            _ => (given.iter().map(|key| key.trim().to_owned()).collect(), "the command line".to_owned()),
        };
        if recipients.is_empty() {
            let created_key = configured.is_none() && default_file.symlink_metadata().is_err();
            if created_key {
                keys::generate(&default_file)?;
            }
            let identity = configured.unwrap_or(default_file);
            return Ok(Self { recipients: keys::public_keys(&identity)?, identity: Some(identity), created_key });
        }
        // age refuses to mix its two kinds of key.
        codec::encryptor(&keys::parse_recipients(&recipients, &origin)?)?;
        let opens =
            |file: &PathBuf| keys::public_keys(file).is_ok_and(|own| own.iter().any(|key| recipients.contains(key)));
        let identity = Some(configured.unwrap_or(default_file)).filter(opens);
        Ok(Self { recipients, identity, created_key: false })
    }

    /// Encrypts the history's clear snapshots, and returns how many there were.
    pub fn encrypt(&self, history: &History) -> Result<usize> {
        let recipients = keys::parse_recipients(&self.recipients, "the recipients")?;
        let identities = self.identity.as_deref().map(keys::identities_in).transpose()?;
        let files = history.object_files();
        let is_clear = |hash: &str| files.get(hash).is_some_and(|file| !codec::is_encrypted(file));
        let count = history.ids().iter().filter(|id| is_clear(id.hash())).count();
        // A killed run left these, or a run that started with the old settings is writing them.
        for staged in fs::list(&history.objects()).iter().filter(|path| is_staged_in_clear(path)) {
            fs::remove(staged)?;
        }
        for clear in history.object_files().into_values().filter(|file| !codec::is_encrypted(file)) {
            check_interrupt()?;
            let _lock = history.lock()?;
            encrypt_object(&clear, &recipients, identities.as_deref())
                .with_context(|| format!("{} is still in clear", ui::path(&clear)))?;
        }
        Ok(count)
    }
}

/// Makes encryption the rule on this machine.
pub fn turn_on(ctx: &Context, given: &[String]) -> Result<Keys> {
    let config = Config::of_user(&ctx.env, &ctx.paths);
    let mut file = UserFile::open(&ctx.paths)?;
    // A new key would hide the mistake, and the key that was meant would open nothing.
    if given.is_empty()
        && let Some(doubt) = config.doubt_about_encryption()
    {
        bail!("nothing was encrypted; first mend this: {}", doubt.reason);
    }
    let keys = Keys::choose(&config, given, &ctx.paths.config_file)?;
    let is_in_file = |key| matches!(config.source(key), Source::File { .. });
    let has_recipients = is_in_file(RECIPIENTS) && config.backups.recipients == keys.recipients;
    let has_identity = is_in_file(IDENTITY) && config.backups.identity.is_some();
    let new_identity = if has_identity { None } else { keys.identity.as_ref() };
    if !has_recipients {
        file.set_recipients(&keys.recipients);
    }
    if let Some(identity) = new_identity {
        // The settings may be shared between machines whose homes differ.
        file.set_identity(&match ctx.env.home().and_then(|home| identity.strip_prefix(home).ok()) {
            Some(inside) => format!("~/{}", inside.display()),
            None => identity.display().to_string(),
        });
    }
    if !has_recipients || new_identity.is_some() {
        file.save().context("nothing was encrypted, because the settings cannot be saved")?;
    }
    Ok(keys)
}

/// The compressed bytes are wrapped as they are, so even a damaged snapshot loses nothing more.
fn encrypt_object(clear: &Path, recipients: &Recipients, identities: Option<&[Identity]>) -> Result<()> {
    let encrypted = clear.with_added_extension("age");
    // It was pruned meanwhile, or its encrypted twin is the better copy.
    if !clear.exists() || (encrypted.exists() && !codec::is_whole(clear, codec::open(clear, &[])?)) {
        return fs::remove(clear);
    }
    let staged = fs::stage(clear.parent().unwrap_or(clear))?;
    let mut stream = codec::encryptor(recipients)?.wrap_output(staged.as_file())?;
    std::io::copy(&mut fs_err::File::open(clear)?, &mut stream)?;
    // A snapshot whose description is lost is dated by this.
    stream.finish()?.set_modified(clear.metadata()?.modified()?)?;
    if let Some(identities) = identities {
        let read_back = fs::sha256_of(codec::decrypt(staged.path(), identities)?)?;
        ensure!(read_back == fs::sha256_of(fs_err::File::open(clear)?)?, "its encrypted copy does not read back");
    }
    fs::commit(staged, &encrypted)?;
    fs::remove(clear)
}

fn is_staged_in_clear(path: &Path) -> bool {
    let mut start = [0; AGE_HEADER.len()];
    fs::file_name(path).starts_with(fs::STAGED_PREFIX)
        && (File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_err() || start != AGE_HEADER)
}
