//! The tfenv commands that report, in tfenv's formats.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Tfenv;
use crate::install::Mirror;
use crate::terraform::{Flavor, Version, platform};
use crate::ui;
use crate::version::{Choice, Reason, Resolution, Spec, Want, pin, select};

impl Tfenv<'_> {
    pub(super) fn list(&self) -> Result<()> {
        self.require_any_installed()?;
        let active = self.resolver.resolve().ok().and_then(|resolution| match &resolution.choice {
            Choice::Installed(installed) => Some((installed.version.clone(), set_by(&resolution)?)),
            _ => None,
        });
        for installed in self.resolver.store.list() {
            let (version, arch) = (&installed.version, architecture(&installed.path));
            match active.as_ref().filter(|(active, _)| active == version) {
                Some((_, source)) => ui::print(format_args!("* {version} ({arch}) (set by {source})")),
                None => ui::print(format_args!("  {version} ({arch})")),
            }
        }
        if active.is_none() {
            self.log.info("No default set. Set with 'tfenv use <version>'");
        }
        Ok(())
    }

    pub(super) fn list_remote(&self) -> Result<()> {
        let ctx = self.resolver.ctx;
        let mut releases = Mirror::new(ctx, Flavor::Terraform)?.releases()?;
        // In tfenv the two together give newest first.
        if ctx.env.is_on("TFENV_REVERSE_REMOTE") && !ctx.env.is_on("TFENV_SORT_VERSIONS_REMOTE") {
            releases.reverse();
        }
        releases.iter().for_each(ui::print);
        Ok(())
    }

    pub(super) fn version_name(&self) -> Result<Version> {
        let resolution = self.resolver.resolve()?;
        if let (Choice::Missing(_), None) = (&resolution.choice, set_by(&resolution)) {
            bail!("Version could not be resolved (set by {} or tfenv use <version>)", ui::path(&self.version_file()));
        }
        if let (Choice::Missing(want @ Want::Newest(_)), false) =
            (&resolution.choice, self.resolver.ctx.config.install.auto)
        {
            bail!("No installed versions of terraform matched '{want}'");
        }
        select::version_of(&self.resolver, &resolution.choice)
    }

    pub(super) fn version_file(&self) -> PathBuf {
        let pin_file = pin::nearest_file(self.resolver.ctx, Flavor::Terraform);
        pin_file.map_or_else(|| self.resolver.store.default_file(), |(file, _)| file)
    }

    pub(super) fn min_required(&self) -> Result<()> {
        let choice = self.resolver.choose(&Spec::MinRequired);
        let choice = choice.context("Error: Could not determine required_version based on your terraform sources")?;
        ui::print(select::version_of(&self.resolver, &choice)?);
        Ok(())
    }

    /// `VERSION:REGEX`, where the expression picks the version out of a list.
    pub(super) fn resolve_version(&self, argument: Option<&str>) -> Result<()> {
        match self.requested(argument)? {
            (text, _) if text == "latest" => ui::print(r"latest:^[0-9]\+\.[0-9]\+\.[0-9]\+$"),
            (text, Spec::Matching(_)) => ui::print(ui::inline(&text)),
            (_, spec) => {
                let version = select::version_of(&self.resolver, &self.resolver.choose(&spec)?)?;
                ui::print(format_args!("{version}:^{version}$"));
            }
        }
        Ok(())
    }
}

/// `None` when nothing asks for a version.
fn set_by(resolution: &Resolution) -> Option<String> {
    match &resolution.reason {
        Reason::Pinned(pin) | Reason::Default(pin) => Some(pin.source.to_string()),
        _ => resolution.requirements.first().map(|requirement| ui::path(&requirement.file)),
    }
}

fn architecture(executable: &Path) -> String {
    let platform = platform::of_executable(executable).unwrap_or_default();
    platform.split_once('_').map_or("unknown", |(_, arch)| arch).to_owned()
}
