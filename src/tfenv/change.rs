//! The tfenv commands that change something. Scripts match on these messages, so they are tfenv's.

use anyhow::{Context, Result, bail, ensure};

use super::{Reported, Tfenv};
use crate::install::{NotOffered, Step};
use crate::terraform::{Flavor, Version};
use crate::ui;
use crate::version::{Choice, Spec, Want, fetch, pin};

const NONE_INSTALLED: &str = "No versions available. Please install one with: tfenv install";

impl Tfenv<'_> {
    pub(super) fn install(&self, argument: Option<&str>) -> Result<()> {
        let (text, spec) = self.requested(argument)?;
        if let Spec::OwnBuild(_) = spec {
            ui::print(format_args!("Terraform v{text} is already installed"));
            return Ok(());
        }
        self.fetch(&text, &self.resolver.want(&spec)?).map(drop)
    }

    fn fetch(&self, text: &str, want: &Want) -> Result<Version> {
        let log = &self.log;
        let tell = |version: &Version, step: Step| match step {
            Step::Waiting => log.info(format_args!("Another process is installing Terraform v{version}. Waiting...")),
            Step::Starting => log.info(format_args!("Installing Terraform v{version}")),
            Step::Checksums(url) => log.info(format_args!("Downloading SHA hash file from {url}")),
            Step::Signature(url) => log.info(format_args!("Downloading SHA hash signature file from {url}")),
            Step::Archive(url) => log.info(format_args!("Downloading release tarball from {url}")),
            Step::Verified => log.info("SHA256 hash matched!"),
        };
        let fetched = fetch::release(&self.resolver, want, &tell).map_err(|error| match error.is::<NotOffered>() {
            true => error.context(format!("No versions matching '{}' found in remote", ui::inline(text))),
            false => error,
        })?;
        let version = fetched.installed.version;
        if fetched.is_new {
            log.info(format_args!(
                "Installation of terraform v{version} successful. To make this your default version, run 'tfenv use {version}'"
            ));
        } else {
            ui::print(format_args!("Terraform v{version} is already installed"));
        }
        Ok(version)
    }

    pub(super) fn set_default(&self, argument: Option<&str>) -> Result<()> {
        let (store, log) = (&self.resolver.store, &self.log);
        let (text, spec) = if argument == Some("-") {
            let previous = store.previous_default()?;
            let previous = previous.context("No previous version to switch to. Use tfenv use <version> first.")?;
            log.info(format_args!("Switching to previous version: {}", previous.text));
            (previous.text, previous.spec)
        } else {
            self.requested(argument)?
        };
        let version = match self.resolver.choose(&spec)? {
            Choice::Installed(installed) => installed.version.to_string(),
            Choice::Other(_) if matches!(spec, Spec::OwnBuild(_)) => text,
            _ => {
                let want = self.resolver.want(&spec)?;
                let missing = format!("No installed versions of terraform matched '{}'", ui::inline(&text));
                ensure!(self.resolver.ctx.config.install.auto, "{missing}. Please install one with: tfenv install");
                log.info(format_args!("{missing}. Trying to install a matching version since TFENV_AUTO_INSTALL=true"));
                self.fetch(&text, &want)?.to_string()
            }
        };
        log.info(format_args!("Switching default version to v{version}"));
        store.set_default(&version)?;
        let variable = pin::from_variables(self.resolver.ctx, Flavor::Terraform);
        let file = pin::nearest_file(self.resolver.ctx, Flavor::Terraform).map(|(file, _)| ui::path(&file));
        if let Some(source) = file.or(variable.map(|pin| pin.source.to_string())) {
            log.warn(format_args!(
                "Default version file overridden by {source}, changing the default version has no effect"
            ));
        }
        log.info(format_args!(
            "Default version (when not overridden by .terraform-version or TFENV_TERRAFORM_VERSION) is now: {version}"
        ));
        Ok(())
    }

    pub(super) fn uninstall(&self, arguments: &[String]) -> Result<()> {
        if arguments.is_empty() {
            let pin = self.configured()?;
            let pin = pin.context("No version requested on the command line or in the version file search path.")?;
            return self.uninstall_one(&pin.text);
        }
        let failures = arguments.iter().filter_map(|text| self.uninstall_one(text).err());
        ensure!(failures.map(|error| self.log.error(format_args!("{error:#}"))).count() == 0, Reported);
        Ok(())
    }

    fn uninstall_one(&self, text: &str) -> Result<()> {
        let store = &self.resolver.store;
        // Here tfenv counts prereleases whether they are named or not.
        let installed = match self.resolver.argument(text)? {
            Spec::MinRequired | Spec::LatestAllowed => bail!("{text} is an unsupported option for uninstall"),
            Spec::Matching(pattern) => store.newest(|version| pattern.matches(version)),
            Spec::Range(constraints, _) => store.newest(|version| constraints.allows(version)),
            Spec::Exact(version) => store.find(&version),
            Spec::OwnBuild(path) => bail!("{} cannot be downloaded again; delete it by hand", ui::path(&path)),
            Spec::System => None,
        };
        let installed =
            installed.with_context(|| format!("No versions matching '{}' found in local", ui::inline(text)))?;
        self.log.info(format_args!("Uninstall Terraform v{}", installed.version));
        store.remove(&installed)?;
        self.log.info(format_args!("Terraform v{} is successfully uninstalled", installed.version));
        Ok(())
    }

    pub(super) fn pin(&self) -> Result<()> {
        self.require_any_installed()?;
        let version = self.version_name()?;
        let file = self.resolver.ctx.dir.join(pin::file_name(Flavor::Terraform));
        pin::write(&file, Flavor::Terraform, &version)?;
        self.log.info(format_args!("Pinned version by writing \"{version}\" to {}", ui::path(&file)));
        Ok(())
    }

    pub(super) fn require_any_installed(&self) -> Result<()> {
        let store = &self.resolver.store;
        ensure!(store.newest(|_| true).is_some() || !store.own_builds().is_empty(), NONE_INSTALLED);
        Ok(())
    }
}
