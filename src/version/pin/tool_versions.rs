//! `.tool-versions`, and the spellings of tools and versions that asdf and mise share.

use std::path::Path;

use anyhow::Result;

use super::{Request, Source, read_text, values};
use crate::env::Env;
use crate::terraform::Flavor;

pub const FILE: &str = ".tool-versions";

pub fn read(path: &Path, flavor: Flavor) -> Result<Option<Request>> {
    let text = read_text(path)?.unwrap_or_default();
    let version = values(&text).find_map(|line| {
        let mut words = line.split_whitespace();
        is_tool(words.next()?, flavor).then(|| words.next().unwrap_or_default())
    });
    Ok(version.map(|version| Request::in_file(translated(version), path)))
}

/// What `mise shell` and `asdf shell` set. As in the file, further versions may follow the first.
pub fn from_variables(env: &Env, flavor: Flavor) -> Option<Request> {
    let names = match flavor {
        Flavor::Terraform => ["MISE_TERRAFORM_VERSION", "ASDF_TERRAFORM_VERSION"],
        Flavor::Tofu => ["MISE_OPENTOFU_VERSION", "ASDF_OPENTOFU_VERSION"],
    };
    names.into_iter().find_map(|name| {
        let first = env.text(name)?.split_whitespace().next()?;
        Some(Request::new(translated(first), Source::Variable(name)))
    })
}

/// A plugin's name, also as mise writes it with a backend and options: `github:opentofu/opentofu[bin=tofu]`.
pub fn is_tool(name: &str, flavor: Flavor) -> bool {
    // A language's own packages are never the program.
    if ["npm:", "pipx:", "cargo:", "gem:", "dotnet:", "spm:"].iter().any(|backend| name.starts_with(backend)) {
        return false;
    }
    let name = name.split('[').next().unwrap_or(name);
    let name = name.rsplit([':', '/']).next().unwrap_or(name);
    name == flavor.command() || (flavor == Flavor::Tofu && name == "opentofu")
}

/// In asdf and mise `latest:1.5` is a prefix. Forms that only they can resolve are left to their
/// shims on PATH: following `path:` ourselves would let a cloned repository choose the program.
pub fn translated(version: &str) -> &str {
    let is_template = version.contains("{{") || version.contains("{%");
    if is_template || ["ref:", "tag:", "branch:", "rev:", "path:", "sub-"].iter().any(|form| version.starts_with(form))
    {
        return "system";
    }
    let prefix = version.strip_prefix("latest:").or_else(|| version.strip_prefix("prefix:"));
    prefix.map_or(version, |prefix| prefix.trim_end_matches('.'))
}
