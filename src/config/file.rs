//! Applies one settings file, as far as it is trusted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layer::{Layer, TrustLevel};
use super::settings::{Raw, Value};
use super::{Config, Hook, IDENTITY, KEYS, ProjectFile, RECIPIENTS, REMOTE, Source, Unapplied, syntax, unapplied};
use crate::env::Env;
use crate::{fs, ui};

/// Any more would bury Terraform's own output.
const PROBLEM_LIMIT: usize = 10;

impl Config {
    pub(super) fn apply_file(&mut self, env: &Env, layer: &Layer) {
        let mut reader = Reader {
            config: self,
            layer,
            home: env.home(),
            line_ends: Vec::new(),
            has_syntax_error: false,
            problems: Vec::new(),
            unapplied: BTreeMap::new(),
            skipped_keys: Vec::new(),
            skipped_hooks: Vec::new(),
        };
        match &layer.content {
            Ok(bytes) => reader.read(&fs::decode(bytes)),
            Err(problem) => reader.complain(problem.clone(), unapplied::IN_UNREADABLE_FILE),
        }
        if let TrustLevel::Edited { secrecy } = &layer.trust_level {
            for key in secrecy {
                let (file, trust) = (ui::path(&layer.path), &layer.trust_command);
                reader.note_unapplied(
                    key,
                    &format!("{file} set {key} when it was trusted, and has changed; read it, then run: {trust}"),
                );
            }
        }
        let Reader { problems, unapplied, skipped_keys, skipped_hooks, .. } = reader;
        self.problems.extend(problems);
        self.unapplied.extend(unapplied);
        if layer.trust_level != TrustLevel::User && layer.content.is_ok() {
            self.projects.push(ProjectFile {
                path: layer.path.clone(),
                trusted: layer.trust_level == TrustLevel::Trusted,
                trust_command: layer.trust_command.clone(),
                skipped_keys,
                skipped_hooks,
            });
        }
    }

    /// The settings by which this content of a project file keeps secrets off the disk.
    pub(super) fn secrecy_asked_by(env: &Env, path: &Path, content: &[u8]) -> Vec<&'static str> {
        let mut alone = Self::default();
        let (path, content) = (path.to_owned(), Ok(content.to_vec()));
        alone.apply_file(
            env,
            &Layer { path, content, trust_level: TrustLevel::Untrusted, trust_command: String::new() },
        );
        alone.unapplied.into_keys().collect()
    }

    /// Of a file that a trusted one replaces, only what protects resources or keeps secrets off the disk still counts.
    pub(super) fn heed_replaced(&mut self, env: &Env, layer: &Layer, by: &Path) {
        let mut alone = Self::default();
        alone.apply_file(env, layer);
        self.guard.data.append(&mut alone.guard.data);
        self.guard.protect.append(&mut alone.guard.protect);
        self.sources.extend(
            alone
                .sources
                .iter()
                .filter(|(key, _)| ["guard.data", "guard.protect"].contains(key))
                .map(|(key, source)| (*key, source.clone())),
        );
        for key in alone.unapplied.into_keys() {
            let (file, by) = (ui::path(&layer.path), ui::path(by));
            let reason = format!("{file} asks for {key}, but {by} takes its place; set {key} there too");
            self.unapplied.insert(key, Unapplied::of_stranger(&reason));
        }
    }
}

struct Reader<'a> {
    config: &'a mut Config,
    layer: &'a Layer,
    home: Option<PathBuf>,
    line_ends: Vec<usize>,
    has_syntax_error: bool,
    problems: Vec<String>,
    /// Kept apart until the end, so that a good line does not cancel a bad one in the same file.
    unapplied: BTreeMap<&'static str, Unapplied>,
    skipped_keys: Vec<&'static str>,
    skipped_hooks: Vec<Hook>,
}

