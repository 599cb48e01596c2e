//! The variables and files that name a version: tfenv's, and those of mise, asdf and tfswitch.

mod entries;
mod mise;
mod search;
mod tfswitch;
mod tool_versions;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use toml::de::DeTable;

pub use search::{defaults, from_variables, in_force, nearest_file, of_other_managers};

use super::spec::{FORMS, Spec};
use crate::terraform::Flavor;
use crate::{config, fs, ui};

const SIZE_LIMIT: u64 = fs::MIB;

/// What a variable or a file says, not yet understood.
#[derive(Clone, Debug)]
pub struct Request {
    pub text: String,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub struct Pin {
    pub spec: Spec,
    /// As written.
    pub text: String,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Variable(&'static str),
    File(PathBuf),
}

impl Source {
    pub fn is_tfenvs_file(&self, flavor: Flavor) -> bool {
        matches!(self, Self::File(path) if path.ends_with(file_name(flavor)))
    }

    pub fn is_tfswitchs_file(&self) -> bool {
        matches!(self, Self::File(path) if tfswitch::FILES.contains(&fs::file_name(path)))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => f.write_str(name),
            Self::File(path) => f.write_str(&ui::path(path)),
        }
    }
}

impl Request {
    fn new(text: &str, source: Source) -> Self {
        Self { text: text.trim().to_owned(), source }
    }

    fn in_file(text: &str, path: &Path) -> Self {
        Self::new(text, Source::File(path.to_owned()))
    }

    pub fn understood(self, parse: impl FnOnce(&str) -> Option<Spec>) -> Result<Pin> {
        let spec = parse(&self.text).ok_or_else(|| match self.text.chars().find_map(fs::Stray::of) {
            Some(stray) => anyhow!("{} does not name one version: it holds {}; {}", self.source, stray.name, stray.fix),
            None => malformed(&self.source),
        })?;
        Ok(Pin { spec, text: self.text, source: self.source })
    }
}

/// The text is not quoted: the file could be a link to a secret.
fn malformed(source: &Source) -> anyhow::Error {
    anyhow!("{source} does not name one version; set it to {FORMS}")
}

/// The file that `pin` writes.
pub fn file_name(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Terraform => ".terraform-version",
        Flavor::Tofu => ".opentofu-version",
    }
}

/// A file in the format that its name implies. `None` if it is absent, or is about other tools only.
pub fn read(path: &Path, flavor: Flavor) -> Result<Option<Pin>> {
    let request = match fs::file_name(path) {
        tool_versions::FILE => tool_versions::read(path, flavor),
        tfswitch::SETTINGS_FILE => tfswitch::setting(path, "version"),
        name if name.ends_with(".toml") => mise::read(path, flavor, &|| true),
        _ => read_plain(path),
    };
    request?.map(|request| request.understood(Spec::parse)).transpose()
}

/// A file that holds one version and nothing else but comments.
pub fn read_plain(path: &Path) -> Result<Option<Request>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    match values(&text).collect::<Vec<_>>()[..] {
        [only] => Ok(Some(Request::in_file(only.trim_matches(['"', '\'']), path))),
        _ => Err(malformed(&Source::File(path.to_owned()))),
    }
}

/// Writes a pin file, keeping the comments of the one that is there.
pub fn write(path: &Path, flavor: Flavor, version: &impl fmt::Display) -> Result<()> {
    // A cloned repository can hold a link to any file of the user's, so only one to a pin is followed.
    if path.is_symlink() && !matches!(read(path, flavor), Ok(Some(_))) {
        return fs::replace_user_file(path, format!("{version}\n").as_bytes());
    }
    let old = fs::read_text(path, SIZE_LIMIT)?.unwrap_or_default();
    let text = match values(&old).collect::<Vec<_>>()[..] {
        [value] => {
            let replace = |line: &str| match values(line).next() {
                Some(_) => line.replacen(value, &version.to_string(), 1) + "\n",
                None => format!("{line}\n"),
            };
            old.lines().map(replace).collect()
        }
        _ => {
            let comments = old.lines().filter(|line| line.trim_start().starts_with('#'));
            comments.map(|line| format!("{line}\n")).collect::<String>() + &format!("{version}\n")
        }
    };
    fs::write_user_file(path, text.as_bytes())
}

fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_text(path, SIZE_LIMIT) {
        // A directory that cannot be searched, such as another account's home, holds no pin.
        Err(_) if !path.exists() => Ok(None),
        text => text,
    }
}

/// Each line without its comment, if anything is left.
fn values(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter_map(|line| line.split('#').next()).map(str::trim).filter(|line| !line.is_empty())
}

fn parse_toml<'a>(text: &'a str, path: &Path) -> Result<DeTable<'a>> {
    match DeTable::parse(text) {
        Ok(document) => Ok(document.into_inner()),
        Err(error) => {
            let (offset, cause) = config::syntax::explain(text, &error);
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            bail!("{}: line {line}: {cause}", ui::path(path))
        }
    }
}
