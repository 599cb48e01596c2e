//! The versions that last applied a state, and what has changed since.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::review::Versioned;
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::{Journal, Milestone, Run};
use crate::project::modules;
use crate::run::{Facts, Notice};
use crate::terraform::state::Summary;
use crate::terraform::version::{Capability, FIRST_OPENTOFU};
use crate::terraform::{Flavor, Version, lockfile};
use crate::ui;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// `Terraform` or `OpenTofu`.
    pub product: String,
    pub version: Option<String>,
    pub providers: BTreeMap<String, String>,
    #[serde(default)]
    pub modules: BTreeMap<String, String>,
}

/// How the versions in use differ from those that a state knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upgrade {
    pub changes: Vec<VersionChange>,
    pub since: Since,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct VersionChange {
    /// As "Terraform 1.5.7 -> 1.9.8".
    pub text: String,
    #[serde(skip)]
    pub of: Versioned,
}

impl Upgrade {
    /// What is worth a note even where it replaces nothing. A module's version is part of the configuration.
    pub fn of_programs(&self) -> Option<Self> {
        let changes: Vec<_> =
            self.changes.iter().filter(|it| !matches!(it.of, Versioned::Module(_))).cloned().collect();
        (!changes.is_empty() && self.since != Since::StateWritten).then_some(Self { changes, since: self.since })
    }
}

/// Where the old versions are known from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Since {
    StateWritten,
    Apply,
    EmptyPlan,
}

impl fmt::Display for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let since = match self.since {
            Since::StateWritten => "the state was last written",
            Since::Apply => "the last apply on this machine",
            Since::EmptyPlan => "the last plan without changes on this machine",
        };
        let changes: Vec<&str> = self.changes.iter().map(|change| change.text.as_str()).collect();
        write!(f, "versions changed since {since}: {}", changes.join(", "))
    }
}

impl Versions {
    pub fn in_use(ctx: &Context, binary: &Binary) -> Self {
        Self {
            product: binary.flavor.product().to_owned(),
            version: binary.version(ctx).map(|version| version.to_string()),
            providers: lockfile::provider_versions(&ctx.dir).unwrap_or_default(),
            modules: modules::versions(ctx),
        }
    }

    /// `file` is the state if it is local: `state pull` rewrites the version in a remote one.
    pub fn upgrade(&self, journal: &Journal, file: Option<&Summary>) -> Option<Upgrade> {
        let (changes, since) = match journal.last(&Milestone::Agreed) {
            Some(run) => {
                let since = if run.command == "plan" { Since::EmptyPlan } else { Since::Apply };
                (self.changes_since(&Self::of_run(&run)), since)
            }
            None => {
                let (old, new) = (file?.terraform_version.as_ref()?, self.version.as_ref()?);
                let text = format!("{} -> {} {new}", ui::inline(old), self.product);
                let change = (old != new).then_some(VersionChange { text, of: Versioned::Terraform });
                (Vec::from_iter(change), Since::StateWritten)
            }
        };
        (!changes.is_empty()).then_some(Upgrade { changes, since })
    }

    pub fn of_run(run: &Run) -> Self {
        let flavor = if run.binary == Flavor::Tofu.command() { Flavor::Tofu } else { Flavor::Terraform };
        Self {
            product: flavor.product().to_owned(),
            version: run.version.clone(),
            providers: run.providers.clone(),
            modules: run.modules.clone(),
        }
    }

    /// Those that the resources are known to agree with.
    pub fn last_agreed(journal: &Journal) -> Option<Self> {
        journal.last(&Milestone::Agreed).as_ref().map(Self::of_run)
    }

    /// A provider or a module that came or went is no change of version.
    pub fn changes_since(&self, last: &Self) -> Vec<VersionChange> {
        let mut changes = Vec::new();
        let mut add = |of, text: String| changes.push(VersionChange { text: ui::inline(&text).into_owned(), of });
        if let (Some(old), Some(new)) = (&last.version, &self.version) {
            if last.product != self.product {
                add(Versioned::Terraform, format!("{} {old} -> {} {new}", last.product, self.product));
            } else if old != new {
                add(Versioned::Terraform, format!("{} {old} -> {new}", self.product));
            }
        }
        // Without the host, which differs between Terraform and OpenTofu.
        let short = |address: &str| address.split_once('/').map_or(address, |(_, name)| name).to_owned();
        for (address, new) in &self.providers {
            let same_name = || last.providers.iter().find(|(old, _)| short(old) == short(address)).map(|(_, old)| old);
            let old = last.providers.get(address).or_else(same_name).filter(|old| *old != new);
            if let Some(old) = old {
                let name = address.rsplit('/').next().unwrap_or_default().to_owned();
                add(Versioned::Provider(name), format!("{} {old} -> {new}", short(address)));
            }
        }
        for (key, new) in &self.modules {
            if let Some(old) = last.modules.get(key).filter(|old| *old != new) {
                let call = format!("module.{}", key.replace('.', ".module."));
                add(Versioned::Module(call.clone()), format!("{call} {old} -> {new}"));
            }
        }
        changes
    }

    /// For a newer version that is about to write this state for the first time.
    pub fn first_write(&self, facts: &Facts) -> Option<Notice> {
        let (flavor, is_remote) = (facts.binary.flavor, facts.state.path().is_none());
        let last = facts.journal().last(&Milestone::Wrote).as_ref().map(Self::of_run);
        // An apply without changes leaves the old version in the file, and was warned already.
        if last.as_ref().is_some_and(|last| last.version == self.version) {
            return None;
        }
        let is_same_product = last.as_ref().is_none_or(|last| last.product == self.product);
        // `state pull` rewrites the version in a remote state.
        let in_file = facts.state.path().and(facts.before.summary()).and_then(|file| file.terraform_version.clone());
        let old = Version::parse(&in_file.or(last.and_then(|last| last.version))?)?;
        let new = Version::parse(self.version.as_ref()?).filter(|new| old < *new)?;
        let mut notice =
            Notice::warning(format!("{} {new} is about to write a state that {old} last wrote.", self.product))
                .with_remedy("Older versions may not read it afterwards.");
        // These refuse any state that bears a later version, and both a pull and a push stamp it with their own.
        if is_remote && !Capability::ReadsLaterStates.is_in(Flavor::Terraform, || Some(old.clone())) {
            notice = notice
                .with_remedy(format_args!("A restore cannot give a remote state back to {}.{}.", old.major, old.minor))
                .with_remedy("To keep a way back, first copy the state in the backend itself.");
        }
        if is_same_product && (flavor == Flavor::Terraform || old >= FIRST_OPENTOFU) {
            let pin = facts.ctx.tfshim(&format!("pin{} {old}", flavor.flag()));
            notice = notice.with_remedy(format_args!("To stay on {old}, run: {pin}"));
        }
        Some(notice)
    }
}
