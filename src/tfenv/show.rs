//! The tfenv commands that report, in tfenv's formats.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Tfenv;
use crate::terraform::{Flavor, platform};
use crate::ui;
use crate::version::{Choice, Reason, Resolution, Spec, Want, fetch, pin};

impl Tfenv<'_> {
    pub(super) fn list(&self) -> Result<()> {
        self.require_any_installed()?;
        let active =
            self.resolver.resolve().ok().and_then(|resolution| match (&resolution.choice, own_build(&resolution)) {
                (_, Some(name)) => Some((name.to_owned(), set_by(&resolution)?)),
                (Choice::Installed(installed), _) => Some((installed.version.to_string(), set_by(&resolution)?)),
                _ => None,
            });
        let releases = self.resolver.store.list().into_iter().map(|it| (it.version.to_string(), it.path));
        for (name, path) in releases.chain(self.resolver.store.own_builds()) {
            let arch = architecture(&path);
            match active.as_ref().filter(|(active, _)| *active == name) {
                Some((_, source)) => ui::print(format_args!("* {name} ({arch}) (set by {source})")),
                None => ui::print(format_args!("  {name} ({arch})")),
            }
        }
        if active.is_none() {
            self.log.info("No default set. Set with 'tfenv use <version>'");
        }
        Ok(())
    }

    pub(super) fn list_remote(&self) -> Result<()> {
        let ctx = self.resolver.ctx;
        let mut releases = fetch::releases(&self.resolver)?;
        // In tfenv the two together give newest first.
        if ctx.env.is_on("TFENV_REVERSE_REMOTE") && !ctx.env.is_on("TFENV_SORT_VERSIONS_REMOTE") {
            releases.reverse();
        }
        releases.iter().for_each(ui::print);
        Ok(())
    }

    pub(super) fn version_name(&self) -> Result<String> {
        let resolution = self.resolver.resolve()?;
        if let Some(name) = own_build(&resolution) {
            return Ok(name.to_owned());
        }
        if let (Choice::Missing(_), None) = (&resolution.choice, set_by(&resolution)) {
            bail!("Version could not be resolved (set by {} or tfenv use <version>)", ui::path(&self.version_file()));
        }
        if let (Choice::Missing(want @ Want::Newest(_)), false) =
            (&resolution.choice, self.resolver.ctx.config.install.auto)
        {
            bail!("No installed versions of terraform matched '{want}'");
        }
        Ok(fetch::version_of(&self.resolver, &resolution.choice)?.to_string())
    }

    pub(super) fn version_file(&self) -> PathBuf {
        let pin_file = pin::nearest_file(self.resolver.ctx, Flavor::Terraform);
        pin_file.map_or_else(|| self.resolver.store.default_file(), |(file, _)| file)
    }

    pub(super) fn min_required(&self) -> Result<()> {
        let choice = self.resolver.choose(&Spec::MinRequired);
        let choice = choice.context("Error: Could not determine required_version based on your terraform sources")?;
        ui::print(fetch::version_of(&self.resolver, &choice)?);
        Ok(())
    }

    /// `VERSION:REGEX`, where the expression picks the version out of a list.
    pub(super) fn resolve_version(&self, argument: Option<&str>) -> Result<()> {
        match self.requested(argument)? {
            (text, _) if text == "latest" => ui::print(r"latest:^[0-9]\+\.[0-9]\+\.[0-9]\+$"),
            (text, Spec::Matching(_)) => ui::print(ui::inline(&text)),
            (name, Spec::OwnBuild(_)) => ui::print(format_args!("{name}:^{name}$")),
            (_, spec) => {
                let version = fetch::version_of(&self.resolver, &self.resolver.choose(&spec)?)?;
                ui::print(format_args!("{version}:^{version}$"));
            }
        }
        Ok(())
    }
}

/// The name of the user's own build, if that is what runs.
fn own_build(resolution: &Resolution) -> Option<&str> {
    match &resolution.reason {
        Reason::Pinned(pin) | Reason::Default(pin) if matches!(pin.spec, Spec::OwnBuild(_)) => Some(&pin.text),
        _ => None,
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
