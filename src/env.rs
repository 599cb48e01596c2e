//! The environment and working directory, captured once and passed down.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What git sets for a hook, to tie commands to the user's repository. A clone that inherits them
/// writes into that repository. Those that carry settings, such as `GIT_CONFIG_COUNT`, are not here.
pub const GIT_REPOSITORY_VARIABLES: [&str; 14] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

#[derive(Clone, Debug)]
pub struct Env {
    vars: BTreeMap<OsString, OsString>,
    cwd: PathBuf,
}

impl Env {
    pub fn capture() -> Self {
        let mut vars: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        if vars.get(OsStr::new("HOME")).is_none_or(|home| home.is_empty()) {
            vars.extend(dirs::home_dir().map(|home| ("HOME".into(), home.into())));
        }
        // A deleted working directory is Terraform's to complain about.
        let cwd = std::env::current_dir().unwrap_or_else(|_| ".".into());
        Self { vars, cwd }
    }

    pub fn new(cwd: impl Into<PathBuf>, vars: &[(&str, &str)]) -> Self {
        Self { vars: vars.iter().map(|(name, value)| (name.into(), value.into())).collect(), cwd: cwd.into() }
    }

    /// Where the process started, before any `-chdir`.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.vars.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str()
    }

    /// A path variable, made absolute against the starting directory.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(|value| self.cwd.join(value))
    }

    /// Whether a switch such as `TFSHIM_DISABLE` is on.
    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| parse_switch(value) != Some(false))
    }

    /// Whether a program is running us. Even a terminal then ends in a log, where an animation is
    /// noise. cdktf gives Terraform a terminal, and shows itself only in the user agent.
    pub fn is_automated(&self) -> bool {
        ["CI", "TF_IN_AUTOMATION", "TF_APPEND_USER_AGENT"].iter().any(|name| self.is_on(name))
    }

    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.vars.keys().map(OsString::as_os_str)
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.path("HOME")
    }

    #[must_use]
    pub fn started_in(self, cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..self }
    }

    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.vars.remove(OsStr::new(name));
        self
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }
}

pub fn parse_switch(value: &str) -> Option<bool> {
    match value.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
