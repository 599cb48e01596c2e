//! Layers the settings: defaults, the user's file, the nearest project file, the environment.
//!
//! Loading never fails. What cannot be read becomes a problem to report, and the rest applies.

mod hook;
mod settings;
pub mod trust;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use toml::de::DeTable;

pub use hook::{Hook, When};
pub use settings::{
    Backups, CacheMode, Guard, GuardMode, Install, KEYS, Output, Providers, TERRAFORM_RELEASES, TOFU_RELEASES, Verify,
    is_platform,
};
use settings::{Raw, Value};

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
    #[serde(skip)]
    pub project: Option<ProjectFile>,
    /// Each names the file and line, or the variable, and the fix.
    #[serde(skip)]
    pub problems: Vec<String>,
    #[serde(skip)]
    sources: BTreeMap<&'static str, Source>,
    #[serde(skip)]
    garbled: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct ProjectFile {
    pub path: PathBuf,
    pub trusted: bool,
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
        let mut config = Self::default();
        if let Some(bytes) = config.read(&paths.config_file) {
            config.apply_file(env, &paths.config_file, &bytes, true);
        }
        let mut candidates = dir.ancestors().map(|dir| dir.join(PROJECT_FILE));
        if let Some(path) = candidates.find(|path| path.exists())
            && let Some(bytes) = config.read(&path)
        {
            let trusted = trust::is_trusted(paths, &path, &bytes);
            config.project =
                Some(ProjectFile { path: path.clone(), trusted, skipped_keys: Vec::new(), skipped_hooks: Vec::new() });
            config.apply_file(env, &path, &bytes, trusted);
            // An edit ends the trust, but must not end the encryption that the file asked for.
            let lapsed = config.project.iter().filter(|_| !trusted && trust::was_trusted(paths, &path));
            config.garbled.extend(lapsed.flat_map(|project| &project.skipped_keys));
        }
        config.apply_variables(env);
        config
    }

    pub fn source(&self, key: &str) -> &Source {
        self.sources.get(key).unwrap_or(&Source::Default)
    }

    pub fn is_set_by_project(&self, key: &str) -> bool {
        matches!((self.source(key), &self.project), (Source::File { path, .. }, Some(project)) if *path == project.path)
    }

    /// Whether the user meant to set this and it did not take. Falling back on the default is not safe for
    /// a setting that protects secrets.
    pub fn is_garbled(&self, key: &str) -> bool {
        self.garbled.contains(&key)
    }

    pub fn report_problems(&self) {
        for problem in &self.problems {
            ui::note(format_args!("warning: {}", ui::inline(problem)));
        }
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        fs::read(path, SIZE_LIMIT).unwrap_or_else(|error| {
            self.problems.push(format!("{error:#}"));
            None
        })
    }

    fn apply_file(&mut self, env: &Env, path: &Path, bytes: &[u8], trusted: bool) {
        let text = fs::decode(bytes);
        let line_ends: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let line = |offset: usize| line_ends.partition_point(|end| *end < offset) + 1;
        let at = |offset: usize| Source::File { path: path.to_owned(), line: line(offset) };
        let (document, errors) = DeTable::parse_recoverable(&text);
        if let Some(error) = errors.first() {
            let place = at(error.span().map_or(0, |span| span.start));
            let cause = error.message();
            self.problems.push(format!("{place}: {cause}; fix the TOML there (until then its hooks are off)"));
            if trusted {
                let is_named = |key: &&str| key.split_once('.').is_some_and(|(_, name)| text.contains(name));
                self.garbled.extend(KEYS.into_iter().filter(is_named));
            }
        }
        let home = env.home();
        let base = path.parent().unwrap_or(path);
        for (table, content) in document.get_ref() {
            let name = table.get_ref().as_ref();
            if let (Some(hooks), "hooks") = (content.get_ref().as_array(), name) {
                for hook in hooks.iter().filter(|_| errors.is_empty()) {
                    match Hook::parse(hook, path, line(hook.span().start)) {
                        Ok(hook) => self.add_hook(hook, trusted),
                        Err((offset, cause)) => self.problems.push(format!("{}: {cause}", at(offset))),
                    }
                }
                continue;
            }
            let is_table = KEYS.iter().any(|key| key.split('.').next() == Some(name));
            let Some(entries) = content.get_ref().as_table().filter(|_| is_table) else {
                if errors.is_empty() {
                    self.problems.push(format!(
                        "{}: unexpected `{name}`; the tables are [install], [providers], [backups], [guard], [output] and [[hooks]]",
                        at(table.span().start)
                    ));
                }
                continue;
            };
            for (key, value) in entries {
                let value = Value { raw: Raw::Toml(value.get_ref()), base, home: home.as_deref() };
                let known = self.problems.len();
                self.apply_entry(&format!("{name}.{}", key.get_ref()), &value, at(key.span().start), trusted);
                // After a syntax error, further complaints are only its echoes.
                if !errors.is_empty() {
                    self.problems.truncate(known);
                }
            }
        }
    }

    fn add_hook(&mut self, hook: Hook, trusted: bool) {
        match &mut self.project {
            Some(project) if !trusted => project.skipped_hooks.push(hook),
            _ => self.hooks.push(hook),
        }
    }

    fn apply_entry(&mut self, name: &str, value: &Value, source: Source, trusted: bool) {
        let Some(key) = KEYS.into_iter().find(|key| *key == name) else {
            self.problems.push(format!("{source}: unknown setting `{name}`; see the list with: tfshim config"));
            return;
        };
        let mut trial = Self::default();
        if let Err(expected) = trial.set(key, value) {
            self.problems.push(format!("{source}: `{key}` must be {expected}"));
            self.garbled.extend(trusted.then_some(key));
            return;
        }
        let is_harmless = match key {
            "providers.platforms" | "providers.unsupported" => true,
            "guard.mode" => trial.guard.mode >= self.guard.mode,
            "output.watch" => trial.output.watch,
            "backups.required" => trial.backups.required >= self.backups.required,
            _ => false,
        };
        if (trusted || is_harmless) && self.set(key, value).is_ok() {
            self.sources.insert(key, source);
        } else if let Some(project) = &mut self.project {
            project.skipped_keys.push(key);
        }
    }

    fn apply_variables(&mut self, env: &Env) {
        let home = env.home();
        let aliases = ALIASES.map(|(key, name)| (key, name.to_owned()));
        let own = KEYS.map(|key| (key, variable_for(key)));
        for (key, name) in aliases.into_iter().chain(own) {
            if let Some(text) = env.get(&name) {
                let text = text.to_string_lossy();
                let value = Value { raw: Raw::Variable(&text), base: env.cwd(), home: home.as_deref() };
                self.garbled.retain(|garbled| *garbled != key);
                self.apply_entry(key, &value, Source::Variable(name), true);
            }
        }
    }
}

pub fn variable_for(key: &str) -> String {
    format!("TFSHIM_{}", key.replace('.', "_").to_ascii_uppercase())
}
