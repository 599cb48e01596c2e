//! Which age keys a snapshot is encrypted to, and which are tried to open it.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail};

use super::default_key::DefaultKey;
use super::keychain::{self, Unavailable};
use super::secret_key::SecretKey;
use super::{codec, default_key};
use crate::config::{Config, RECIPIENTS};
use crate::paths::Paths;
use crate::{fs, ui};

pub type Recipient = Box<dyn age::Recipient>;
pub type Identity = Box<dyn age::Identity + Send + Sync>;

/// Where `backup encrypt` of format 2 put its key, beside the settings.
const RELEASED_KEY_FILE: &str = "key.txt";

/// A key that is never stored. What this process encrypts to the default key is encrypted to it too, so that a run
/// can read its own snapshots while the keychain is locked, and can save them if the default key turns out to be gone.
static PROCESS_KEY: OnceLock<SecretKey> = OnceLock::new();

/// Whom one file is encrypted to.
#[derive(Default)]
pub struct Recipients {
    pub all: Vec<Recipient>,
    /// Without a key that only this process has.
    pub public_keys: Vec<String>,
}

/// What the settings say about new snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Encryption {
    /// `recipients = []`.
    Off,
    DefaultKey,
    /// These public keys, which are known to be usable.
    Configured(Vec<String>),
}

impl Encryption {
    /// A mistake in the settings means the default key, so that it costs neither the backup nor its secrecy.
    pub fn of(config: &Config) -> Self {
        Self::as_written(config).unwrap_or(Self::DefaultKey)
    }

    /// The error is a key in the settings that cannot be used.
    pub fn as_written(config: &Config) -> Result<Self> {
        let backups = &config.backups;
        let keys = match &backups.identity {
            _ if config.wants_clear_copies() => return Ok(Self::Off),
            _ if !backups.recipients.is_empty() => backups.recipients.clone(),
            // An identity knows its own public key.
            Some(identity) => public_keys(identity)?,
            None => return config.unapplied_recipients().map_or(Ok(Self::DefaultKey), |reason| bail!("{reason}")),
        };
        Self::to(keys, &format!("backups.recipients ({})", config.source(RECIPIENTS)))
    }

    pub fn to(keys: Vec<String>, origin: &str) -> Result<Self> {
        let recipients = parse_recipients(&keys, origin)?;
        // age refuses to mix its two kinds of key, and only a mixture is worth the cost of asking it.
        if keys.iter().any(|key| is_post_quantum(key)) && !keys.iter().all(|key| is_post_quantum(key)) {
            codec::encryptor(&recipients).with_context(|| format!("{origin} mixes post-quantum keys with others"))?;
        }
        Ok(Self::Configured(keys))
    }

    /// Empty for clear copies. The default key is made if there is none.
    pub fn recipients(&self, paths: &Paths) -> Result<Recipients> {
        match self {
            Self::Off => Ok(Recipients::default()),
            Self::Configured(keys) => {
                Ok(Recipients { all: parse_recipients(keys, "backups.recipients")?, public_keys: keys.clone() })
            }
            Self::DefaultKey => {
                let public_keys = vec![default_key::for_writing(paths)?.public_key];
                let mut all = parse_recipients(&public_keys, "the list of default keys")?;
                all.push(process_key().recipient());
                Ok(Recipients { all, public_keys })
            }
        }
    }

    /// The recipients, with one among them whose identity is at hand, so that a new copy can be read back.
    pub fn recipients_and_reader(&self, paths: &Paths) -> Result<(Recipients, Identity)> {
        let mut recipients = self.recipients(paths)?;
        match self {
            Self::Configured(keys) if keys.iter().any(|key| is_post_quantum(key)) => {
                let reader = age::pq::Identity::generate();
                recipients.all.push(Box::new(reader.to_public()));
                return Ok((recipients, Box::new(reader)));
            }
            Self::Configured(_) => recipients.all.push(process_key().recipient()),
            Self::Off | Self::DefaultKey => {}
        }
        Ok((recipients, process_key().identity()))
    }
}

pub fn process_key() -> &'static SecretKey {
    PROCESS_KEY.get_or_init(SecretKey::generate)
}

