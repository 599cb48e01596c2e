//! Which files mise reads, in which order, and what they say. asdf's one file is the last of them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::de::{DeTable, DeValue};

use super::entries::Entries;
use super::tool_versions::{self, is_tool, translated};
use super::{Request, parse_toml, read_text};
use crate::env::{Env, parse_switch};
use crate::fs;
use crate::paths::xdg_config_home;
use crate::terraform::{Flavor, Version};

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
/// Every TOML file in it counts.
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
    environments: Vec<String>,
    /// Relative to a directory, the strongest first.
    names: Vec<String>,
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
    pub fn load(env: &'a Env, dir: &Path) -> Self {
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
        let environments = list(&["MISE_ENV", "MISE_PROFILE", "MISE_ENVIRONMENT"], ',', "env").unwrap_or_default();
        let mut names = environment_names(&environments);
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
            environments,
            names,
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
        let mut files: Vec<PathBuf> = names.flat_map(|name| with_drop_ins(dir.join(name))).collect();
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
            let names = suffixes.iter().flat_map(|it| [format!("mise{it}.toml"), format!("config{it}.toml")]);
            names.map(|name| dir.join(name)).chain(with_drop_ins(dir.join(DROP_INS))).collect()
        };
        let [user, system] = config_dirs(self.env);
        let mut files = global_file(self.env).map_or_else(|| files_in(&user), |file| vec![file]);
        files.extend(files_in(&system));
        files
    }

    pub fn read(&self, path: &Path, flavor: Flavor) -> Result<Option<Request>> {
        let disabled = self.env.text("MISE_DISABLE_TOOLS").unwrap_or_default();
        if self.env.is_on("MISE_NO_CONFIG")
            || disabled.split(',').any(|name| is_tool(name.trim(), flavor))
            || self.ignored.iter().any(|ignored| path.starts_with(ignored))
        {
            return Ok(None);
        }
        if fs::file_name(path).ends_with(".toml") {
            read(path, flavor, self.env.text("MISE_LOCKFILE").and_then(parse_switch) != Some(false))
        } else {
            tool_versions::read(path, flavor)
        }
    }
}

fn environment_names(environments: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for environment in environments.iter().rev() {
        for ending in ["local.toml", "toml"] {
            names.extend(ENVIRONMENT_STEMS.map(|stem| format!("{stem}.{environment}.{ending}")));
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
        if let ".mise/config" | ".config/mise/config" = stem {
            names.push(stem.replace("/config", &format!("/{DROP_INS}")));
        }
    }
    names
}

/// mise's variable adds a name, and asdf's replaces the usual one.
fn tool_versions_names(env: &Env) -> Vec<String> {
    let asdf = env.text("ASDF_TOOL_VERSIONS_FILENAME").or_else(|| env.text("ASDF_DEFAULT_TOOL_VERSIONS_FILENAME"));
    let names = [env.text("MISE_DEFAULT_TOOL_VERSIONS_FILENAME"), asdf.or(Some(tool_versions::FILE))];
    names.into_iter().flatten().map(str::to_owned).collect()
}

fn with_drop_ins(path: PathBuf) -> Vec<PathBuf> {
    if !path.ends_with(DROP_INS) {
        return vec![path];
    }
    let counts = |file: &PathBuf| fs::file_name(file).ends_with(".toml") && !fs::file_name(file).starts_with('.');
    fs::list(&path).into_iter().rev().filter(counts).collect()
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

    fn list(&self, key: &str) -> Option<Vec<String>> {
        self.0.iter().find_map(|text| {
            let document = DeTable::parse(text).ok()?;
            let items = document.get_ref().get(key)?.get_ref().as_array()?;
            Some(items.iter().filter_map(|item| item.get_ref().as_str()).map(str::to_owned).collect())
        })
    }
}

/// One of mise's TOML files, or the lock file that narrows what it says.
pub fn read(path: &Path, flavor: Flavor, may_be_locked: bool) -> Result<Option<Request>> {
    let Some(text) = read_text(path)?.filter(|text| text.contains(flavor.command())) else { return Ok(None) };
    let document = parse_toml(&text, path)?;
    let Some(written) = tool(&document, "tools", flavor).and_then(first_version) else { return Ok(None) };
    let alias = |table| tool(&document, table, flavor)?.get("versions")?.get_ref().get(written)?.get_ref().as_str();
    let version = translated(alias("tool_alias").or_else(|| alias("alias")).unwrap_or(written));
    let uses_lock_file = document.get("settings").and_then(|it| it.get_ref().get("lockfile")?.get_ref().as_bool());
    if may_be_locked
        && uses_lock_file != Some(false)
        && Version::parse(version).is_none()
        && let Some(locked) = locked(&lock_file(path), flavor, version)?
    {
        return Ok(Some(locked));
    }
    Ok(Some(Request::in_file(version, path)))
}

fn tool<'a>(document: &'a DeTable, table: &str, flavor: Flavor) -> Option<&'a DeValue<'a>> {
    let tools = document.get(table)?.get_ref().as_table()?;
    tools.iter().find(|(name, _)| is_tool(name.get_ref(), flavor)).map(|(_, value)| value.get_ref())
}

/// `None` for an empty list, which mise passes over. What names no version at all comes out empty.
fn first_version<'a>(value: &'a DeValue) -> Option<&'a str> {
    match value {
        DeValue::String(text) => Some(text),
        DeValue::Float(number) => Some(number.as_str()),
        DeValue::Integer(number) => Some(number.as_str()),
        DeValue::Array(choices) => first_version(choices.first()?.get_ref()),
        DeValue::Table(options) => match options.get("version").or_else(|| options.get("prefix")) {
            Some(version) => first_version(version.get_ref()),
            None if options.contains_key("path") || options.contains_key("ref") => Some("system"),
            None => Some(""),
        },
        _ => Some(""),
    }
}

/// `config.prod.local.toml` has `mise.prod.local.lock` beside it. Drop-ins share one, beside their directory.
fn lock_file(config: &Path) -> PathBuf {
    if let Some(dir) = config.parent().filter(|dir| dir.ends_with(DROP_INS)) {
        return dir.with_file_name("mise.lock");
    }
    let stem = fs::file_name(config).trim_start_matches('.').trim_end_matches(".toml");
    config.with_file_name(format!("mise{}.lock", stem.find('.').map_or("", |dot| &stem[dot..])))
}

fn locked(path: &Path, flavor: Flavor, prefix: &str) -> Result<Option<Request>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    let document = parse_toml(&text, path)?;
    let versions: Vec<&str> = match tool(&document, "tools", flavor) {
        Some(DeValue::Array(entries)) => entries.iter().filter_map(|entry| first_version(entry.get_ref())).collect(),
        entry => entry.and_then(first_version).into_iter().collect(),
    };
    let fits = |version: &&str| prefix == "latest" || version.starts_with(&format!("{prefix}."));
    Ok(versions.into_iter().find(fits).map(|version| Request::in_file(version, path)))
}
