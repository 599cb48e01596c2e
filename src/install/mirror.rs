//! The layout of the vendors' release sites, which mirrors copy.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::credentials::Netrc;
use super::http::{self, Client};
use super::listing;
use super::signature::{HASHICORP_FINGERPRINT, HASHICORP_KEY, Keyring, OPENTOFU_FINGERPRINT};
use crate::config::{TERRAFORM_RELEASES, TOFU_RELEASES};
use crate::context::Context;
use crate::run::Notice;
use crate::terraform::{Flavor, Version};
use crate::{fs, ui};

const LISTING_LIMIT: u64 = 32 * fs::MIB;
const OPENTOFU_INDEX: &str = "https://get.opentofu.org/tofu/api.json";
const OPENTOFU_KEY: &str = "https://get.opentofu.org/opentofu.asc";

pub struct Mirror {
    pub(super) flavor: Flavor,
    pub(super) client: Client,
    /// Without credentials, so that no message can show them.
    base: String,
}

impl Mirror {
    pub fn new(ctx: &Context, flavor: Flavor, tell: &dyn Fn(Notice)) -> Result<Self> {
        let (setting, url) = match flavor {
            Flavor::Terraform => ("install.terraform_mirror", &ctx.config.install.terraform_mirror),
            Flavor::Tofu => ("install.tofu_mirror", &ctx.config.install.tofu_mirror),
        };
        // Whoever set a mirror does not want the public site in its place.
        ensure!(
            !ctx.config.is_unapplied(setting),
            "the setting {setting} is malformed, or its file has changed since it was trusted; see: {}",
            ctx.tfshim("config")
        );
        let (client, base) = Client::for_mirror(&ctx.env, url, Netrc::load(&ctx.env, tell)?, http::STALL_LIMIT)?;
        Ok(Self { flavor, client, base })
    }

    /// Newest first. A caching mirror's index and its directory page go stale apart, so both count.
    pub fn releases(&self) -> Result<Vec<Version>> {
        let (mut releases, mut findings) = (BTreeSet::new(), Vec::new());
        for url in self.listings() {
            if !releases.is_empty() && self.base == TERRAFORM_RELEASES {
                break;
            }
            match self.client.get(&url, LISTING_LIMIT) {
                Ok(Ok(page)) => {
                    releases.extend(listing::parse(&fs::decode(&page), self.flavor));
                    findings.push(format!("{url} names no versions"));
                }
                Ok(Err(absent)) => findings.push(absent.to_string()),
                Err(error) if releases.is_empty() => return Err(error),
                Err(error) => ui::debug(|| format!("going by the index alone: {error:#}")),
            }
        }
        ensure!(
            !releases.is_empty(),
            "the mirror lists no releases: {}; check its address, or name an exact version",
            findings.join(", and ")
        );
        Ok(releases.into_iter().rev().collect())
    }

    /// Where a list of the releases may be, the best first.
    pub fn listings(&self) -> Vec<String> {
        let base = &self.base;
        match self.flavor {
            Flavor::Terraform => vec![format!("{base}/terraform/index.json"), format!("{base}/terraform/")],
            Flavor::Tofu if base == TOFU_RELEASES => vec![OPENTOFU_INDEX.to_owned()],
            Flavor::Tofu => vec![format!("{base}/api.json"), format!("{base}/")],
        }
    }

    pub fn file(&self, version: &Version, name: &str) -> String {
        match self.flavor {
            Flavor::Terraform => format!("{}/terraform/{version}/{name}", self.base),
            Flavor::Tofu => format!("{}/v{version}/{name}", self.base),
        }
    }

    pub(super) fn signature_suffixes(&self) -> &'static [&'static str] {
        match self.flavor {
            // On releases from before April 2021 the plain `.sig` is by a key that was revoked.
            Flavor::Terraform => &[".72D7468F.sig", ".sig"],
            Flavor::Tofu => &[".gpgsig"],
        }
    }

    pub(super) fn add_vendor_key(&self, keys: &mut Keyring, limit: u64) -> Result<()> {
        if self.flavor == Flavor::Terraform {
            return keys.add(HASHICORP_KEY, Some(HASHICORP_FINGERPRINT));
        }
        // The fingerprint is what is trusted, so the key can come from anywhere.
        let mirrored = (self.base != TOFU_RELEASES).then(|| format!("{}/opentofu.asc", self.base));
        let mut findings = Vec::new();
        for url in mirrored.as_deref().into_iter().chain([OPENTOFU_KEY]) {
            let key = self.client.get(url, limit).and_then(|key| key.map_err(|absent| anyhow!("{absent}")));
            match key
                .and_then(|key| keys.add(&key, Some(OPENTOFU_FINGERPRINT)).map_err(|it| it.context(url.to_owned())))
            {
                Ok(()) => return Ok(()),
                Err(error) => findings.push(format!("\n{error:#}")),
            }
        }
        bail!(
            "cannot get OpenTofu's signing key:{}\nadd the signer's key file to install.trusted_keys",
            findings.concat()
        )
    }
}
