//! Settings that someone meant to make, and that did not take. For these the default is not safe: it would
//! write secrets in clear, prune snapshots that were to be kept, or download from the public site.

use toml::de::DeValue;

use super::{Config, RECIPIENTS, REMOTE, Source};
use crate::env::parse_switch;

/// The settings whose defaults could prune snapshots that were to be kept.
const LIMITS: [&str; 3] = ["backups.keep_last", "backups.keep_days", "backups.max_size"];
const MIRRORS: [&str; 2] = ["install.terraform_mirror", "install.tofu_mirror"];

/// What a file that cannot be read at all may have said.
pub(super) const AT_STAKE: [&str; 5] = [RECIPIENTS, REMOTE, LIMITS[0], LIMITS[1], LIMITS[2]];

#[derive(Clone, Debug)]
pub struct Doubt {
    /// The place, the cause and the fix.
    pub reason: String,
    /// It is among the problems, which every run that touches a state prints.
    pub is_reported: bool,
    /// It comes from the user's own settings, or from a file that they once trusted.
    pub(super) is_users: bool,
}

impl Doubt {
    pub(super) fn of_user(reason: &str) -> Self {
        Self { reason: reason.to_owned(), is_reported: false, is_users: true }
    }

    pub(super) fn of_stranger(reason: &str) -> Self {
        Self { is_users: false, ..Self::of_user(reason) }
    }
}

impl Config {
    pub fn is_in_doubt(&self, key: &str) -> bool {
        self.doubts.contains_key(key)
    }

    pub fn has_doubtful_limits(&self) -> bool {
        LIMITS.iter().any(|key| self.is_in_doubt(key))
    }

    /// Why no state may be copied: encryption was wanted, and there is no key to encrypt to.
    pub fn doubt_about_encryption(&self) -> Option<&Doubt> {
        if self.backups.recipients.is_empty() { self.doubts.get(RECIPIENTS) } else { None }
    }

    /// Why no remote state may be copied. A clone can stop clear copies, but not the user's encrypted ones.
    pub fn doubt_about_remote(&self) -> Option<&Doubt> {
        self.doubts.get(REMOTE).filter(|doubt| doubt.is_users || self.backups.recipients.is_empty())
    }

    /// Whether the user has written `recipients = []`, as opposed to saying nothing.
    pub fn is_encryption_turned_off(&self) -> bool {
        self.backups.recipients.is_empty() && *self.source(RECIPIENTS) != Source::Default
    }

    /// One line gives the mistake, its fix and what it costs.
    pub(super) fn add_consequences(&mut self) {
        let (key, whose) = match (self.doubt_about_encryption(), self.doubt_about_remote()) {
            (Some(_), _) => (RECIPIENTS, "any state"),
            (None, Some(_)) => (REMOTE, "remote state"),
            (None, None) => return,
        };
        let Some(doubt) = self.doubts.get_mut(key) else { return };
        if let Some(problem) = self.problems.iter_mut().find(|problem| **problem == doubt.reason) {
            problem.push_str(&format!("; until it is mended there is no backup of {whose}"));
            doubt.is_reported = true;
        }
    }
}

/// The setting that a misspelt or misplaced name was probably meant to be.
pub(super) fn suggested_by_name(name: &str, value: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let resembles = |wanted: &str, errors: usize| {
        let mut words = name.split(|c: char| c.is_ascii() && !c.is_ascii_alphabetic());
        words.any(|word| word.len() < 32 && strsim::damerau_levenshtein(word, wanted) <= errors)
    };
    if resembles("recipients", 3) || resembles("identity", 2) || name.contains("crypt") {
        Some(RECIPIENTS)
    } else if resembles("remote", 1) && parse_switch(value) != Some(true) {
        Some(REMOTE)
    } else {
        let spelt = name.replace('-', "_");
        let is_named = |key: &&str| key.split_once('.').is_some_and(|(_, own)| spelt.contains(own));
        LIMITS.into_iter().find(is_named)
    }
}

/// The same for an entry and everything in it.
pub(super) fn suggested_by_entry(name: &str, value: &DeValue) -> Vec<&'static str> {
    let mut found = Vec::from_iter(suggested_by_name(name, if value.as_bool() == Some(true) { "true" } else { "" }));
    match value {
        DeValue::String(text) if is_age_key(text) => found.push(RECIPIENTS),
        DeValue::Array(items) => found.extend(items.iter().flat_map(|item| suggested_by_entry("", item.get_ref()))),
        DeValue::Table(entries) => {
            found.extend(entries.iter().flat_map(|(key, value)| suggested_by_entry(key.get_ref(), value.get_ref())));
        }
        _ => {}
    }
    found
}

/// The same for text that is not TOML, where no setting that it names can be relied on.
pub(super) fn suggested_by_text(text: &str) -> Vec<&'static str> {
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return AT_STAKE.to_vec();
    }
    let mut found = Vec::new();
    let lines = text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
    for entry in lines.flat_map(|line| line.split(',')) {
        found.extend(suggested_by_name(entry, entry.rsplit('=').next().unwrap_or_default()));
        if entry.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_age_key) {
            found.push(RECIPIENTS);
        }
        found.extend(MIRRORS.iter().filter(|key| key.split_once('.').is_some_and(|(_, own)| entry.contains(own))));
    }
    found
}

fn is_age_key(text: &str) -> bool {
    ["age1", "AGE-SECRET-KEY-"].iter().any(|start| text.trim().starts_with(start))
}
