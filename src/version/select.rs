//! Picks the binary for a call, and installs it if it is missing.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};

use super::{Choice, Installed, Resolution, Resolver, Spec, Want};
use crate::context::Context;
use crate::driver::Binary;
use crate::install::{self, Mirror, NotOffered, Step, Target};
use crate::project::advice;
use crate::project::modules::{self, Requirement};
use crate::terraform::{Flavor, Version};
use crate::ui;

pub struct Selected {
    pub binary: Binary,
    /// Another manager's shim has handed our own call back to us, so its steps have run already.
    pub has_come_back: bool,
    /// No binary could be had that satisfies the downloaded modules too.
    pub ignores_downloads: bool,
}

pub fn select(ctx: &Context, flavor: Flavor) -> Result<Selected> {
    let resolver = Resolver::new(ctx, flavor);
    let has_come_back = resolver.handoff.has_come_back();
    let resolution = resolver.resolve()?;
    let mut why = resolution.why();
    let has_downloads = resolution.requirements.iter().any(|requirement| requirement.is_installed);
    let obtained = obtain(&resolver, resolution.choice, &why);
    let ignores_downloads = has_downloads && obtained.is_err();
    let binary = match obtained {
        Err(error) if has_downloads => {
            why = "the best without the downloaded modules".to_owned();
            despite_downloads(resolver, error, &why)?
        }
        obtained => obtained?,
    };
    let verb = if has_come_back { "the call came back, and goes on to" } else { "a new call goes to" };
    let decision = || format!("{verb} {}: {why}", ui::path(&binary.path));
    if ctx.env.is_on("TFENV_DEBUG") {
        ui::note(format_args!("debug: {}", decision()));
    } else {
        ui::debug(decision);
    }
    Ok(Selected { binary, has_come_back, ignores_downloads })
}

/// A refusal would also stop the `init` that replaces an outdated module, and Terraform enforces what still holds.
fn despite_downloads(resolver: Resolver, error: anyhow::Error, why: &str) -> Result<Binary> {
    let resolver = resolver.without_downloaded_modules();
    let choice = resolver.resolve()?.choice;
    // A mirror that has just failed is not waited for again.
    if matches!(choice, Choice::Missing(_)) && !error.is::<NotOffered>() {
        return Err(error);
    }
    let Ok(binary) = obtain(&resolver, choice, why) else { return Err(error) };
    let fix = advice::terraform(resolver.ctx, resolver.flavor, "init -upgrade");
    ui::note(format_args!("warning: {error:#}\nif a downloaded module is out of date, run: {fix}"));
    Ok(binary)
}

/// After a failed `init`: a module that it has just downloaded may ask for another version.
pub fn suggest_retry(ctx: &Context, binary: &Binary) {
    let requirements = modules::requirements(ctx, binary.flavor, modules::Cache::ReadOnly);
    let is_unmet = |it: &&Requirement| binary.version(ctx).is_some_and(|version| !it.constraints.allows(&version));
    let Some(unmet) = requirements.iter().filter(|it| it.is_installed).find(is_unmet) else { return };
    let Ok(next) = explain(ctx, binary.flavor) else { return };
    if next.path.as_ref() != Some(&binary.path) {
        // Not spelt out, because its options choose the backend and may hold secrets.
        ui::note(format_args!("a downloaded module requires {unmet}; to go by that, run the same command again"));
    }
}

/// The binary for any form of pin, installed if need be.
pub fn select_version(ctx: &Context, flavor: Flavor, spec: &str) -> Result<Binary> {
    let resolver = Resolver::new(ctx, flavor);
    obtain(&resolver, resolver.choose(&Spec::from_argument(spec)?)?, "asked for on the command line")
}

/// What `select` would do.
pub struct Explanation {
    pub resolution: Resolution,
    /// `None` if it has yet to be installed.
    pub path: Option<PathBuf>,
    /// `None` if only a listing could tell, or if the binary on PATH does not say.
    pub version: Option<Version>,
    /// Such as "Terraform 1.9.8, set by /infra/.terraform-version".
    pub summary: String,
}

/// Uses no network and writes no file. It may run `terraform version` on the next binary on PATH.
pub fn explain(ctx: &Context, flavor: Flavor) -> Result<Explanation> {
    let resolver = Resolver::read_only(ctx, flavor);
    let mut resolution = resolver.resolve()?;
    if let (Choice::Missing(want), false) = (&resolution.choice, ctx.config.install.auto)
        && let Some(binary) = resolver.substitute(want)
    {
        resolution.choice = Choice::OnPath(binary);
    }
    let (path, version) = match &resolution.choice {
        Choice::Installed(installed) => (Some(installed.path.clone()), Some(installed.version.clone())),
        Choice::OnPath(binary) => (Some(binary.path.clone()), resolver.version_of(binary)),
        Choice::Missing(want) => (None, want.named()),
    };
    let name = match (&version, &resolution.choice) {
        (Some(version), _) => version.to_string(),
        (None, Choice::Missing(want)) => want.to_string(),
        (None, _) => "of an unknown version".to_owned(),
    };
    let summary = format!("{} {name}, {}", flavor.product(), resolution.why());
    Ok(Explanation { resolution, path, version, summary })
}

