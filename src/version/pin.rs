//! The variables and files that name a version.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail};
use toml::de::{DeTable, DeValue};

use super::spec::{FORMS, Spec};
use crate::context::Context;
use crate::terraform::{Flavor, Version};
use crate::{fs, ui};

const SIZE_LIMIT: u64 = fs::MIB;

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

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => f.write_str(name),
            Self::File(path) => f.write_str(&ui::path(path)),
        }
    }
}

impl Pin {
    fn new(text: &str, source: Source) -> Result<Self> {
        // The text is not quoted: the file could be a link to a secret.
        let spec = Spec::parse(text).ok_or_else(|| malformed(&source))?;
        Ok(Self { spec, text: text.trim().to_owned(), source })
    }
}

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

/// The files of other managers, in order of precedence.
fn other_file_names(flavor: Flavor) -> &'static [&'static str] {
    const NAMES: [&str; 4] = [".tfswitchrc", ".tool-versions", "mise.toml", ".mise.toml"];
    match flavor {
        Flavor::Terraform => &NAMES,
        // `.tfswitchrc` does not say which product it means, and the two share version numbers.
        Flavor::Tofu => &NAMES[1..],
    }
}

pub fn from_variables(ctx: &Context, flavor: Flavor) -> Result<Option<Pin>> {
    let names = match flavor {
        Flavor::Terraform => ["TFSHIM_TERRAFORM_VERSION", "TFENV_TERRAFORM_VERSION"],
        Flavor::Tofu => ["TFSHIM_TOFU_VERSION", "TOFUENV_TOFU_VERSION"],
    };
    let set = names.into_iter().find_map(|name| Some((name, ctx.env.get(name)?)));
    set.map(|(name, value)| Pin::new(&value.to_string_lossy(), Source::Variable(name))).transpose()
}

/// The nearest pin at or above the project directory, and then the home directory's.
pub fn from_files(ctx: &Context, flavor: Flavor) -> Result<Option<Pin>> {
    nearest_file(ctx, flavor).map(|(_, pin)| pin).transpose()
}

/// The file that `from_files` reads, even if it is malformed.
pub fn nearest_file(ctx: &Context, flavor: Flavor) -> Option<(PathBuf, Result<Pin>)> {
    let home = ctx.env.home();
    let is_home = |dir: &Path| home.as_deref().is_some_and(|home| fs::resolve(home) == fs::resolve(dir));
    let attempt = |path: PathBuf| read(&path, flavor).transpose().map(|pin| (path, pin));
    let in_dir = |dir: &Path| {
        attempt(dir.join(file_name(flavor))).or_else(|| {
            other_file_names(flavor).iter().find_map(|name| attempt(dir.join(name))).filter(|_| !is_home(dir))
        })
    };
    // tfenv walks up the path that the shell shows, which differs behind a symbolic link.
    let shown = ctx.env.path("PWD").filter(|shown| *shown != ctx.dir && fs::resolve(shown) == ctx.dir);
    let home_pin = || attempt(home.as_ref()?.join(file_name(flavor)));
    let below_home = shown.iter().flat_map(|shown| shown.ancestors()).take_while(|dir| Some(*dir) != home.as_deref());
    below_home.chain(ctx.dir.ancestors()).find_map(in_dir).or_else(home_pin)
}

/// What other managers' files in the home directory say. These are defaults, not pins.
pub fn home_defaults(ctx: &Context, flavor: Flavor) -> impl Iterator<Item = Result<Pin>> {
    let home = ctx.env.home();
    other_file_names(flavor).iter().filter_map(move |name| read(&home.as_ref()?.join(name), flavor).transpose())
}

/// `None` if the file is absent, or is about other tools only.
pub fn read(path: &Path, flavor: Flavor) -> Result<Option<Pin>> {
    // A directory that cannot be searched, such as another account's home, holds no pin.
    if !path.exists() {
        return Ok(None);
    }
    let text = fs::read_text(path, SIZE_LIMIT)?.unwrap_or_default();
    let source = Source::File(path.to_owned());
    let value = match fs::file_name(path) {
        ".tool-versions" => tool_versions(&text, flavor).map(from_other_manager),
        "mise.toml" | ".mise.toml" => {
            mise(&text, flavor).with_context(|| source.to_string())?.as_deref().map(from_other_manager)
        }
        _ => match values(&text).collect::<Vec<_>>()[..] {
            [only] => Some(only.trim_matches(['"', '\'']).to_owned()),
            _ => return Err(malformed(&source)),
        },
    };
    value.map(|value| Pin::new(&value, source)).transpose()
}

/// Writes a pin file, keeping the comments of the one that is there.
pub fn write(path: &Path, flavor: Flavor, version: &Version) -> Result<()> {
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

/// Each line without its comment, if anything is left.
fn values(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).filter_map(|line| line.split('#').next()).map(str::trim).filter(|line| !line.is_empty())
}

/// A plugin's name, also as mise writes it with a backend: `aqua:hashicorp/terraform`.
fn is_tool(name: &str, flavor: Flavor) -> bool {
    let name = name.rsplit([':', '/']).next().unwrap_or(name);
    name == flavor.command() || (flavor == Flavor::Tofu && name == "opentofu")
}

fn tool_versions(text: &str, flavor: Flavor) -> Option<&str> {
    values(text).find_map(|line| {
        let mut words = line.split_whitespace();
        is_tool(words.next()?, flavor).then(|| words.next().unwrap_or_default())
    })
}

fn mise(text: &str, flavor: Flavor) -> Result<Option<String>> {
    fn version<'a>(value: &'a DeValue) -> Option<&'a str> {
        match value {
            DeValue::String(text) => Some(text),
            DeValue::Float(number) => Some(number.as_str()),
            DeValue::Integer(number) => Some(number.as_str()),
            DeValue::Array(choices) => version(choices.first()?.get_ref()),
            DeValue::Table(options) => version(options.get("version").or_else(|| options.get("prefix"))?.get_ref()),
            _ => None,
        }
    }
    if !text.contains(flavor.command()) {
        return Ok(None);
    }
    let document = match DeTable::parse(text) {
        Ok(document) => document.into_inner(),
        Err(error) => {
            let line = text.bytes().take(error.span().map_or(0, |span| span.start)).filter(|b| *b == b'\n').count() + 1;
            bail!("line {line}: {}; fix the TOML there", error.message())
        }
    };
    let tools = document.get("tools").and_then(|tools| tools.get_ref().as_table());
    let entry = tools.into_iter().flatten().find(|(name, _)| is_tool(name.get_ref(), flavor));
    Ok(entry.map(|(_, value)| version(value.get_ref()).unwrap_or_default().to_owned()))
}

/// In asdf and mise `latest:1.5` is a prefix. Forms that only they can resolve are left to their
/// shims on PATH: following `path:` ourselves would let a cloned repository choose the program.
fn from_other_manager(value: &str) -> String {
    if ["ref:", "path:", "sub-"].iter().any(|form| value.starts_with(form)) || value.contains("{{") {
        return "system".to_owned();
    }
    let prefix = value.strip_prefix("latest:").or_else(|| value.strip_prefix("prefix:"));
    prefix.map_or(value, |prefix| prefix.trim_end_matches('.')).to_owned()
}
