//! `tfshim use` and `tfshim pin`.

use anyhow::{Context, Result};
use serde_json::json;

use crate::cli::Session;
use crate::install::NotOffered;
use crate::project::modules;
use crate::run::{Notice, Notices};
use crate::terraform::Version;
use crate::ui;
use crate::version::{Choice, Want, fetch, pin};

pub fn set_default(session: &Session, argument: &str) -> Result<()> {
    let resolver = session.resolver();
    let product = session.flavor.product();
    let (written, spec) = if argument == "-" {
        let previous = resolver.store.previous_default()?.context("there is no previous default; name a version")?;
        (previous.text, previous.spec)
    } else {
        (argument.trim().to_owned(), resolver.argument(argument)?)
    };
    let version = match resolver.choose(&spec)? {
        Choice::Installed(installed) => Some(installed.version),
        Choice::Other(_) => None,
        Choice::Missing(want) => {
            let fetched = fetch::release(&resolver, &want, &fetch::announce(&resolver, None));
            Some(fetched.with_context(|| format!("cannot install {product} {want}"))?.installed.version)
        }
    };
    let text = version.as_ref().map_or(written, Version::to_string);
    resolver.store.set_default(&text)?;
    ui::note(format_args!("the default {product} is now {text}"));
    let overridden_by =
        match Notices::printing(|notices| notices.tolerate("this directory's pin is unusable", resolver.pin()))
            .flatten()
        {
            Some(pin) => Some(format!("{} (\"{}\")", pin.source, ui::inline(&pin.text))),
            None => version.and_then(|version| unmet_requirement(session, &version)),
        };
    if let Some(cause) = &overridden_by {
        ui::note(format_args!("here it is overridden by {cause}"));
    }
    if session.json { ui::print_json(&json!({"version": text, "overridden_by": overridden_by})) } else { Ok(()) }
}

pub fn pin(session: &Session, argument: Option<&str>) -> Result<()> {
    let (ctx, flavor) = (&session.ctx, session.flavor);
    let resolver = session.resolver();
    let choice = match argument {
        Some(text) => resolver.choose(&resolver.argument(text)?)?,
        None => resolver.resolve()?.choice,
    };
    // The lower bound of a constraint need not be a release.
    let listed = match &choice {
        Choice::Missing(want @ Want::Oldest(_)) if want.named().is_some() => fetch::best_release(&resolver, want).ok(),
        _ => None,
    };
    let version = listed.map_or_else(|| fetch::version_of(&resolver, &choice), Ok)?;
    if let Choice::Missing(want @ Want::Exact(_)) = &choice
        && resolver.same_on_path(want).is_none()
    {
        match fetch::ensure_offered(&resolver, &version) {
            Err(error) if error.is::<NotOffered>() => {
                return Err(error.context(format!("{} {version} was not pinned", flavor.product())));
            }
            Err(error) => Notice::failed(&format!("{version} may not be installable here"), &error).print(),
            Ok(()) => {}
        }
    }
    let file = ctx.project_dir().join(pin::file_name(flavor));
    pin::write(&file, flavor, &version)?;
    ui::note(format_args!("pinned {} {version} in {}", flavor.product(), ui::path(&file)));
    if let Some(variable) = pin::from_variables(ctx, flavor) {
        ui::note(format_args!("it is overridden by {} for as long as that is set", variable.source));
    }
    if let Some(requirement) = unmet_requirement(session, &version) {
        ui::note(format_args!("warning: {version} does not satisfy {requirement}"));
    }
    if session.json { ui::print_json(&json!({"version": version, "file": file.to_string_lossy()})) } else { Ok(()) }
}

fn unmet_requirement(session: &Session, version: &Version) -> Option<String> {
    let requirements = modules::requirements(&session.ctx, session.flavor, modules::Cache::ReadOnly);
    let unmet = requirements.iter().find(|requirement| !requirement.allows(version))?;
    Some(format!("{} {unmet}", unmet.name()))
}
