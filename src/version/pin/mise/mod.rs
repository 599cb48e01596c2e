//! Which files mise reads, and in which order. asdf's one file is the last of them.
//!
//! `disable_tools` is not heeded: it is how a user hands Terraform from mise to tfshim, and the pin still holds.

mod file;

use std::env::consts::OS;
use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::de::{DeTable, DeValue};

pub use file::read;

use super::entries::Entries;
use super::{Request, read_text, tool_versions};
use crate::env::{Env, parse_switch};
use crate::fs;
use crate::paths::xdg_config_home;
use crate::terraform::{Flavor, platform};
use crate::version::spec::Spec;

/// Without `.toml` or `.local.toml`. In this and the next list the strongest comes first.
const STEMS: [&str; 8] = [
    ".mise",
    "mise",
    ".rtx",
    "mise/config",
    ".mise/config",
    ".config/mise",
    ".config/mise/mise",
    ".config/mise/config",
];
/// Without `.ENVIRONMENT.toml` or `.ENVIRONMENT.local.toml`.
const ENVIRONMENT_STEMS: [&str; 6] =
    [".mise", ".mise/config", "mise", "mise/config", ".config/mise", ".config/mise/config"];
/// A directory of TOML files, beside a `config.toml` and just weaker than that.
const DROP_INS: &str = "conf.d";
const NAMING_VARIABLES: [&str; 6] = [
    "MISE_OVERRIDE_CONFIG_FILENAMES",
    "MISE_OVERRIDE_TOOL_VERSIONS_FILENAMES",
    "MISE_DEFAULT_CONFIG_FILENAME",
    "MISE_DEFAULT_TOOL_VERSIONS_FILENAME",
    "ASDF_TOOL_VERSIONS_FILENAME",
    "ASDF_DEFAULT_TOOL_VERSIONS_FILENAME",
];

/// The settings that decide which files count.
pub struct Mise<'a> {
    env: &'a Env,
    dir: &'a Path,
    environments: Vec<String>,
    /// Relative to a directory, the strongest first. Drop-ins are named by `*` and their ending.
    names: Vec<String>,
    /// A drop-in named `x.prod.toml` counts only in the environment `prod`.
    has_environment_drop_ins: bool,
    /// The search stops below these.
    ceilings: Vec<PathBuf>,
    ignored: Vec<PathBuf>,
}

/// Whether a directory is worth loading the settings for.
pub fn may_have_files(dir: &Path, entries: &Entries, env: &Env) -> bool {
    ["mise", ".mise", ".rtx", tool_versions::FILE].iter().any(|prefix| entries.may_have_prefix(prefix))
        || NAMING_VARIABLES.iter().any(|name| env.get(name).is_some())
        || (entries.may_have(".config") && Entries::of(&dir.join(".config")).may_have_prefix("mise"))
}

/// Whether `global_files` can find any.
pub fn may_have_global_files(env: &Env) -> bool {
    global_file(env).is_some() || config_dirs(env).iter().any(|dir| dir.exists())
}

impl<'a> Mise<'a> {
    pub fn load(env: &'a Env, dir: &'a Path) -> Self {
        let early = EarlySettings::find(env, dir);
        let list = |variables: &[&str], separator: char, key: &str| -> Option<Vec<String>> {
            match variables.iter().find_map(|name| env.text(name)) {
                Some(text) => Some(text.split(separator).filter(|it| !it.is_empty()).map(str::to_owned).collect()),
                None => early.list(key),
            }
        };
        let paths = |variable: &str, key: &str| -> Vec<PathBuf> {
            let expand = |path: String| match (path.strip_prefix("~/"), env.home()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => dir.join(path),
            };
            list(&[variable], ':', key).into_iter().flatten().map(expand).collect()
        };
        let is_on = |variable: &str, key: &str| {
            env.text(variable).and_then(parse_switch).or_else(|| early.get(key, |value| value.as_bool())) == Some(true)
        };
        let mut environments = Vec::new();
        if is_on("MISE_AUTO_ENV", "auto_env") {
            environments.extend(["unix".to_owned(), OS.to_owned(), format!("{OS}-{}", arch())]);
        }
        environments.extend(list(&["MISE_ENV", "MISE_PROFILE", "MISE_ENVIRONMENT"], ',', "env").unwrap_or_default());
        let has_environment_drop_ins = is_on("MISE_ENV_CONF_D", "env_conf_d");
        let mut names = environment_names(&environments, has_environment_drop_ins);
        match list(&["MISE_OVERRIDE_CONFIG_FILENAMES"], ':', "override_config_filenames") {
            Some(own) if !own.is_empty() => names.extend(own.into_iter().rev()),
            _ => names.extend(config_names(env)),
        }
        match list(&["MISE_OVERRIDE_TOOL_VERSIONS_FILENAMES"], ':', "override_tool_versions_filenames") {
            Some(own) => names.extend(own.into_iter().rev().filter(|name| name != "none")),
            None => names.extend(tool_versions_names(env)),
        }
        Self {
            env,
            dir,
            environments,
            names,
            has_environment_drop_ins,
            ceilings: paths("MISE_CEILING_PATHS", "ceiling_paths")
                .into_iter()
                .filter(|it| dir.starts_with(it))
                .collect(),
            ignored: paths("MISE_IGNORED_CONFIG_PATHS", "ignored_config_paths"),
        }
    }