/// Every secret key that this machine has. The keychain is asked only if no other key will do, and only once.
pub struct Identities<'a> {
    paths: &'a Paths,
    config: &'a Config,
    in_files: OnceCell<Vec<Identity>>,
    in_keychain: OnceCell<Result<Vec<Identity>, Unavailable>>,
}

impl<'a> Identities<'a> {
    pub fn new(paths: &'a Paths, config: &'a Config) -> Self {
        Self { paths, config, in_files: OnceCell::new(), in_keychain: OnceCell::new() }
    }

    /// An identity that a higher layer of the settings overrides still opens the snapshots from before.
    pub fn at_hand(&self) -> &[Identity] {
        self.in_files.get_or_init(|| {
            let backups = &self.config.backups;
            let released = self.paths.config_file.with_file_name(RELEASED_KEY_FILE);
            let files = backups.identity.iter().chain(&backups.overridden_identities).chain([&released]);
            let mut all: Vec<Identity> = files.filter_map(|path| identities_in(path).ok()).flatten().collect();
            all.extend(default_key::secrets_in_files(self.paths).iter().map(|(_, key)| key.identity()));
            all.extend(PROCESS_KEY.get().map(SecretKey::identity));
            all
        })
    }

    pub fn in_keychain(&self) -> &[Identity] {
        let read = || Ok(secrets_in_keychain(self.paths)?.iter().map(SecretKey::identity).collect());
        self.in_keychain.get_or_init(read).as_deref().unwrap_or_default()
    }

    /// Why none of them opens a snapshot, and the fix.
    pub fn why_none_fits(&self) -> (String, &'static str) {
        let is_keychain_used =
            default_key::all(self.paths).iter().any(|key| key.kept_in == default_key::Place::Keychain);
        match (self.in_keychain.get(), self.config.backups.identity.as_deref().map(identities_in)) {
            // A locked keychain may hold a key that the list has lost.
            (Some(Err(cause)), _) if is_keychain_used || *cause == Unavailable::Locked => {
                (cause.to_string(), cause.fix())
            }
            (_, Some(Err(error))) => (format!("{error:#}"), "correct backups.identity"),
            _ => ("the key is not on this machine".to_owned(), "set backups.identity to the file that holds it"),
        }
    }
}

pub fn secrets_in_keychain(paths: &Paths) -> Result<Vec<SecretKey>, Unavailable> {
    let known = default_key::all(paths).into_iter().map(|key| key.public_key).collect();
    Ok(keychain::secrets(paths, known)?.iter().filter_map(|text| SecretKey::parse(text)).collect())
}

/// The default keys that are to be had, with this one first.
pub fn default_secrets(paths: &Paths, current: &DefaultKey) -> Result<Vec<SecretKey>> {
    let mut secrets: Vec<SecretKey> = default_key::secrets_in_files(paths).into_iter().map(|(_, key)| key).collect();
    let from_keychain = secrets_in_keychain(paths);
    secrets.extend(from_keychain.iter().flatten().cloned());
    secrets.sort_by_cached_key(|key| (key.public_key() != current.public_key, key.public_key()));
    secrets.dedup_by_key(|key| key.public_key());
    match from_keychain {
        _ if secrets.first().is_some_and(|key| key.public_key() == current.public_key) => Ok(secrets),
        Err(cause) => bail!("the key cannot be read: {cause}; {}", cause.fix()),
        Ok(_) => bail!("the key in {} cannot be read", current.place(paths)),
    }
}

fn is_post_quantum(key: &str) -> bool {
    key.starts_with("age1pq1")
}

fn parse_recipients(keys: &[String], origin: &str) -> Result<Vec<Recipient>> {
    let mut recipients: Vec<Recipient> = Vec::new();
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

fn identities_in(path: &Path) -> Result<Vec<Identity>> {
    identity_file(path)?.into_identities().map_err(|_| not_an_identity(path))
}

pub fn public_keys(identity: &Path) -> Result<Vec<String>> {
    let mut keys = Vec::new();
    identity_file(identity)?.write_recipients_file(&mut keys).map_err(|_| not_an_identity(identity))?;
    Ok(String::from_utf8_lossy(&keys).lines().map(str::to_owned).collect())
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
