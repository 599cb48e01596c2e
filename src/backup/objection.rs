//! Why a state may not be copied. Any sign that it was not wanted in clear means no clear copy.

use std::fmt;

use super::{StateBackup, keys};
use crate::config::{Doubt, REMOTE, Source};
use crate::project::datadir;
use crate::ui;

pub enum Objection<'a> {
    /// Only the automatic snapshots are off.
    Disabled,
    RemoteIsOff(&'a Source),
    Doubt(&'a Doubt),
    /// A pull would decrypt it.
    OpenTofuEncrypts,
    /// The settings that encrypted its history are gone, and nobody has said that they should be.
    HistoryIsEncrypted {
        settings: String,
    },
}

impl<'a> Objection<'a> {
    pub fn to(backup: &StateBackup<'a>) -> Option<Self> {
        let (ctx, config) = (backup.ctx, &backup.ctx.config);
        let is_remote = backup.state.path().is_none();
        if is_remote && !config.backups.remote {
            Some(Self::RemoteIsOff(config.source(REMOTE)))
        } else if let Some(doubt) = config.doubt_about_encryption() {
            Some(Self::Doubt(doubt))
        } else if is_remote && let Some(doubt) = config.doubt_about_remote() {
            Some(Self::Doubt(doubt))
        } else if keys::are_configured(config) {
            None
        } else if is_remote && datadir::is_encrypted(ctx, backup.binary.flavor) {
            Some(Self::OpenTofuEncrypts)
        } else if !config.is_encryption_turned_off() && backup.history().has_encrypted() {
            Some(Self::HistoryIsEncrypted { settings: ui::path(&ctx.paths.config_file) })
        } else {
            None
        }
    }
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("backups.enabled is false"),
            Self::RemoteIsOff(source) => {
                write!(f, "backups.remote is false ({source}), which keeps copies of remote state off this machine")
            }
            Self::Doubt(doubt) => f.write_str(&ui::inline(&doubt.reason)),
            Self::OpenTofuEncrypts => f.write_str(
                "OpenTofu encrypts this state and a copy would be in clear; to keep encrypted copies, set \
                 backups.recipients or run: tfshim backup encrypt",
            ),
            Self::HistoryIsEncrypted { settings } => write!(
                f,
                "its snapshots are encrypted, but backups.recipients is no longer set; for clear copies set it to [] \
                 in {settings}, or to go on encrypting run: tfshim backup encrypt"
            ),
        }
    }
}