    /// The files to try in a directory, the strongest first.
    pub fn files_in(&self, dir: &Path, entries: &Entries) -> Vec<PathBuf> {
        if self.ceilings.iter().any(|ceiling| ceiling.starts_with(dir)) {
            return Vec::new();
        }
        let names = self.names.iter().filter(|name| entries.may_have(name));
        let mut files: Vec<PathBuf> = names.flat_map(|name| self.expanded(dir.join(name))).collect();
        // In the home directory `.config/mise` is the global configuration, which a variable can move.
        if self.env.home().as_deref() == Some(dir) && self.env.get("MISE_CONFIG_DIR").is_some() {
            files.retain(|file| !file.starts_with(dir.join(".config/mise")));
        }
        files
    }

    /// The user's files and then the system's, the strongest first.
    pub fn global_files(&self) -> Vec<PathBuf> {
        let environments = || self.environments.iter().rev();
        let mut suffixes: Vec<String> = environments().map(|name| format!(".{name}.local")).collect();
        suffixes.push(".local".to_owned());
        suffixes.extend(environments().map(|name| format!(".{name}")));
        suffixes.push(String::new());
        let files_in = |dir: &Path| -> Vec<PathBuf> {
            let mut files = Vec::new();
            for suffix in &suffixes {
                files.extend(["mise", "config"].map(|stem| dir.join(format!("{stem}{suffix}.toml"))));
                if suffix.is_empty() || (self.has_environment_drop_ins && suffix != ".local") {
                    files.extend(self.expanded(dir.join(format!("{DROP_INS}/*{suffix}.toml"))));
                }
            }
            files
        };
        let [user, system] = config_dirs(self.env);
        let mut files = global_file(self.env).map_or_else(|| files_in(&user), |file| vec![file]);
        files.extend(files_in(&system));
        files
    }

    pub fn read(&self, path: &Path, flavor: Flavor) -> Result<Option<Request>> {
        if self.env.is_on("MISE_NO_CONFIG") || self.ignored.iter().any(|ignored| path.starts_with(ignored)) {
            return Ok(None);
        }
        let may_be_locked = || {
            self.env.text("MISE_LOCKFILE").and_then(parse_switch).or_else(|| self.in_any_file(file::uses_lock_file))
                != Some(false)
        };
        let request = if fs::file_name(path).ends_with(".toml") {
            read(path, flavor, &may_be_locked)?
        } else {
            tool_versions::read(path, flavor)?
        };
        Ok(request.map(|request| self.without_alias(request, flavor)))
    }

    /// An alias can be defined in any of mise's files.
    fn without_alias(&self, request: Request, flavor: Flavor) -> Request {
        if Spec::parse(&request.text).is_some() {
            return request;
        }
        match self.in_any_file(|document| file::alias(document, flavor, &request.text).map(str::to_owned)) {
            Some(version) => Request::new(tool_versions::translated(&version), request.source),
            None => request,
        }
    }

    /// The first value that `find` gets out of mise's TOML files, the strongest first.
    fn in_any_file<T>(&self, find: impl Fn(&DeTable) -> Option<T>) -> Option<T> {
        let own = self.dir.ancestors().flat_map(|dir| self.files_in(dir, &Entries::of(dir)));
        own.chain(self.global_files()).find_map(|file| find(DeTable::parse(&read_text(&file).ok()??).ok()?.get_ref()))
    }

