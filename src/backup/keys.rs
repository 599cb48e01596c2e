//! The age keys that snapshots are encrypted to, and opened with.

use std::path::Path;

use age::secrecy::ExposeSecret;
use anyhow::{Context, Result, anyhow, bail};

use crate::config::{Config, RECIPIENTS};
use crate::{fs, ui};

pub type Recipients = Vec<Box<dyn age::Recipient>>;
pub type Identity = Box<dyn age::Identity + Send + Sync>;

/// An identity with no recipients beside it is a wish for encryption too, and it knows its own public key.
pub fn are_configured(config: &Config) -> bool {
    let backups = &config.backups;
    !backups.recipients.is_empty() || (backups.identity.is_some() && !config.is_encryption_turned_off())
}

/// Empty for clear copies. An error, never a fall back to clear text, if a key cannot be used.
pub fn recipients(config: &Config) -> Result<Recipients> {
    if let Some(doubt) = config.doubt_about_encryption() {
        bail!("{}", doubt.reason);
    }
    let origin = format!("backups.recipients ({})", config.source(RECIPIENTS));
    match &config.backups.identity {
        Some(identity) if config.backups.recipients.is_empty() && are_configured(config) => {
            parse_recipients(&public_keys(identity)?, &origin)
        }
        _ => parse_recipients(&config.backups.recipients, &origin),
    }
}

pub fn parse_recipients(keys: &[String], origin: &str) -> Result<Recipients> {
    let mut recipients = Recipients::new();
    for (number, key) in (1..).zip(keys) {
        #[expect(deprecated, reason = "X25519 keys are what age-keygen makes by default")]
        if let Ok(classic) = key.parse::<age::x25519::Recipient>() {
            recipients.push(Box::new(classic));
        } else if let Ok(post_quantum) = key.parse::<age::pq::Recipient>() {
            recipients.push(Box::new(post_quantum));
        } else {
            // The text is not shown: it could be the secret key, pasted by mistake.
            bail!(
                "entry {number} of {origin} is not an age public key, which starts with age1; get one with: age-keygen"
            );
        }
    }
    Ok(recipients)
}

/// The configured identity, and then those that it overrides: a state's older snapshots may be for one of them.
pub fn identities(config: &Config) -> Result<Vec<Identity>> {
    let path = config.backups.identity.as_ref();
    let mut all =
        identities_in(path.context("the snapshot is encrypted; set backups.identity to your age identity file")?)?;
    all.extend(config.backups.overridden_identities.iter().filter_map(|path| identities_in(path).ok()).flatten());
    Ok(all)
}

pub fn identities_in(path: &Path) -> Result<Vec<Identity>> {
    identity_file(path)?.into_identities().map_err(|_| not_an_identity(path))
}

pub fn public_keys(identity: &Path) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    identity_file(identity)?.write_recipients_file(&mut keys).map_err(|_| not_an_identity(identity))?;
    Ok(String::from_utf8_lossy(&keys).lines().map(str::to_owned).collect())
}

/// Writes a new identity file, unless one is there: another run may just have encrypted to it.
pub fn generate(path: &Path) -> Result<()> {
    #[expect(deprecated, reason = "every release of age opens X25519, and its public key fits on a line")]
    let identity = age::x25519::Identity::generate();
    let text = format!(
        "# Opens tfshim's snapshots. Without it they cannot be read.\n# public key: {}\n{}\n",
        identity.to_public(),
        identity.to_string().expose_secret()
    );
    let dir = path.parent().unwrap_or(path);
    let write = || -> Result<()> {
        let staged = fs::stage(dir)?;
        fs_err::write(staged.path(), text)?;
        staged.as_file().sync_all()?;
        staged.persist_noclobber(path)?;
        Ok(fs_err::File::open(dir)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write the key {}", ui::path(path)))
}

fn identity_file(path: &Path) -> Result<age::IdentityFile<age::NoCallbacks>> {
    let absent = || format!("the age identity file {} does not exist; check backups.identity", ui::path(path));
    let text = fs::read_text(path, fs::MIB)?.with_context(absent)?;
    let lines = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    age::IdentityFile::from_buffer(lines.as_bytes()).map_err(|_| not_an_identity(path))
}

fn not_an_identity(path: &Path) -> anyhow::Error {
    anyhow!("{} is not an age identity file; check backups.identity", ui::path(path))
}
