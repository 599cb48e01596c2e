//! Picks the binary for a call, and installs it if it is missing.

use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::{Choice, Resolution, Resolver, fetch};
use crate::context::Context;
use crate::driver::Binary;
use crate::install::NotOffered;
use crate::project::modules::{self, Requirement};
use crate::run::Notice;
use crate::terraform::{Flavor, Version};
use crate::ui;

pub struct Selected {
    pub binary: Binary,
    /// Another manager's shim has handed our own call back to us, so its steps have run already.
    pub has_come_back: bool,
    /// No binary could be had that satisfies the downloaded modules too.
    pub ignores_downloads: bool,
}

/// `tell` gets the news that cannot wait, such as the start of a download.
pub fn select(ctx: &Context, flavor: Flavor, tell: &dyn Fn(Notice)) -> Result<Selected> {
    let resolver = Resolver::new(ctx, flavor, tell);
    let has_come_back = resolver.handoff.has_come_back();
    if !has_come_back && let Some(copy) = &ctx.working_copy {
        copy.remember(&ctx.paths);
        if copy.unit.is_none() {
            tell(unit_not_found(ctx));
        }
    }
    let resolution = resolver.resolve()?;
    let has_downloads = resolution.requirements.iter().any(|requirement| requirement.is_downloaded);
    let can_waive = resolution.requirements.iter().any(Requirement::can_be_waived);
    let mut obtained = obtain(&resolver, resolution);
    if can_waive && obtained.as_ref().is_err_and(|error| error.is::<NotOffered>()) {
        let resolver = Resolver::new(ctx, flavor, tell).waiving_terraforms_constraints();
        obtained = resolver.resolve().and_then(|resolution| obtain(&resolver, resolution)).or(obtained);
    }
    let ignores_downloads = has_downloads && obtained.is_err();
    let (binary, why) = match obtained {
        Err(error) if has_downloads => despite_downloads(resolver, error)?,
        obtained => obtained?,
    };
    let verb = if has_come_back { "the call came back, and goes on to" } else { "a new call goes to" };
    let decision = || format!("{verb} {}: {why}", ui::path(&binary.path));
    if ctx.env.is_on("TFENV_DEBUG") {
        tell(Notice::note(format_args!("debug: {}", decision())));
    } else {
        ui::debug(decision);
    }
    Ok(Selected { binary, has_come_back, ignores_downloads })
}

fn unit_not_found(ctx: &Context) -> Notice {
    let copy = ui::path(&ctx.dir);
    Notice::warning(format_args!("cannot find the Terragrunt unit that {copy} was copied from"))
        .with_remedy("Its version pin and its .tfshim.toml do not apply to this run.")
        .with_remedy(
            "Run Terragrunt once in the unit's own directory, with this download directory; it is then remembered.",
        )
}

/// Chooses without the downloaded modules' constraints, when no binary can meet them. Refusing to run would also
/// stop the `init` that replaces an outdated module, and Terraform checks the constraints anyway.
fn despite_downloads(resolver: Resolver, error: anyhow::Error) -> Result<(Binary, String)> {
    let resolver = resolver.without_downloaded_modules();
    let choice = resolver.resolve()?.choice;
    // A mirror that has just failed is not waited for again.
    if matches!(choice, Choice::Missing(_)) && !error.is::<NotOffered>() {
        return Err(error);
    }
    let why = "the best without the downloaded modules";
    let Ok(binary) = binary_for(&resolver, choice, why) else { return Err(error) };
    (resolver.tell)(resolver.blame_downloads(format_args!("{error:#}")));
    Ok((binary, why.to_owned()))
}

/// After a failed `init`: a module that it has just downloaded may ask for another version.
pub fn retry_advice(ctx: &Context, binary: &Binary) -> Option<Notice> {
    let requirements = modules::requirements(ctx, binary.flavor, modules::Cache::ReadOnly);
    let is_unmet = |it: &&Requirement| binary.version(ctx).is_some_and(|version| !it.allows(&version));
    let unmet = requirements.iter().filter(|it| it.is_downloaded).find(is_unmet)?;
    let next = explain(ctx, binary.flavor, &drop).ok()?;
    // The command is not printed, because its options choose the backend and may hold secrets.
    let advice = format!("a downloaded module requires {unmet}; to go by that, run the same command again");
    (next.path.as_ref() != Some(&binary.path)).then(|| Notice::note(advice))
}

/// The binary for any form of pin, installed if need be.
pub fn select_version(ctx: &Context, flavor: Flavor, spec: &str, tell: &dyn Fn(Notice)) -> Result<Binary> {
    let resolver = Resolver::new(ctx, flavor, tell);
    binary_for(&resolver, resolver.choose(&resolver.argument(spec)?)?, "to rehearse with")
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
pub fn explain(ctx: &Context, flavor: Flavor, tell: &dyn Fn(Notice)) -> Result<Explanation> {
    let resolver = Resolver::read_only(ctx, flavor, tell);
    let mut resolution = resolver.resolve()?;
    if let Choice::Missing(want) = &resolution.choice
        && let Some(binary) =
            if ctx.config.install.auto { resolver.same_on_path(want) } else { resolver.substitute(want) }
    {
        resolution.choice = Choice::Other(binary);
    }
    let (path, version) = match &resolution.choice {
        Choice::Installed(installed) => (Some(installed.path.clone()), Some(installed.version.clone())),
        Choice::Other(binary) => (Some(binary.path.clone()), resolver.version_of(binary)),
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

/// The binary, and why it is that one.
fn obtain(resolver: &Resolver, resolution: Resolution) -> Result<(Binary, String)> {
    let why = resolution.why();
    Ok((binary_for(resolver, resolution.choice, &why)?, why))
}

fn binary_for(resolver: &Resolver, choice: Choice, why: &str) -> Result<Binary> {
    let want = match choice {
        Choice::Installed(installed) => return Ok(resolver.binary(installed)),
        Choice::Other(binary) => return Ok(binary),
        Choice::Missing(want) => want,
    };
    let (ctx, flavor, tell) = (resolver.ctx, resolver.flavor, resolver.tell);
    let wanted = format!("{} {want} ({why})", flavor.product());
    // Pressing Tab must not start a download.
    if !ctx.config.install.auto || ctx.env.get("COMP_LINE").is_some() {
        return resolver.substitute(&want).with_context(|| {
            let version = want.named().map(|version| format!(" {version}")).unwrap_or_default();
            let fix = ctx.tfshim(&format!("install{}{version}", flavor.flag()));
            format!("{wanted} is not installed, and automatic installs are off; run: {fix}")
        });
    }
    if let Some(binary) = resolver.same_on_path(&want) {
        return Ok(binary);
    }
    if let Some(project) =
        ctx.config.projects.iter().find(|file| file.skipped_keys.iter().any(|key| key.starts_with("install.")))
    {
        let (path, trust) = (ui::path(&project.path), &project.trust_command);
        tell(Notice::note(format_args!(
            "the [install] settings in {path} are ignored; if you trust that file, run: {trust}"
        )));
    }
    match fetch::release(resolver, &want, &fetch::announce(resolver, Some(why))) {
        Ok(fetched) => Ok(resolver.binary(fetched.installed)),
        Err(error) => {
            let error = error.context(format!("cannot install {wanted}"));
            let Some(binary) = resolver.substitute(&want) else { return Err(error) };
            let path = ui::path(&binary.path);
            let remedy = format!("running {path}, which matches; to do so at once, set install.auto = false");
            tell(Notice::warning(format_args!("{error:#}")).with_remedy(remedy));
            Ok(binary)
        }
    }
}
