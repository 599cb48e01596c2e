//! The versions that an upgrade starts from. An update bot may have changed the pins already.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::context::Context;
use crate::driver::Binary;
use crate::fs;
use crate::guard::versions::Versions;
use crate::project::{StateRef, datadir};
use crate::terraform::lockfile::{Address, LockFile, Release};
use crate::terraform::state::Content;
use crate::terraform::{Flavor, Version};

/// Versions by provider.
pub type Providers = BTreeMap<Address, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    /// `None` for the binary that is in use.
    pub version: Option<Version>,
    pub providers: Providers,
}

impl Baseline {
    /// The binary in use, and the providers of the lock file.
    pub fn locked(ctx: &Context) -> Result<Self> {
        let entries = LockFile::read(&ctx.dir)?.unwrap_or_default().providers;
        Ok(Self { version: None, providers: entries.into_iter().map(|(it, entry)| (it, entry.version)).collect() })
    }

    /// What the state was last applied with, as far as that is known here.
    pub fn last_applied(ctx: &Context, state: &StateRef, in_use: &Binary) -> Result<Self> {
        let last = Versions::last_agreed(&state.journal(ctx));
        let last = last.filter(|last| last.product == in_use.flavor.product());
        let mut providers = Self::locked(ctx)?.providers;
        for (address, version) in &mut providers {
            let applied = last.as_ref().and_then(|last| last.providers.get(&address.to_string()));
            let earlier = applied.cloned().or_else(|| installed_instead(ctx, address, version));
            *version = earlier.unwrap_or(std::mem::take(version));
        }
        let version = match last {
            Some(last) => last.version,
            // A state does not say which of the two tools wrote it.
            None if in_use.flavor == Flavor::Tofu => None,
            None => state.path().and_then(|file| Content::of_file(file).ok()?.summary()?.terraform_version.clone()),
        };
        let version = version.as_deref().and_then(Version::parse);
        Ok(Self { version: version.filter(|version| in_use.version(ctx).is_some_and(|it| it != *version)), providers })
    }

    pub fn versions(&self, ctx: &Context, binary: &Binary) -> Versions {
        let providers = self.providers.iter().map(|(address, version)| (address.to_string(), version.clone()));
        Versions { providers: providers.collect(), ..Versions::in_use(ctx, binary) }
    }
}

pub fn providers_dir(ctx: &Context) -> PathBuf {
    datadir::path(ctx).join("providers")
}

/// It holds a directory for each installed version.
pub fn provider_dir(ctx: &Context, address: &Address) -> PathBuf {
    providers_dir(ctx).join(address.to_string())
}

/// What the last `init` installed, if the lock file has changed since.
fn installed_instead(ctx: &Context, address: &Address, locked: &str) -> Option<String> {
    let installed = fs::list(&provider_dir(ctx, address));
    let versions = installed.iter().map(|dir| fs::file_name(dir)).filter(|name| Release::parse(name).is_some());
    if versions.clone().any(|version| version == locked) {
        return None;
    }
    versions.max_by_key(|version| Release::parse(version)).map(str::to_owned)
}
