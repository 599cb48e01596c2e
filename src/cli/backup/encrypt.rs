//! `tfshim backup encrypt` and `tfshim backup key`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::backup::default_key::{self, Place};
use crate::backup::{Encryption, History, encrypt, keychain, keys};
use crate::cli::Session;
use crate::config::edit::UserFile;
use crate::config::{Config, RECIPIENTS, Source};
use crate::context::Context;
use crate::process::check_interrupt;
use crate::run::Notice;
use crate::ui;

/// Encrypts every clear snapshot now. The settings change first, so that a second call takes up after a kill.
pub fn run(session: &Session, given: &[String]) -> Result<()> {
    let ctx = &session.ctx;
    // A project's own keys reach only its own state.
    let is_for_project =
        given.is_empty() && ctx.config.is_set_by_project(RECIPIENTS) && !ctx.config.backups.recipients.is_empty();
    let (config, histories) = if is_for_project {
        (ctx.config.clone(), vec![History::of(&ctx.paths, &session.state()?.id)])
    } else {
        (update_settings(ctx, given)?, History::all_with_released(&ctx.paths))
    };
    let encryption = match Encryption::as_written(&config)? {
        _ if !given.is_empty() => given_keys(given)?,
        Encryption::Off => Encryption::DefaultKey,
        encryption => encryption,
    };
    let settings =
        if is_for_project { config.source(RECIPIENTS).to_string() } else { ui::path(&ctx.paths.config_file) };
    let keys = Keys::of(ctx, &config, &encryption)?;
    // Before the long part, which may fail or be interrupted.
    if !session.json {
        keys.print(&encryption, &settings);
    }
    let mut encrypted = 0;
    for history in &histories {
        // A history whose project has keys of its own follows those, unless others were named.
        let own = Encryption::of(&history.settings(ctx));
        let follows_own = given.is_empty() && !is_for_project && matches!(own, Encryption::Configured(_));
        encrypted += encrypt::clear_snapshots(history, if follows_own { &own } else { &encryption }, &check_interrupt)?;
    }

    let now = Config::load(&ctx.env, &ctx.paths, &ctx.dir);
    if Encryption::of(&now) != encryption {
        let source = now.source(RECIPIENTS);
        Notice::warning(format!("{source} overrides backups.recipients here, so new snapshots follow that setting"))
            .print();
    }
    if session.json {
        return ui::print_json(&json!({
            "encrypted": encrypted,
            "recipients": keys.recipients,
            "identity": keys.file().map(|path| ui::path(path)),
            "created_key": keys.is_new,
            "settings": settings,
        }));
    }
    let scope = if is_for_project { " of this state" } else { "" };
    ui::print(format_args!("Encrypted {}{scope}; none is left in clear.", ui::count(encrypted, "snapshot")));
    Ok(())
}

/// Prints the default key as an age identity file: the one in use, and then any earlier ones that are still here.
pub fn print_key(session: &Session) -> Result<()> {
    let ctx = &session.ctx;
    let is_configured = Encryption::of(&ctx.config) != Encryption::DefaultKey;
    // A key that no snapshot will use must not be made: it might be saved over the real one.
    let (current, _) = if is_configured {
        default_key::current(&ctx.paths).context(
            "there is no default key here, and backups.recipients or backups.identity is set; see: tfshim config",
        )?
    } else {
        default_key::confirmed(&ctx.paths, keychain::TIME_LIMIT)?
    };
    default_key::take_loss().into_iter().for_each(Notice::print);
    let secrets = keys::default_secrets(&ctx.paths, &current)?;
    if is_configured {
        ui::note("this key opens earlier snapshots only: backups.recipients or backups.identity is set here");
    }
    if session.json {
        let keys = secrets.iter().map(|key| json!({ "secret_key": key.expose(), "public_key": key.public_key() }));
        return ui::print_json(&keys.collect::<Vec<_>>());
    }
    secrets.iter().for_each(|key| ui::print(key.expose()));
    Ok(())
}

fn given_keys(given: &[String]) -> Result<Encryption> {
    Encryption::to(given.iter().map(|key| key.trim().to_owned()).collect(), "the command line")
}

/// Writes the given keys to the user's settings, or else takes `recipients = []` out of them. Returns those settings.
fn update_settings(ctx: &Context, given: &[String]) -> Result<Config> {
    let config = Config::of_user(&ctx.env, &ctx.paths);
    let mut file = UserFile::open(&ctx.paths)?;
    if !given.is_empty()
        && let Encryption::Configured(keys) = given_keys(given)?
    {
        file.set_recipients(&keys);
    } else if config.has_empty_recipients() && matches!(config.source(RECIPIENTS), Source::File { .. }) {
        file.remove_recipients();
    } else {
        return Ok(config);
    }
    file.save().context("nothing was encrypted, because the settings cannot be saved")?;
    Ok(Config::of_user(&ctx.env, &ctx.paths))
}

/// The keys, as the user is told of them.
struct Keys {
    recipients: Vec<String>,
    /// Where this machine has a secret key that opens the snapshots.
    secret: Option<Place>,
    is_new: bool,
}

impl Keys {
    fn of(ctx: &Context, config: &Config, encryption: &Encryption) -> Result<Self> {
        if let Encryption::Configured(recipients) = encryption {
            let opens = |file: &PathBuf| {
                keys::public_keys(file).is_ok_and(|own| own.iter().any(|key| recipients.contains(key)))
            };
            let secret = config.backups.identity.clone().filter(opens).map(Place::File);
            return Ok(Self { recipients: recipients.clone(), secret, is_new: false });
        }
        let earlier = default_key::all(&ctx.paths);
        let (key, _) = default_key::confirmed(&ctx.paths, keychain::TIME_LIMIT)?;
        default_key::take_loss().into_iter().for_each(Notice::print);
        Ok(Self {
            is_new: !earlier.contains(&key),
            secret: Some(key.place(&ctx.paths)),
            recipients: vec![key.public_key],
        })
    }

    fn file(&self) -> Option<&PathBuf> {
        match &self.secret {
            Some(Place::File(path)) => Some(path),
            _ => None,
        }
    }

    fn print(&self, encryption: &Encryption, settings: &str) {
        match (encryption, &self.secret) {
            (Encryption::Configured(_), secret) => {
                ui::print(format_args!("New snapshots are encrypted, as set in {settings}"));
                ui::print("Keep the secret key that belongs to a recipient: without it no snapshot can be read.");
                if secret.is_none() {
                    ui::print(
                        "To read snapshots on this machine, set backups.identity to the file that holds that key.",
                    );
                }
            }
            (_, Some(place)) => {
                ui::print(format_args!("The key is in {place}; to save a copy, run: tfshim backup key"))
            }
            (_, None) => {}
        }
    }
}
