//! The settings, their defaults, and how each is read from a file or a variable.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde::Serialize;
use toml::de::DeValue;

use crate::env::parse_switch;

pub const REMOTE: &str = "backups.remote";
pub const RECIPIENTS: &str = "backups.recipients";
pub const IDENTITY: &str = "backups.identity";

/// Go builds for fewer than this, and each costs a download for every provider.
const PLATFORM_LIMIT: usize = 64;

pub const KEYS: [&str; 21] = [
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
    REMOTE,
    RECIPIENTS,
    IDENTITY,
    "guard.mode",
    "guard.data",
    "guard.protect",
    "guard.ignore",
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
    /// What lower layers named as the identity.
    #[serde(skip)]
    pub overridden_identities: Vec<PathBuf>,
}

/// The lists hold patterns of addresses, as they were written. Each layer adds to them.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Guard {
    pub mode: GuardMode,
    /// What holds data, beyond the types that are known to.
    pub data: Vec<String>,
    /// What is never destroyed or replaced without a person's yes.
    pub protect: Vec<String>,
    /// What gets no warning.
    pub ignore: Vec<String>,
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

impl Providers {
    pub(super) fn add_platforms(&mut self, mut more: Vec<String>) {
        more.retain(|platform| !self.platforms.contains(platform));
        self.platforms.extend(more);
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
            overridden_identities: Vec::new(),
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
            REMOTE => self.backups.remote = value.switch()?,
            RECIPIENTS => self.backups.recipients = value.recipients()?,
            IDENTITY => {
                let path = value.text()?;
                self.backups.overridden_identities.extend(self.backups.identity.take());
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
            "guard.data" => self.guard.data.extend(value.list()?),
            "guard.protect" => self.guard.protect.extend(value.list()?),
            "guard.ignore" => self.guard.ignore.extend(value.list()?),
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

    /// Blank entries, as from a template with nothing filled in, must not pass for turning encryption off.
    fn recipients(&self) -> Result<Vec<String>, Expected> {
        match (&self.raw, self.list()?) {
            (Raw::Variable(text), _) if text.trim() == "none" => Ok(Vec::new()),
            (_, keys) if !keys.is_empty() => Ok(keys),
            (Raw::Toml(value), keys) if string_list(value).is_some_and(|items| items.is_empty()) => Ok(keys),
            (Raw::Toml(_), _) => Err("a list of age public keys, or [] for no encryption"),
            (Raw::Variable(_), _) => Err("age public keys, or `none` for no encryption"),
        }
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
            if platforms.len() > PLATFORM_LIMIT {
                return Err("a list of at most 64 platforms");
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
        let with_unit = || Some(self.text().ok()?.parse::<ByteSize>().ok()?.as_u64());
        self.number().ok().or_else(with_unit).ok_or(r#"a size, such as "500MB" or "2GB""#)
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

/// Whether this has the form OS_ARCH, and so is safe as a file name.
pub fn is_platform(text: &str) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_word = |word: &str| (1..=32).contains(&word.len()) && word.bytes().all(is_letter);
    text.split_once('_').is_some_and(|(os, arch)| is_word(os) && is_word(arch))
}