    /// The drop-ins that a name with `*` stands for, the strongest first. Any other name stands for itself.
    fn expanded(&self, path: PathBuf) -> Vec<PathBuf> {
        let (Some(ending), Some(dir)) = (fs::file_name(&path).strip_prefix('*'), path.parent()) else {
            return vec![path];
        };
        let counts = |file: &PathBuf| {
            let Some(stem) = fs::file_name(file).strip_suffix(ending) else { return false };
            let names_another_environment =
                self.has_environment_drop_ins && stem.trim_end_matches(".local").contains('.');
            !stem.starts_with('.') && !names_another_environment
        };
        fs::list(dir).into_iter().rev().filter(counts).collect()
    }
}

/// The processor, as mise names it.
fn arch() -> &'static str {
    if cfg!(target_arch = "x86_64") { "x64" } else { platform::native_arch() }
}

fn environment_names(environments: &[String], has_drop_ins: bool) -> Vec<String> {
    let mut names = Vec::new();
    for environment in environments.iter().rev() {
        for ending in [format!(".{environment}.local.toml"), format!(".{environment}.toml")] {
            for stem in ENVIRONMENT_STEMS {
                names.push(format!("{stem}{ending}"));
                if has_drop_ins {
                    names.extend(drop_ins_beside(stem, &ending));
                }
            }
        }
    }
    names
}

fn config_names(env: &Env) -> Vec<String> {
    let mut names = Vec::from(STEMS.map(|stem| format!("{stem}.local.toml")));
    for stem in STEMS {
        if stem == "mise" {
            names.extend(env.text("MISE_DEFAULT_CONFIG_FILENAME").map(str::to_owned));
        }
        names.push(format!("{stem}.toml"));
        names.extend(drop_ins_beside(stem, ".toml"));
    }
    names
}

fn drop_ins_beside(stem: &str, ending: &str) -> Option<String> {
    let dir = stem.strip_suffix("/config").filter(|dir| *dir != "mise")?;
    Some(format!("{dir}/{DROP_INS}/*{ending}"))
}

/// mise's variable adds a name, and asdf's replaces the usual one.
fn tool_versions_names(env: &Env) -> Vec<String> {
    let asdf = env.text("ASDF_TOOL_VERSIONS_FILENAME").or_else(|| env.text("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME"));
    let names = [env.text("MISE_DEFAULT_TOOL_VERSIONS_FILENAME"), asdf.or(Some(tool_versions::FILE))];
    names.into_iter().flatten().map(str::to_owned).collect()
}

fn global_file(env: &Env) -> Option<PathBuf> {
    env.path("MISE_GLOBAL_CONFIG_FILE").or_else(|| env.path("MISE_CONFIG_FILE"))
}

/// The user's and the system's.
fn config_dirs(env: &Env) -> [PathBuf; 2] {
    let system = env.path("MISE_SYSTEM_CONFIG_DIR").or_else(|| env.path("MISE_SYSTEM_DIR"));
    [
        env.path("MISE_CONFIG_DIR").unwrap_or_else(|| xdg_config_home(env).join("mise")),
        system.unwrap_or("/etc/mise".into()),
    ]
}

/// The `miserc.toml` files that apply, the strongest first. One that does not parse is mise's to report.
struct EarlySettings(Vec<String>);

impl EarlySettings {
    fn find(env: &Env, dir: &Path) -> Self {
        let home = env.home();
        let mut files = Vec::new();
        for dir in dir.ancestors() {
            files.push(dir.join(".miserc.toml"));
            if Some(dir) == home.as_deref() {
                break;
            }
            files.push(dir.join(".config/miserc.toml"));
        }
        files.extend(config_dirs(env).map(|dir| dir.join("miserc.toml")));
        Self(files.iter().filter_map(|file| read_text(file).ok()?).collect())
    }

    fn get<T>(&self, key: &str, convert: impl Fn(&DeValue) -> Option<T>) -> Option<T> {
        self.0.iter().find_map(|text| convert(DeTable::parse(text).ok()?.get_ref().get(key)?.get_ref()))
    }

    fn list(&self, key: &str) -> Option<Vec<String>> {
        self.get(key, |value| {
            Some(value.as_array()?.iter().filter_map(|item| item.get_ref().as_str()).map(str::to_owned).collect())
        })
    }
}
