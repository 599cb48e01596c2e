//! The versions that a mirror's index or directory page names.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::terraform::{Flavor, Version};

#[derive(Deserialize)]
struct HashiCorpIndex {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct OpenTofuIndex {
    versions: Vec<OpenTofuRelease>,
}

#[derive(Deserialize)]
struct OpenTofuRelease {
    id: String,
}

/// Newest first, whatever the order of the page.
pub fn parse(page: &str, flavor: Flavor) -> Vec<Version> {
    let names: Vec<String> = if let Ok(index) = serde_json::from_str::<HashiCorpIndex>(page) {
        index.versions.into_keys().collect()
    } else if let Ok(index) = serde_json::from_str::<OpenTofuIndex>(page) {
        index.versions.into_iter().map(|release| release.id).collect()
    } else {
        let lowercase = page.to_ascii_lowercase();
        let links = lowercase.split("href=").skip(1).filter_map(|rest| linked_name(rest, flavor));
        let plain_text = if page.contains('<') { "" } else { page };
        let lines = plain_text.lines().map(|line| line.trim().trim_end_matches('/'));
        links.chain(lines).map(str::to_owned).collect()
    };
    // A name with build metadata is skipped, because the URL for its plain version would not exist.
    let mut versions: Vec<Version> =
        names.iter().filter(|name| !name.contains('+')).filter_map(|name| Version::parse(name)).collect();
    versions.sort_by(|a, b| b.cmp(a));
    versions.dedup();
    versions
}

/// The directory that a link leads to, if it is one of this listing's own. A server's version in a
/// footer, or in a link to its maker, is not.
fn linked_name(after_href: &str, flavor: Flavor) -> Option<&str> {
    let target = after_href.trim_start_matches(['"', '\'']).split(['"', '\'', ' ', '>', '?', '#']).next()?;
    let mut segments = target.trim_end_matches('/').rsplit('/');
    let name = segments.next()?;
    let is_own = match segments.next() {
        None | Some(".") => true,
        Some(parent) if flavor == Flavor::Terraform => parent == "terraform",
        Some(parent) => {
            name.starts_with('v') && (!target.contains("//") || parent.contains("tofu") || parent == "download")
        }
    };
    is_own.then_some(name)
}
