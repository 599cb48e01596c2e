//! Settings that someone meant to make, and that did not apply: misspelt, malformed, or in a file that is not trusted.
//!
//! For most settings the default then does no harm. For these it would copy a remote state that was to stay off
//! this machine, prune snapshots that were to be kept, or download from the public site instead of a mirror.

use toml::de::DeValue;

use super::{Config, RECIPIENTS, REMOTE, Source};
use crate::env::parse_switch;

const LIMITS: [&str; 3] = ["backups.keep_last", "backups.keep_days", "backups.max_size"];
const MIRRORS: [&str; 2] = ["install.terraform_mirror", "install.tofu_mirror"];

/// What a file that cannot be read at all may have set.
pub(super) const IN_UNREADABLE_FILE: [&str; 4] = [REMOTE, LIMITS[0], LIMITS[1], LIMITS[2]];

#[derive(Clone, Debug)]
pub struct Unapplied {
    /// The place, the cause and the fix.
    pub reason: String,
    /// It is among the problems, which every run that touches a state prints.
    pub is_reported: bool,
    /// It comes from the user's own settings, or from a file that they once trusted.
    pub(super) is_users: bool,
}

impl Unapplied {
    pub(super) fn of_user(reason: &str) -> Self {
        Self { reason: reason.to_owned(), is_reported: false, is_users: true }
    }

    pub(super) fn of_stranger(reason: &str) -> Self {
        Self { is_users: false, ..Self::of_user(reason) }
    }
}

impl Config {
    pub fn is_unapplied(&self, key: &str) -> bool {
        self.unapplied.contains_key(key)
    }

    pub fn has_unapplied_limits(&self) -> bool {
        LIMITS.iter().any(|key| self.is_unapplied(key))
    }

    /// What may have been meant as `remote = false`. A file that is not trusted cannot stop the copies of a user
    /// who has set recipients of their own.
    pub fn unapplied_remote(&self) -> Option<&Unapplied> {
        self.unapplied.get(REMOTE).filter(|remote| remote.is_users || self.backups.recipients.is_empty())
    }

    /// Why the keys that a project's file names do not apply, unless that is among the problems already.
    pub fn unapplied_recipients(&self) -> Option<&str> {
        let reason = &self.unapplied.get(RECIPIENTS)?.reason;
        (!self.problems.contains(reason)).then_some(reason)
    }

    /// Whether the user has written `recipients = []`, as opposed to saying nothing.
    pub fn has_empty_recipients(&self) -> bool {
        self.backups.recipients.is_empty() && *self.source(RECIPIENTS) != Source::Default
    }

    /// Any mistake in the settings could be a wish for encryption, so clear copies need settings without one.
    pub fn wants_clear_copies(&self) -> bool {
        self.has_empty_recipients() && self.problems.is_empty() && !self.is_unapplied(RECIPIENTS)
    }

    /// Adds what a mistake costs to the line that reports it, so that no second line is needed.
    pub(super) fn add_consequences(&mut self) {
        let stops_copies = self.unapplied_remote().is_some();
        if let Some(remote) = self.unapplied.get_mut(REMOTE).filter(|_| stops_copies)
            && let Some(problem) = self.problems.iter_mut().find(|problem| **problem == remote.reason)
        {
            problem.push_str("; until it is mended there is no backup of remote state");
            remote.is_reported = true;
        }
    }
}

/// The setting that a misspelt or misplaced name was probably meant to be.
pub(super) fn meant_by_name(name: &str, value: &str) -> Option<&'static str> {
    let name = name.to_lowercase().replace('-', "_");
    let mut words = name.split(|c: char| c.is_ascii() && !c.is_ascii_alphabetic());
    let resembles_remote = words.any(|word| word.len() < 32 && strsim::damerau_levenshtein(word, "remote") <= 1);
    if resembles_remote && parse_switch(value) != Some(true) {
        return Some(REMOTE);
    }
    LIMITS.into_iter().find(|key| mentions(&name, key))
}

/// The same for an entry and everything in it.
pub(super) fn meant_by_entry(name: &str, value: &DeValue) -> Vec<&'static str> {
    let mut found = Vec::from_iter(meant_by_name(name, if value.as_bool() == Some(true) { "true" } else { "" }));
    match value {
        DeValue::Array(items) => found.extend(items.iter().flat_map(|item| meant_by_entry("", item.get_ref()))),
        DeValue::Table(entries) => {
            found.extend(entries.iter().flat_map(|(key, value)| meant_by_entry(key.get_ref(), value.get_ref())));
        }
        _ => {}
    }
    found
}

/// The same for text that is not TOML, where no setting that it names can be relied on.
pub(super) fn meant_by_text(text: &str) -> Vec<&'static str> {
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return IN_UNREADABLE_FILE.to_vec();
    }
    let mut found = Vec::new();
    let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    for entry in lines.flat_map(|line| line.split(',')) {
        let (name, value) = entry.rsplit_once('=').unwrap_or((entry, entry));
        // A quoted value, such as a URL or a command, names no setting.
        let is_quoted = value.trim_start().starts_with(['"', '\'']);
        found.extend(meant_by_name(if is_quoted { name } else { entry }, value));
        found.extend(MIRRORS.iter().filter(|key| mentions(entry, key)));
    }
    found
}

/// Whether the text has the setting's name, with or without its table.
fn mentions(text: &str, key: &str) -> bool {
    key.split_once('.').is_some_and(|(_, name)| text.contains(name))
}
