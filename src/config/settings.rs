//! The settings, their defaults, and how each is read from a file or a variable.

use std::path::{Path, PathBuf};

use serde::Serialize;
use toml::de::DeValue;

use crate::env::parse_switch;

pub const KEYS: [&str; 18] = [
    "install.auto",
    "install.terraform_mirror",
    "install.tofu_mirror",
    "install.verify",
    "install.trusted_keys",
    "providers.cache",
    "providers.platforms",
    "providers.unsupported",
    "backups.enabled",
    "backups.required",
    "backups.keep_last",
    "backups.keep_days",
    "backups.max_size",
    "backups.remote",
    "backups.recipients",
    "backups.identity",
    "guard.mode",
    "output.watch",
];

pub const TERRAFORM_RELEASES: &str = "https://releases.hashicorp.com";
pub const TOFU_RELEASES: &str = "https://github.com/opentofu/opentofu/releases/download";

#[derive(Clone, Debug, Serialize)]
pub struct Install {
    pub auto: bool,
    pub terraform_mirror: String,
    pub tofu_mirror: String,
    pub verify: Verify,
    pub trusted_keys: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    Signature,
    Checksum,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Providers {
    pub cache: CacheMode,
    pub platforms: Vec<String>,
    /// Each as `PROVIDER:OS_ARCH`.
    pub unsupported: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheMode {
    #[default]
    Store,
    Hide,
    Off,
}

#[derive(Clone, Debug, Serialize)]
pub struct Backups {
    pub enabled: bool,
    pub required: bool,
    pub keep_last: u64,
    pub keep_days: u64,
    /// In bytes.
    pub max_size: u64,
    pub remote: bool,
    pub recipients: Vec<String>,
    pub identity: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Guard {
    pub mode: GuardMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GuardMode {
    Off,
    #[default]
    Warn,
    Strict,
}

#[derive(Clone, Debug, Serialize)]
pub struct Output {
    /// Whether output to a terminal or a file is read. A pipe is relayed in any case, because it can break.
    pub watch: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self { watch: true }
    }
}

impl Default for Install {
    fn default() -> Self {
        Self {
            auto: true,
            terraform_mirror: TERRAFORM_RELEASES.to_owned(),
            tofu_mirror: TOFU_RELEASES.to_owned(),
            verify: Verify::Signature,
            trusted_keys: Vec::new(),
        }
    }
}

impl Backups {
    pub fn are_off(&self) -> bool {
        !self.enabled && !self.required
    }
}

impl Default for Backups {
    fn default() -> Self {
        Self {
            enabled: true,
            required: false,
            keep_last: 50,
            keep_days: 90,
            max_size: 2_000_000_000,
            remote: true,
            recipients: Vec::new(),
            identity: None,
        }
    }
}

/// What a value should have been. It never quotes the value, which may be a secret.
pub type Expected = &'static str;

/// A value as it was written, with the directories that its paths are relative to.
pub struct Value<'a> {
    pub raw: Raw<'a>,
    pub base: &'a Path,
    pub home: Option<&'a Path>,
}

pub enum Raw<'a> {
    Toml(&'a DeValue<'a>),
    Variable(&'a str),
}

impl super::Config {
    pub(super) fn set(&mut self, key: &str, value: &Value) -> Result<(), Expected> {
        match key {
            "install.auto" => self.install.auto = value.switch()?,
            "install.terraform_mirror" => self.install.terraform_mirror = value.url()?,
            "install.tofu_mirror" => self.install.tofu_mirror = value.url()?,
            "install.verify" => {
                self.install.verify = match value.text()? {
                    "signature" => Verify::Signature,
                    "checksum" => Verify::Checksum,
                    _ => return Err(r#""signature" or "checksum""#),
                }
            }
            "install.trusted_keys" => {
                self.install.trusted_keys = value.list()?.iter().map(|path| value.locate(path)).collect();
            }
            "providers.cache" => {
                self.providers.cache = match value.text()? {
                    "store" => CacheMode::Store,
                    "hide" => CacheMode::Hide,
                    "off" => CacheMode::Off,
                    _ => return Err(r#""store", "hide" or "off""#),
                }
            }
            "providers.platforms" => self.providers.platforms = value.platforms()?,
            "providers.unsupported" => self.providers.unsupported = value.provider_platforms()?,
            "backups.enabled" => self.backups.enabled = value.switch()?,
            "backups.required" => self.backups.required = value.switch()?,
            "backups.keep_last" => self.backups.keep_last = value.number()?,
            "backups.keep_days" => self.backups.keep_days = value.number()?,
            "backups.max_size" => self.backups.max_size = value.size()?,
            "backups.remote" => self.backups.remote = value.switch()?,
            "backups.recipients" => self.backups.recipients = value.list()?,
            "backups.identity" => {
                let path = value.text()?;
                self.backups.identity = (!path.is_empty()).then(|| value.locate(path));
            }
            "guard.mode" => {
                self.guard.mode = match value.text()? {
                    "off" => GuardMode::Off,
                    "warn" => GuardMode::Warn,
                    "strict" => GuardMode::Strict,
                    _ => return Err(r#""off", "warn" or "strict""#),
                }
            }
            "output.watch" => self.output.watch = value.switch()?,
            _ => return Err("a known setting"),
        }
        Ok(())
    }
}

impl Value<'_> {
    fn text(&self) -> Result<&str, Expected> {
        match self.raw {
            Raw::Toml(value) => value.as_str().map(str::trim).ok_or("a string in quotes"),
            Raw::Variable(text) => Ok(text.trim()),
        }
    }

    fn switch(&self) -> Result<bool, Expected> {
        match self.raw {
            Raw::Toml(value) => value.as_bool(),
            Raw::Variable(text) => parse_switch(text),
        }
        .ok_or("true or false")
    }

    fn number(&self) -> Result<u64, Expected> {
        match self.raw {
            Raw::Toml(value) => {
                value.as_integer().and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok())
            }
            Raw::Variable(text) => text.trim().parse().ok(),
        }
        .ok_or("a whole number, 0 or more")
    }

    fn list(&self) -> Result<Vec<String>, Expected> {
        let items = match self.raw {
            Raw::Toml(value) => string_list(value).ok_or(r#"a list of strings, such as ["a", "b"]"#)?,
            Raw::Variable(text) => text.split(',').map(str::to_owned).collect(),
        };
        let items = items.iter().map(|item| item.trim()).filter(|item| !item.is_empty());
        Ok(items.map(str::to_owned).collect())
    }

    fn url(&self) -> Result<String, Expected> {
        let url = self.text()?;
        if !url.contains("://") {
            return Err(r#"a URL, such as "https://mirror.example.com""#);
        }
        Ok(url.trim_end_matches('/').to_owned())
    }

    fn platforms(&self) -> Result<Vec<String>, Expected> {
        let mut platforms = Vec::new();
        for platform in self.list()? {
            if !is_platform(&platform) {
                return Err(r#"a list of OS_ARCH names, such as ["linux_amd64", "darwin_arm64"]"#);
            }
            if !platforms.contains(&platform) {
                platforms.push(platform);
            }
        }
        Ok(platforms)
    }

    fn provider_platforms(&self) -> Result<Vec<String>, Expected> {
        let is_pair = |entry: &String| {
            entry.rsplit_once(':').is_some_and(|(provider, platform)| provider.contains('/') && is_platform(platform))
        };
        let list = self.list().ok().filter(|list| list.iter().all(is_pair));
        list.ok_or(r#"a list of PROVIDER:OS_ARCH pairs, such as ["hashicorp/template:darwin_arm64"]"#)
    }

    fn size(&self) -> Result<u64, Expected> {
        self.number().ok().or_else(|| parse_size(self.text().ok()?)).ok_or(r#"a size, such as "500MB" or "2GB""#)
    }

    fn locate(&self, path: &str) -> PathBuf {
        locate(path, self.base, self.home)
    }
}

pub(super) fn locate(path: &str, base: &Path, home: Option<&Path>) -> PathBuf {
    match (path.strip_prefix("~/"), home) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}

pub(super) fn string_list(value: &DeValue) -> Option<Vec<String>> {
    let items = value.as_array()?.iter();
    items.map(|item| item.get_ref().as_str().map(str::to_owned)).collect()
}

fn parse_size(text: &str) -> Option<u64> {
    let (amount, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor: u64 = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" => 1_000,
        "m" | "mb" => 1_000_000,
        "g" | "gb" => 1_000_000_000,
        "t" | "tb" => 1_000_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        "tib" => 1 << 40,
        _ => return None,
    };
    let amount: f64 = amount.trim().parse().ok()?;
    (amount >= 0.0).then_some((amount * factor as f64) as u64)
}

/// Whether this has the form OS_ARCH, and so is safe as a file name.
pub fn is_platform(text: &str) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_word = |word: &str| (1..=32).contains(&word.len()) && word.bytes().all(is_letter);
    text.split_once('_').is_some_and(|(os, arch)| is_word(os) && is_word(arch))
}