fn obtain(resolver: &Resolver, choice: Choice, why: &str) -> Result<Binary> {
    let want = match choice {
        Choice::Installed(installed) => return Ok(resolver.binary(installed)),
        Choice::OnPath(binary) => return Ok(binary),
        Choice::Missing(want) => want,
    };
    let (ctx, flavor) = (resolver.ctx, resolver.flavor);
    let wanted = format!("{} {want} ({why})", flavor.product());
    // Pressing Tab must not start a download.
    if !ctx.config.install.auto || ctx.env.get("COMP_LINE").is_some() {
        return resolver.substitute(&want).with_context(|| {
            let version = want.named().map(|version| format!(" {version}")).unwrap_or_default();
            let fix = format!("tfshim install{}{version}", flavor.flag());
            format!("{wanted} is not installed, and automatic installs are off; run: {fix}")
        });
    }
    if let Some(project) =
        ctx.config.projects.iter().find(|file| file.skipped_keys.iter().any(|key| key.starts_with("install.")))
    {
        let (path, trust) = (ui::path(&project.path), &project.trust_command);
        ui::note(format_args!("the [install] settings in {path} are ignored; if you trust that file, run: {trust}"));
    }
    match fetch(resolver, &want, &announce(flavor, Some(why))) {
        Ok(fetched) => Ok(resolver.binary(fetched.installed)),
        Err(error) => {
            let error = error.context(format!("cannot install {wanted}"));
            let Some(binary) = resolver.substitute(&want) else { return Err(error) };
            let path = ui::path(&binary.path);
            ui::note(format_args!(
                "warning: {error:#}\nrunning {path}, which matches; to do so at once, set install.auto = false"
            ));
            Ok(binary)
        }
    }
}

pub struct Fetched {
    pub installed: Installed,
    /// This call installed it.
    pub is_new: bool,
}

/// Installs the mirror's best match, unless that is installed already.
pub fn fetch(resolver: &Resolver, want: &Want, tell: &dyn Fn(&Version, Step)) -> Result<Fetched> {
    if let Some(version) = want.named() {
        match fetch_version(resolver, &version, tell) {
            // The lower bound of a constraint need not be a release.
            Err(error) if matches!(want, Want::Oldest(_)) && error.is::<NotOffered>() => {}
            outcome => return outcome,
        }
    }
    fetch_version(resolver, &best_release(resolver, want)?, tell)
}

/// The mirror's best match, from its listing.
pub fn best_release(resolver: &Resolver, want: &Want) -> Result<Version> {
    let releases = Mirror::new(resolver.ctx, resolver.flavor)?.releases()?;
    if let Want::Oldest(_) = want {
        resolver.store.remember_releases(&releases);
    }
    let Some(version) = want.pick(&releases) else {
        let fix = format!("tfshim list-remote{}", resolver.flavor.flag());
        bail!(NotOffered(format!("no release matches {want}; see what the mirror has with: {fix}")));
    };
    Ok(version)
}

fn fetch_version(resolver: &Resolver, version: &Version, tell: &dyn Fn(&Version, Step)) -> Result<Fetched> {
    let store = &resolver.store;
    if let Some(installed) = store.find(version) {
        return Ok(Fetched { installed, is_new: false });
    }
    let path = store.path(version);
    let target = Target { root: &store.root, executable: &path, is_shared: store.is_shared };
    let is_new = install::install(resolver.ctx, resolver.flavor, version, &target, &|step| tell(version, step))?;
    Ok(Fetched {
        installed: store
            .find(version)
            .with_context(|| format!("{} is gone again; run this once more", ui::path(&path)))?,
        is_new,
    })
}

/// One line on stderr for an install, and one for a wait.
pub fn announce(flavor: Flavor, why: Option<&str>) -> impl Fn(&Version, Step) {
    let product = flavor.product();
    let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
    move |version, step| match step {
        Step::Waiting => ui::note(format_args!("waiting for another process to install {product} {version}")),
        Step::Starting => ui::note(format_args!("installing {product} {version}{why}")),
        _ => {}
    }
}

/// The version that a choice comes to. It installs nothing, but may need the mirror's listing.
pub fn version_of(resolver: &Resolver, choice: &Choice) -> Result<Version> {
    match choice {
        Choice::Installed(installed) => Ok(installed.version.clone()),
        Choice::OnPath(binary) => resolver
            .version_of(binary)
            .with_context(|| format!("{} does not tell its version; name one", ui::path(&binary.path))),
        Choice::Missing(want) => want.named().map_or_else(|| best_release(resolver, want), Ok),
    }
}