impl Reader<'_> {
    fn read(&mut self, text: &str) {
        self.line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let (document, errors) = DeTable::parse_recoverable(text);
        if let Some(error) = errors.first() {
            let (offset, cause) = syntax::explain(text, error);
            let problem = format!("{}: {cause} (its hooks are off for now)", self.source(offset));
            self.complain(problem, unapplied::meant_by_text(text));
            self.has_syntax_error = true;
        }
        for (table, content) in document.get_ref() {
            let name = table.get_ref().as_ref();
            let is_known = KEYS.iter().any(|key| key.split('.').next() == Some(name));
            match content.get_ref() {
                DeValue::Array(hooks) if name == "hooks" => hooks.iter().for_each(|hook| self.read_hook(hook)),
                DeValue::Table(entries) if is_known => {
                    for (key, value) in entries {
                        let source = self.source(key.span().start);
                        self.read_entry(&format!("{name}.{}", key.get_ref()), value.get_ref(), source);
                    }
                }
                other => {
                    let problem = format!(
                        "{}: unexpected `{name}`; the tables are [install], [providers], [backups], [guard], \
                         [output] and [[hooks]]",
                        self.source(table.span().start)
                    );
                    self.complain(problem, unapplied::meant_by_entry(name, other));
                }
            }
        }
    }

    fn read_hook(&mut self, table: &Spanned<DeValue>) {
        if self.has_syntax_error {
            return;
        }
        match Hook::parse(table, &self.layer.path, self.line(table.span().start)) {
            Ok(hook) if self.layer.trust_level.applies_whole() => self.config.hooks.push(hook),
            Ok(hook) => self.skipped_hooks.push(hook),
            // A setting that is added at the end of the file lands in its last hook.
            Err((offset, cause)) => {
                let problem = format!("{}: {cause}", self.source(offset));
                self.complain(problem, unapplied::meant_by_entry("hooks", table.get_ref()));
            }
        }
    }

    fn read_entry(&mut self, name: &str, raw: &DeValue, source: Source) {
        let Some(key) = KEYS.into_iter().find(|key| *key == name) else {
            let problem = format!("{source}: unknown setting `{name}`; see the list with: tfshim config");
            return self.complain(problem, unapplied::meant_by_entry(name, raw));
        };
        let (path, home) = (&self.layer.path, self.home.clone());
        let value = Value { raw: Raw::Toml(raw), base: path.parent().unwrap_or(path), home: home.as_deref() };
        let mut alone = Config::default();
        if let Err(problem) = alone.adopt(key, &value, source.clone()) {
            self.complain(problem, [key]);
        } else if key == "providers.platforms" && self.is_below_trusted_setting(key) {
            self.config.providers.add_platforms(alone.providers.platforms);
        } else if key == "providers.unsupported" && self.is_below_trusted_setting(key) {
            self.config.providers.unsupported.extend(alone.providers.unsupported);
        } else if self.layer.trust_level.applies_whole() || tightens(key, &alone, self.config) {
            self.problems.extend(self.config.adopt(key, &value, source).err());
        } else {
            self.skip(key, &alone);
        }
    }

    fn is_below_trusted_setting(&self, key: &str) -> bool {
        let trusted = self.config.projects.first().filter(|file| file.trusted);
        matches!((self.config.source(key), trusted), (Source::File { path, .. }, Some(file)) if *path == file.path)
    }

    /// Notes a setting that is passed over because its file is not trusted. `alone` has this setting and no other.
    fn skip(&mut self, key: &'static str, alone: &Config) {
        self.skipped_keys.push(key);
        let wanted = match key {
            RECIPIENTS if alone.backups.recipients.is_empty() => return,
            IDENTITY if alone.backups.identity.is_none() => return,
            REMOTE if alone.backups.remote => return,
            IDENTITY => RECIPIENTS,
            _ => key,
        };
        let Layer { path, trust_level, trust_command, .. } = self.layer;
        let fault = if matches!(trust_level, TrustLevel::Edited { .. }) {
            "has changed since it was trusted"
        } else {
            "is not trusted"
        };
        let reason = format!("{} sets {key}, but {fault}; read it, then run: {trust_command}", ui::path(path));
        self.note_unapplied(wanted, &reason);
    }

    fn complain(&mut self, problem: String, meant: impl IntoIterator<Item = &'static str>) {
        // After a syntax error, further complaints mostly follow from it.
        if !self.has_syntax_error && self.problems.len() < PROBLEM_LIMIT {
            self.problems.push(problem.clone());
        }
        for key in meant {
            self.note_unapplied(key, &problem);
        }
    }

    fn note_unapplied(&mut self, key: &'static str, reason: &str) {
        let entry = match self.layer.trust_level {
            TrustLevel::User | TrustLevel::Trusted | TrustLevel::Edited { .. } => Unapplied::of_user(reason),
            _ if key == RECIPIENTS || key == REMOTE => Unapplied::of_stranger(reason),
            _ => return,
        };
        // One from a file that is not trusted counts for less, so it must not replace the user's own.
        if entry.is_users || !self.config.unapplied.contains_key(key) {
            self.unapplied.entry(key).or_insert(entry);
        }
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn source(&self, offset: usize) -> Source {
        Source::File { path: self.layer.path.clone(), line: self.line(offset) }
    }
}

/// Whether this value is at least as strict as the present one, so that an untrusted file may set it.
fn tightens(key: &str, wanted: &Config, so_far: &Config) -> bool {
    match key {
        "providers.platforms" | "providers.unsupported" | "guard.data" | "guard.protect" => true,
        "guard.mode" => wanted.guard.mode >= so_far.guard.mode,
        "output.watch" => wanted.output.watch,
        "backups.required" => wanted.backups.required >= so_far.backups.required,
        _ => false,
    }
}
