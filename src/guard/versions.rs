//! The versions that last applied a state, and what has changed since.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::driver::Binary;
use crate::run::journal::Journal;
use crate::run::{Notice, Notices};
use crate::terraform::state::Summary;
use crate::terraform::{Flavor, Version, lockfile};
use crate::ui;

const LAST_APPLY: &str = "last-apply";
const LAST_WRITE: &str = "last-write";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// `Terraform` or `OpenTofu`.
    pub product: String,
    pub version: Option<String>,
    pub providers: BTreeMap<String, String>,
}

/// How the versions in use differ from those that a state knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upgrade {
    /// Each as "Terraform 1.5.7 -> 1.9.8".
    pub changes: Vec<String>,
    /// The state itself names the old version. Otherwise it is that of this machine's last apply.
    pub is_from_state: bool,
}

impl fmt::Display for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let since = if self.is_from_state { "the state was last written" } else { "the last apply on this machine" };
        write!(f, "versions changed since {since}: {}", self.changes.join(", "))
    }
}

impl Versions {
    pub fn in_use(ctx: &Context, binary: &Binary) -> Self {
        Self {
            product: binary.flavor.product().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: lockfile::provider_versions(&ctx.dir).unwrap_or_default(),
        }
    }

    /// `file` is the state if it is local: `state pull` rewrites the version in a remote one.
    pub fn upgrade(&self, journal: &Journal, file: Option<&Summary>) -> Option<Upgrade> {
        let (changes, is_from_state) = match journal.fact(LAST_APPLY) {
            Some(last) => (self.changes_since(&last), false),
            None => {
                let (old, new) = (file?.terraform_version.as_ref()?, self.version.as_ref()?);
                (Vec::from_iter((old != new).then(|| format!("{} -> {} {new}", ui::inline(old), self.product))), true)
            }
        };
        (!changes.is_empty()).then_some(Upgrade { changes, is_from_state })
    }

    /// Each as "Terraform 1.5.7 -> 1.9.8". A provider that came or went is no change of version.
    pub fn changes_since(&self, last: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if let (Some(old), Some(new)) = (&last.version, &self.version) {
            if last.product != self.product {
                changes.push(format!("{} {old} -> {} {new}", last.product, self.product));
            } else if old != new {
                changes.push(format!("{} {old} -> {new}", self.product));
            }
        }
        // Without the host, which differs between Terraform and OpenTofu.
        let short = |address: &str| address.split_once('/').map_or(address, |(_, name)| name).to_owned();
        for (address, new) in &self.providers {
            let same_name = || last.providers.iter().find(|(old, _)| short(old) == short(address)).map(|(_, old)| old);
            let old = last.providers.get(address).or_else(same_name).filter(|old| *old != new);
            changes.extend(old.map(|old| format!("{} {old} -> {new}", short(address))));
        }
        changes.iter().map(|change| ui::inline(change).into_owned()).collect()
    }

    /// `file` is the state if it is local: `state pull` rewrites the version in a remote one.
    pub fn warn_of_first_write(
        &self,
        flavor: Flavor,
        journal: &Journal,
        file: Option<&Summary>,
        notices: &mut Notices,
    ) {
        let last: Option<Self> = journal.fact(LAST_WRITE);
        // An apply without changes leaves the old version in the file, and was warned already.
        if last.as_ref().is_some_and(|last| last.version == self.version) {
            return;
        }
        let is_same_product = last.as_ref().is_none_or(|last| last.product == self.product);
        let writer = file.and_then(|file| file.terraform_version.clone()).or(last.and_then(|last| last.version));
        let parse = |version: &Option<String>| version.as_deref().and_then(Version::parse);
        if let Some((old, new)) = parse(&writer).zip(parse(&self.version)).filter(|(old, new)| old < new) {
            // OpenTofu's releases start at 1.6.
            let can_stay = is_same_product && (flavor == Flavor::Terraform || old >= Version::new(1, 6, 0));
            let advice = can_stay.then(|| format!("; to stay on {old}, run: tfshim pin{} {old}", flavor.flag()));
            notices.push(Notice::warning(format!(
                "{} {new} is about to write a state that {old} last wrote, and older versions may not read \
                 it afterwards{}",
                self.product,
                advice.unwrap_or_default()
            )));
        }
    }

    pub fn record_write(&self, journal: &Journal) -> Result<()> {
        journal.keep_fact(LAST_WRITE, self)
    }

    pub fn record_apply(&self, journal: &Journal) -> Result<()> {
        journal.keep_fact(LAST_APPLY, self)
    }
}
