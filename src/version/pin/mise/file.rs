//! What one of mise's TOML files says.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::de::{DeTable, DeValue};

use super::{DROP_INS, OS, arch};
use crate::fs;
use crate::terraform::{Flavor, Version, platform};
use crate::version::pin::tool_versions::{is_tool, translated};
use crate::version::pin::{Request, parse_toml, read_text};

/// One of mise's TOML files, or the lock file that narrows what it says.
pub fn read(path: &Path, flavor: Flavor, may_be_locked: &dyn Fn() -> bool) -> Result<Option<Request>> {
    let Some(text) = read_text(path)?.filter(|text| text.contains(flavor.command())) else { return Ok(None) };
    let document = parse_toml(&text, path)?;
    let Some(written) = tool(&document, "tools", flavor).and_then(first_version) else { return Ok(None) };
    let version = translated(alias(&document, flavor, written).unwrap_or(written));
    if Version::parse(version).is_none()
        && lock_file(path).exists()
        && uses_lock_file(&document).unwrap_or_else(may_be_locked)
        && let Some(locked) = locked(&lock_file(path), flavor, version)?
    {
        return Ok(Some(locked));
    }
    Ok(Some(Request::in_file(version, path)))
}

pub fn alias<'a>(document: &'a DeTable, flavor: Flavor, name: &str) -> Option<&'a str> {
    let in_table = |table| tool(document, table, flavor)?.get("versions")?.get_ref().get(name)?.get_ref().as_str();
    in_table("tool_alias").or_else(|| in_table("alias"))
}

pub fn uses_lock_file(document: &DeTable) -> Option<bool> {
    document.get("settings")?.get_ref().get("lockfile")?.get_ref().as_bool()
}

fn tool<'a>(document: &'a DeTable, table: &str, flavor: Flavor) -> Option<&'a DeValue<'a>> {
    let tools = document.get(table)?.get_ref().as_table()?;
    tools.iter().find(|(name, _)| is_tool(name.get_ref(), flavor)).map(|(_, value)| value.get_ref())
}

/// `None` for an empty list, which mise passes over. What names no version at all comes out empty.
/// Where each choice is for another system, mise leaves the tool to PATH.
fn first_version<'a>(value: &'a DeValue) -> Option<&'a str> {
    match value {
        DeValue::String(text) => Some(text),
        DeValue::Float(number) => Some(number.as_str()),
        DeValue::Integer(number) => Some(number.as_str()),
        DeValue::Array(choices) => {
            let for_here = choices.iter().find(|choice| is_for_this_system(choice.get_ref()));
            first_version(for_here.or(choices.first())?.get_ref())
        }
        DeValue::Table(_) if !is_for_this_system(value) => Some("system"),
        DeValue::Table(options) => match options.get("version").or_else(|| options.get("prefix")) {
            Some(version) => first_version(version.get_ref()),
            None if options.contains_key("path") || options.contains_key("ref") => Some("system"),
            None => Some(""),
        },
        _ => Some(""),
    }
}

/// Goes by the `os` option, whose entries are such as `linux` or `macos/arm64`.
fn is_for_this_system(choice: &DeValue) -> bool {
    let names_it = |entry: &DeValue| {
        let mut parts = entry.as_str().unwrap_or_default().split('/');
        parts.next().is_some_and(|os| [OS, platform::native_os()].contains(&os))
            && parts.all(|name| [arch(), platform::native_arch(), std::env::consts::ARCH].contains(&name))
    };
    match choice.get("os").map(|os| os.get_ref()) {
        None => true,
        Some(DeValue::Array(entries)) => entries.iter().any(|entry| names_it(entry.get_ref())),
        Some(entry) => names_it(entry),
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
