//! What Terraform says while it selects and fetches providers.

use crate::terraform::Flavor;
use crate::terraform::lockfile::{self, Address, Entries, Entry};

pub fn has_invalid_cli_config(unwrapped: &str) -> bool {
    unwrapped.contains("problems with the CLI configuration")
}

/// Such as `self-signed, key ID 0123ABCD`: what the user is meant to review before trusting a provider.
pub fn signer(unwrapped: &str) -> Option<String> {
    if ["Signature validation was skipped", "(signing skipped)"].iter().any(|sign| unwrapped.contains(sign)) {
        return Some("NOT SIGNED".to_owned());
    }
    let mut remarks = unwrapped.split('(').filter_map(|rest| Some(rest.split_once(')')?.0));
    remarks.find(|remark| remark.contains("signed") && remark.contains("key ID")).map(str::to_owned)
}

pub fn lacks_platform(unwrapped: &str, platform: &str) -> bool {
    let signs = ["is not available for", "package available for your current platform,"];
    signs.iter().any(|sign| unwrapped.contains(&format!("{sign} {platform}")))
}

/// What `providers lock` said. Wording that is not recognised costs a download, and nothing else.
#[derive(Debug, Default)]
pub struct Reply {
    /// On success: the providers that it locked.
    pub locked: Option<Entries>,
    pub fetched: Vec<Address>,
    pub failed: Vec<Address>,
    /// Of the failed, those that only lack a package for the platform.
    pub chosen: Entries,
    pub lacks_modules: bool,
}

impl Reply {
    /// Reads text that has been unwrapped.
    pub fn read(text: &str, flavor: Flavor) -> Self {
        let titles = ["Module not installed", "Module source has changed", "Module version requirements have changed"];
        let mut reply = Self { lacks_modules: titles.iter().any(|title| text.contains(title)), ..Self::default() };
        let words: Vec<&str> = text.split(' ').collect();
        for start in 0..words.len() {
            match words[start..] {
                ["-", "Fetching", name, ..] => reply.fetched.extend(Address::complete(name, flavor)),
                ["-", name, ..] => reply.failed.extend(name.strip_suffix(':').and_then(Address::parse)),
                ["provider", name, version, "is", "not", "available", "for", ..] if lockfile::is_version(version) => {
                    let entry = Entry { version: version.to_owned(), ..Entry::default() };
                    reply.chosen.extend(Address::parse(name).map(|address| (address, entry)));
                }
                _ => {}
            }
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_names_only_well_formed_providers() {
        let text = "- Fetching hashicorp/null 3.2.4 for x_y... - a.test/b/c: provider a.test/b/c 1.0.0-rc1 is not \
                    available for x_y - a.test/b/d: no available releases - ../../x: provider ../../x 1.0.0 is not \
                    available for x_y provider a.test/b/e ../1 is not available for x_y";
        let reply = Reply::read(text, Flavor::Terraform);
        let short = |addresses: &[Address]| addresses.iter().map(Address::short).collect::<Vec<_>>();
        assert_eq!(short(&reply.fetched), ["hashicorp/null"]);
        assert_eq!(short(&reply.failed), ["a.test/b/c", "a.test/b/d"]);
        assert_eq!(reply.chosen.values().map(|entry| entry.version.as_str()).collect::<Vec<_>>(), ["1.0.0-rc1"]);
    }
}
