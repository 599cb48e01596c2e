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
    let at_mirror = unwrapped.contains("does not have a package of") && unwrapped.contains(&format!("for {platform}."));
    at_mirror || signs.iter().any(|sign| unwrapped.contains(&format!("{sign} {platform}")))
}

/// Why a registry or a mirror gave nothing, in words that cannot hold a signed URL or a token.
pub fn cause_of_refusal(unwrapped: &str) -> Option<&'static str> {
    let causes: [(&[&str], _); 5] = [
        (&["x509:"], "its certificate is not trusted"),
        (&["rejected the given authentication", "requires authentication"], "it refused the login"),
        (&["could not connect to", "dial tcp", "proxyconnect", "the request failed"], "it cannot be reached"),
        (&["no available releases match"], "it does not have that version"),
        (&["was not found in any of", "does not have a provider named"], "it does not have that provider"),
    ];
    causes.into_iter().find(|(signs, _)| signs.iter().any(|sign| unwrapped.contains(sign))).map(|(_, cause)| cause)
}

/// The title of the error for a module whose source was understood, but could not be copied.
pub const MODULE_DOWNLOAD_FAILED: &str = "Failed to download module";

/// What `providers lock` said. Wording that is not recognised costs a download, and nothing else.
#[derive(Debug, Default)]
pub struct Reply {
    /// On success: the providers that it locked.
    pub locked: Option<Entries>,
    pub fetched: Vec<Address>,
    pub failed: Vec<Address>,
    /// Of the failed, those that only lack a package for the platform.
    pub chosen: Entries,
    /// Of the failed, those that the source does not have, or not at a version that fits.
    pub absent: Vec<Address>,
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
                ["-", name, ref cause @ ..] => {
                    let address = name.strip_suffix(':').and_then(Address::parse);
                    if let ["no", "available", "releases", ..]
                    | ["provider", _, "was", "not", "found", ..]
                    | ["provider", "registry", _, "does", "not", "have", "a", "provider", ..] = cause
                    {
                        reply.absent.extend(address.clone());
                    }
                    reply.failed.extend(address);
                }
                ["provider", name, version, "is", "not", "available", "for", ..]
                | ["have", "a", "package", "of", name, version, "for", ..]
                    if lockfile::is_version(version) =>
                {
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

    #[test]
    fn a_mirror_names_its_choice_and_what_it_lacks() {
        let text = "- a.test/b/c: provider mirror https://m.test/ does not have a package of a.test/b/c 3.2.4 for x_y \
                    - a.test/b/d: provider a.test/b/d was not found in any of the search locations \
                    - a.test/b/e: failed to query provider mirror https://m.test/ for a.test/b/e: status 500";
        let reply = Reply::read(text, Flavor::Terraform);
        assert_eq!(reply.chosen.values().map(|entry| entry.version.as_str()).collect::<Vec<_>>(), ["3.2.4"]);
        assert_eq!(reply.absent.iter().map(Address::short).collect::<Vec<_>>(), ["a.test/b/d"]);
        assert_eq!(reply.failed.len(), 3);
    }
}
