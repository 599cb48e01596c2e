//! Layers the settings: defaults, the user's file, the project's files, the environment.
//!
//! Loading never fails. What cannot be read becomes a problem to report, and the rest applies.

pub mod assign;
pub mod edit;
mod file;
mod hook;
mod layer;
mod settings;
pub mod syntax;
pub mod trust;
mod unapplied;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use hook::{Hook, When};
use layer::{Layer, TrustLevel};
pub use settings::{
    Backups, CacheMode, Guard, GuardMode, IDENTITY, Install, KEYS, Output, Providers, RECIPIENTS, REMOTE,
    TERRAFORM_RELEASES, TOFU_RELEASES, Verify, is_platform,
};
use settings::{Raw, Value};
pub use unapplied::Unapplied;

use crate::env::Env;
use crate::paths::Paths;
use crate::{fs, ui};

pub const PROJECT_FILE: &str = ".tfshim.toml";
pub const SIZE_LIMIT: u64 = fs::MIB;

/// tfenv's variables, each overridden by our own for the same setting.
const ALIASES: [(&str, &str); 2] =
    [("install.terraform_mirror", "TFENV_REMOTE"), ("install.auto", "TFENV_AUTO_INSTALL")];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Config {
    pub install: Install,
    pub providers: Providers,
    pub backups: Backups,
    pub guard: Guard,
    pub output: Output,
    pub hooks: Vec<Hook>,
    /// The project files that count, outermost first. Only the first can be a trusted one.
    #[serde(skip)]
    pub projects: Vec<ProjectFile>,
    /// Each names the file and line, or the variable, and the fix.
    #[serde(skip)]
    pub problems: Vec<String>,
    #[serde(skip)]
    sources: BTreeMap<&'static str, Source>,
    #[serde(skip)]
    unapplied: BTreeMap<&'static str, Unapplied>,
}

#[derive(Clone, Debug)]
pub struct ProjectFile {
    pub path: PathBuf,
    pub trusted: bool,
    /// What trusts this file, from where the user stands.
    pub trust_command: String,
    /// What would apply if the file were trusted.
    pub skipped_keys: Vec<&'static str>,
    pub skipped_hooks: Vec<Hook>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    File { path: PathBuf, line: usize },
    Variable(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::File { path, line } => write!(f, "{}:{line}", ui::path(path)),
            Self::Variable(name) => f.write_str(name),
        }
    }
}

impl Config {
    pub fn load(env: &Env, paths: &Paths, dir: &Path) -> Self {
        Self::of_layers(env, &layer::all(env, paths, dir))
    }

    /// The settings that hold outside any project.
    pub fn of_user(env: &Env, paths: &Paths) -> Self {
        Self::of_layers(env, layer::of_user(paths).as_slice())
    }

    fn of_layers(env: &Env, layers: &[Layer]) -> Self {
        let mut config = Self::default();
        for layer in layers {
            match &layer.trust_level {
                TrustLevel::Replaced { by } => config.heed_replaced(env, layer, by),
                _ => config.apply_file(env, layer),
            }
        }
        config.apply_variables(env);
        config.add_consequences();
        config
    }

    /// The nearest project file.
    pub fn project(&self) -> Option<&ProjectFile> {
        self.projects.last()
    }

    pub fn source(&self, key: &str) -> &Source {
        self.sources.get(key).unwrap_or(&Source::Default)
    }

    pub fn is_set_by_project(&self, key: &str) -> bool {
        matches!(self.source(key), Source::File { path, .. } if self.projects.iter().any(|file| file.path == *path))
    }

    /// Sets a value from a trusted source. A mistake that a lower layer made in this setting no longer matters.
    fn adopt(&mut self, key: &'static str, value: &Value, source: Source) -> Result<(), String> {
        self.set(key, value).map_err(|expected| format!("{source}: `{key}` must be {expected}"))?;
        self.sources.insert(key, source);
        self.unapplied.remove(key);
        Ok(())
    }

    fn apply_variables(&mut self, env: &Env) {
        let home = env.home();
        let given = || env.names().filter_map(|name| name.to_str()).filter(|name| name.starts_with("TFSHIM_"));
        // Most calls have none, and every call pays for spelling out the names.
        let keys: &[&str] = if given().next().is_some() { &KEYS } else { &[] };
        let own: Vec<(&str, String)> = keys.iter().map(|key| (*key, variable_for(key))).collect();
        for (key, name) in ALIASES.map(|(key, name)| (key, name.to_owned())).iter().chain(&own) {
            let Some(text) = env.get(name).map(|text| text.to_string_lossy()) else { continue };
            let value = Value { raw: Raw::Variable(&text), base: env.cwd(), home: home.as_deref() };
            if let Err(problem) = self.adopt(key, &value, Source::Variable(name.clone())) {
                self.unapplied.insert(key, Unapplied::of_user(&problem));
                self.problems.push(problem);
            }
        }
        for name in given() {
            if own.iter().any(|(_, known)| known == name) {
                continue;
            }
            let Some(text) = env.text(name) else { continue };
            let is_near = |known: &str| name.len().abs_diff(known.len()) <= 2 && strsim::osa_distance(name, known) <= 2;
            let misspelt = own.iter().find(|(_, known)| is_near(known)).map(|(key, _)| *key);
            let at_risk = unapplied::meant_by_name(name, text);
            if let Some(key) = at_risk.or(misspelt) {
                let problem = format!("{name} is no setting; name it {}", variable_for(key));
                self.unapplied.extend(at_risk.map(|key| (key, Unapplied::of_user(&problem))));
                self.problems.push(problem);
            }
        }
    }
}

pub fn variable_for(key: &str) -> String {
    format!("TFSHIM_{}", key.replace('.', "_").to_ascii_uppercase())
}

#[cfg(test)]
mod tests;
