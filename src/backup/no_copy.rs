//! Why no copy of a state may be stored.

use std::fmt;

use super::{Encryption, StateBackup};
use crate::config::{REMOTE, Source, Unapplied};
use crate::project::datadir;
use crate::ui;

pub enum NoCopy<'a> {
    /// Only the automatic snapshots are off.
    Disabled,
    RemoteIsOff(&'a Source),
    /// The settings may have been meant to say `remote = false`.
    RemoteMayBeOff(&'a Unapplied),
    /// A pull would decrypt it, and the settings ask for clear copies.
    OpenTofuEncrypts,
}

impl<'a> NoCopy<'a> {
    pub fn of(backup: &StateBackup<'a>) -> Option<Self> {
        let (ctx, config) = (backup.ctx, &backup.ctx.config);
        if backup.state.path().is_some() {
            None
        } else if !config.backups.remote {
            Some(Self::RemoteIsOff(config.source(REMOTE)))
        } else if let Some(unapplied) = config.unapplied_remote() {
            Some(Self::RemoteMayBeOff(unapplied))
        } else if Encryption::of(config) == Encryption::Off && datadir::is_encrypted(ctx, backup.binary.flavor) {
            Some(Self::OpenTofuEncrypts)
        } else {
            None
        }
    }
}

impl fmt::Display for NoCopy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Disabled => f.write_str("backups.enabled is false"),
            Self::RemoteIsOff(source) => {
                write!(f, "backups.remote is false ({source}), which keeps copies of remote state off this machine")
            }
            Self::RemoteMayBeOff(unapplied) => f.write_str(&ui::inline(&unapplied.reason)),
            Self::OpenTofuEncrypts => f.write_str(
                "OpenTofu encrypts this state, and with backups.recipients = [] a copy would be in clear; to keep \
                 encrypted copies, remove that setting",
            ),
        }
    }
}
