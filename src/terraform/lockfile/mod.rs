//! The dependency lock file, `.terraform.lock.hcl`.

mod constraints;
mod read;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

pub use constraints::{Constraints, Release};

use super::Flavor;
use crate::{fs, ui};

pub const FILE_NAME: &str = ".terraform.lock.hcl";

/// Once a `cloud` or `remote` backend is initialised, this host name stands for that backend's host.
pub const BACKEND_ALIAS: &str = "localterraform.com";

/// Room for about 700 providers. Nesting is limited by `hcl::parse`.
pub const SIZE_LIMIT: u64 = fs::MIB;

/// Address to version; empty if there is no lock file.
pub fn provider_versions(dir: &Path) -> Result<BTreeMap<String, String>> {
    let providers = LockFile::read(dir)?.unwrap_or_default().providers;
    Ok(providers.into_iter().map(|(address, entry)| (address.to_string(), entry.version)).collect())
}

/// A provider's full address. Each part is safe as a file name and inside an HCL string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        let is_part = |part: &str| {
            let is_allowed = |c: char| c.is_alphanumeric() || "-_.:".contains(c);
            (1..=255).contains(&part.len()) && !part.starts_with('.') && part.chars().all(is_allowed)
        };
        match text.split('/').collect::<Vec<_>>()[..] {
            [host, namespace, name] if [host, namespace, name].into_iter().all(is_part) => {
                Some(Self { host: host.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() })
            }
            _ => None,
        }
    }

    /// An address as people type it, where the host and namespace may be left out.
    pub fn complete(text: &str, flavor: Flavor) -> Option<Self> {
        let text = text.to_lowercase();
        match text.matches('/').count() {
            0 => Self::parse(&format!("{}/hashicorp/{text}", default_host(flavor))),
            1 => Self::parse(&format!("{}/{text}", default_host(flavor))),
            _ => Self::parse(&text),
        }
    }

    /// As messages give it: without a public registry's host.
    pub fn short(&self) -> String {
        if self.is_public() { format!("{}/{}", self.namespace, self.name) } else { self.to_string() }
    }

    pub fn is_public(&self) -> bool {
        [Flavor::Terraform, Flavor::Tofu].map(default_host).contains(&self.host.as_str())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.namespace, self.name)
    }
}

pub fn default_host(flavor: Flavor) -> &'static str {
    match flavor {
        Flavor::Terraform => "registry.terraform.io",
        Flavor::Tofu => "registry.opentofu.org",
    }
}

/// Whether this can be a provider's version, and so is safe as a file name and inside an HCL string.
pub fn is_version(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-+".contains(c);
    text.len() <= 128 && text.starts_with(|c: char| c.is_ascii_digit()) && text.chars().all(is_allowed)
}

/// The hash of an unpacked package. There is one for each platform, and the file does not say which.
pub fn is_h1(hash: &str) -> bool {
    hash.starts_with("h1:")
}

/// The hash of a zip file, as signed by the provider's author.
pub fn is_zh(hash: &str) -> bool {
    hash.starts_with("zh:")
}

pub type Entries = BTreeMap<Address, Entry>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LockFile {
    pub providers: Entries,
    /// Its header says that OpenTofu wrote it.
    pub is_tofus: bool,
    /// Why `init` would not take the file as it is on disk. Writing it again mends these.
    pub faults: Vec<String>,
    /// It holds something from a later Terraform, which writing it again would drop.
    has_unknown_content: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub version: String,
    pub constraints: Option<String>,
    pub hashes: BTreeSet<String>,
}

impl Entry {
    pub fn has_zh(&self) -> bool {
        self.hashes.iter().any(|hash| is_zh(hash))
    }

    pub fn zh_count(&self) -> usize {
        self.hashes.iter().filter(|hash| is_zh(hash)).count()
    }

    /// How many platforms it can cover at most.
    pub fn h1_count(&self) -> usize {
        self.hashes.iter().filter(|hash| is_h1(hash)).count()
    }
}

impl From<Entries> for LockFile {
    fn from(providers: Entries) -> Self {
        Self { providers, ..Self::default() }
    }
}

impl LockFile {
    /// The provider's entry, if it locks this version.
    pub fn entry(&self, address: &Address, version: &str) -> Option<&Entry> {
        self.providers.get(address).filter(|entry| entry.version == version)
    }

    pub fn path(dir: &Path) -> PathBuf {
        dir.join(FILE_NAME)
    }

    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = Self::path(dir);
        let Some(bytes) = fs::read(&path, SIZE_LIMIT)? else {
            return Ok(None);
        };
        Self::from_bytes(&bytes).map(Some).map_err(|error| {
            let cause = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
            anyhow!(
                "{} is not a valid lock file: {cause}; correct it or restore it from version control",
                ui::path(&path)
            )
        })
    }

    /// The file with other entries, and so without its faults.
    #[must_use]
    pub fn with(&self, providers: Entries) -> Self {
        Self { providers, faults: Vec::new(), ..*self }
    }

    /// The bytes that this flavor would write.
    pub fn render(&self, flavor: Flavor) -> String {
        let mut text = format!(
            "# This file is maintained automatically by \"{} init\".\n# Manual edits may be lost in future updates.\n",
            flavor.command()
        );
        for (address, entry) in &self.providers {
            let _ = writeln!(text, "\nprovider \"{address}\" {{");
            let _ = match &entry.constraints {
                Some(constraints) => {
                    writeln!(text, "  version     = \"{}\"\n  constraints = \"{constraints}\"", entry.version)
                }
                None => writeln!(text, "  version = \"{}\"", entry.version),
            };
            if !entry.hashes.is_empty() {
                text.push_str("  hashes = [\n");
                text.extend(entry.hashes.iter().map(|hash| format!("    \"{hash}\",\n")));
                text.push_str("  ]\n");
            }
            text.push_str("}\n");
        }
        text
    }

    pub fn write(&self, dir: &Path, flavor: Flavor) -> Result<()> {
        let path = Self::path(dir);
        ensure!(
            !self.has_unknown_content,
            "{} holds settings that this release of tfshim does not know; upgrade tfshim",
            ui::path(&path)
        );
        // A link is replaced, as Terraform does it, so no other project's file changes.
        fs::replace_user_file(&path, self.render(flavor).as_bytes())
    }
}

/// Whether text can stand between quotes in HCL without escapes.
pub fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte) && !b"\"\\$%".contains(&byte))
}

#[cfg(test)]
mod tests;
