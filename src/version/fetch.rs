//! Gets a wanted release from the mirror into the store.

use anyhow::{Context as _, Result, bail};

use super::{Choice, Installed, Resolver, Want};
use crate::install::{self, Mirror, NotOffered, Step, Target};
use crate::run::Notice;
use crate::terraform::Version;
use crate::ui;

pub struct Fetched {
    pub installed: Installed,
    /// This call installed it.
    pub is_new: bool,
}

/// Installs the mirror's best match, unless that is installed already.
pub fn release(resolver: &Resolver, want: &Want, on_step: &dyn Fn(&Version, Step)) -> Result<Fetched> {
    if let Some(version) = want.named() {
        match exactly(resolver, &version, on_step) {
            // The lower bound of a constraint need not be a release.
            Err(error) if matches!(want, Want::Oldest(_)) && error.is::<NotOffered>() => {}
            outcome => return outcome,
        }
    }
    exactly(resolver, &best_release(resolver, want)?, on_step)
}

/// See `install::ensure_offered`.
pub fn ensure_offered(resolver: &Resolver, version: &Version) -> Result<()> {
    install::ensure_offered(resolver.ctx, &mirror(resolver)?, version)
}

/// Newest first.
pub fn releases(resolver: &Resolver) -> Result<Vec<Version>> {
    mirror(resolver)?.releases()
}

/// The mirror's best match, from its listing.
pub fn best_release(resolver: &Resolver, want: &Want) -> Result<Version> {
    let releases = releases(resolver)?;
    if let Want::Oldest(_) = want {
        resolver.store.remember_releases(&releases);
    }
    let Some(version) = want.pick(&releases) else {
        let fix = resolver.ctx.tfshim(&format!("list-remote{}", resolver.flavor.flag()));
        bail!(NotOffered(format!("no release matches {want}; see what the mirror has with: {fix}")));
    };
    Ok(version)
}

/// The version that a choice comes to. It installs nothing, but may need the mirror's listing.
pub fn version_of(resolver: &Resolver, choice: &Choice) -> Result<Version> {
    match choice {
        Choice::Installed(installed) => Ok(installed.version.clone()),
        Choice::Other(binary) => resolver
            .version_of(binary)
            .with_context(|| format!("{} does not tell its version; name one", ui::path(&binary.path))),
        Choice::Missing(want) => want.named().map_or_else(|| best_release(resolver, want), Ok),
    }
}

/// One notice for an install, and one for a wait.
pub fn announce<'a>(resolver: &Resolver<'a>, why: Option<&str>) -> impl Fn(&Version, Step) + use<'a> {
    let (product, tell) = (resolver.flavor.product(), resolver.tell);
    let why = why.map(|why| format!(" ({why})")).unwrap_or_default();
    move |version, step| match step {
        Step::Waiting => tell(Notice::note(format_args!("waiting for another process to install {product} {version}"))),
        Step::Starting => tell(Notice::note(format_args!("installing {product} {version}{why}"))),
        _ => {}
    }
}

fn exactly(resolver: &Resolver, version: &Version, on_step: &dyn Fn(&Version, Step)) -> Result<Fetched> {
    let store = &resolver.store;
    if let Some(installed) = store.find(version) {
        return Ok(Fetched { installed, is_new: false });
    }
    let path = store.path(version);
    let target = Target { root: &store.root, executable: &path, is_shared: store.is_shared };
    let is_new = install::install(resolver.ctx, &mirror(resolver)?, version, &target, &|step| on_step(version, step))?;
    let is_gone = || format!("{} is gone again; run this once more", ui::path(&path));
    Ok(Fetched { installed: store.find(version).with_context(is_gone)?, is_new })
}

fn mirror(resolver: &Resolver) -> Result<Mirror> {
    Mirror::new(resolver.ctx, resolver.flavor, resolver.tell)
}
