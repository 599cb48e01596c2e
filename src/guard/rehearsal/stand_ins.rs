//! Lets earlier provider versions plan a configuration that asks for later ones.
//!
//! The constraints cannot be changed, for they may lie in any module. But Terraform knows a package's version
//! only by its directory and its hashes. So the earlier package takes that directory, and the hashes are left out.

use std::fmt::Write;

use anyhow::Result;

use super::baseline::{Providers, provider_dir};
use super::{Rehearsal, Trial};
use crate::driver::{Binary, HelperDir, Scratch};
use crate::fs;
use crate::terraform::lockfile::LockFile;

pub struct StandIns<'a> {
    rehearsal: &'a Rehearsal<'a>,
    /// The copy's, as `init` left it.
    lock: LockFile,
    earlier: Providers,
    /// A configuration that requires the earlier versions, and nothing else.
    site: HelperDir,
}

impl<'a> StandIns<'a> {
    /// `None` if the copy has the wanted versions already.
    pub fn needed(rehearsal: &'a Rehearsal<'a>, wanted: &Providers) -> Result<Option<Self>> {
        let copy = rehearsal.ctx();
        let lock = LockFile::read(&copy.dir)?.unwrap_or_default();
        let mut earlier = wanted.clone();
        earlier.retain(|address, version| lock.providers.get(address).is_some_and(|it| it.version != *version));
        if earlier.is_empty() {
            return Ok(None);
        }
        // Beside the copy, because packages are renamed from one into the other.
        let site = HelperDir::empty(copy, Scratch::inside(&rehearsal.copy.file("earlier-providers"))?)?;
        Ok(Some(Self { rehearsal, lock, earlier, site }))
    }

    /// Returns the failure, if they cannot be had.
    pub fn install(&self, binary: &Binary) -> Result<Option<Trial>> {
        let project = self.rehearsal.project;
        let mut required = String::new();
        for (number, (address, version)) in self.earlier.iter().enumerate() {
            let version = crate::terraform::address::quote(version);
            writeln!(required, "p{number} = {{ source = \"{address}\", version = {version} }}")?;
        }
        let text = format!("terraform {{\nrequired_providers {{\n{required}}}\n}}\n");
        fs::write_unsynced(&self.site.path().join("main.tf"), text.as_bytes())?;

        // Where the project's lock file has their hashes, they are checked.
        let mut lock = LockFile::read(&project.dir)?.unwrap_or_default();
        lock.providers.retain(|address, entry| self.earlier.get(address) == Some(&entry.version));
        lock.write(self.site.path(), binary.flavor)?;

        let are_at_hand = self.earlier.iter().all(|(address, it)| provider_dir(project, address).join(it).is_dir());
        let mut options = vec!["-backend=false".into()];
        if are_at_hand {
            options.extend(self.rehearsal.borrowing(binary));
        }
        self.rehearsal.run_init(&self.site.ctx, binary, options)
    }

    pub fn during(&self, binary: &Binary, plan: impl FnOnce() -> Result<Trial>) -> Result<Trial> {
        let copy = &self.rehearsal.ctx().dir;
        let mut unchecked = self.lock.clone();
        for (_, entry) in unchecked.providers.iter_mut().filter(|(address, _)| self.earlier.contains_key(address)) {
            entry.hashes.clear();
        }
        unchecked.write(copy, binary.flavor)?;
        self.exchange_packages()?;
        let trial = plan()?;
        self.exchange_packages()?;
        self.lock.write(copy, binary.flavor)?;
        Ok(trial)
    }

    fn exchange_packages(&self) -> Result<()> {
        let aside = self.site.file("aside");
        for (address, entry) in &self.lock.providers {
            let Some(earlier) = self.earlier.get(address) else { continue };
            let in_copy = provider_dir(self.rehearsal.ctx(), address).join(&entry.version);
            let in_site = provider_dir(&self.site.ctx, address).join(earlier);
            fs_err::rename(&in_copy, &aside)?;
            fs_err::rename(&in_site, &in_copy)?;
            fs_err::rename(&aside, &in_site)?;
        }
        Ok(())
    }
}
