//! `tfshim install` and `tfshim uninstall`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;

use crate::cli::Session;
use crate::version::{Choice, Installed, Resolver, Spec, Want, fetch};
use crate::{fs, ui};

pub fn install(session: &Session, arguments: &[String]) -> Result<()> {
    let resolver = session.resolver();
    let product = session.flavor.product();
    let wants = match arguments {
        [] if resolver.pin()?.is_some_and(|pin| matches!(pin.spec, Spec::OwnBuild(_))) => {
            ui::note("the pin names a build of your own, which is there already");
            Vec::new()
        }
        [] => vec![wanted_here(&resolver)?],
        _ => arguments.iter().map(|text| resolver.want(&resolver.argument(text)?)).collect::<Result<_>>()?,
    };
    let mut report = Vec::new();
    for want in wants {
        let fetched = fetch::release(&resolver, &want, &fetch::announce(&resolver, None))
            .with_context(|| format!("cannot install {product} {want}"))?;
        let Installed { version, path, .. } = &fetched.installed;
        ui::note(format_args!(
            "{product} {version} is {}",
            if fetched.is_new { "installed" } else { "already installed" }
        ));
        report.push(json!({"version": version, "path": path.to_string_lossy(), "downloaded": fetched.is_new}));
    }
    if session.json { ui::print_json(&report) } else { Ok(()) }
}

/// The pin; else a default that is waiting to be installed; else the newest release allowed.
fn wanted_here(resolver: &Resolver) -> Result<Want> {
    if let Some(pin) = resolver.pin()? {
        return resolver.want(&pin.spec).with_context(|| format!("{} asks for {}", pin.source, ui::inline(&pin.text)));
    }
    match resolver.resolve()?.choice {
        Choice::Missing(want) => Ok(want),
        _ => resolver.want(&Spec::LatestAllowed),
    }
}

pub fn parse_days(text: &str) -> Result<u32, &'static str> {
    text.strip_suffix('d').unwrap_or(text).parse().map_err(|_| "give a number of days, such as 90")
}

pub fn uninstall(session: &Session, arguments: &[String], unused_for: Option<u32>, is_dry_run: bool) -> Result<()> {
    let resolver = session.resolver();
    let product = session.flavor.product();
    // All are looked up first, so that a mistyped one removes nothing.
    let mut doomed = match unused_for {
        Some(days) => unused(&resolver, Duration::from_secs(u64::from(days) * 86_400)),
        None => arguments.iter().map(|text| find(&resolver, text)).collect::<Result<_>>()?,
    };
    doomed.sort_by(|a, b| b.version.cmp(&a.version));
    doomed.dedup_by(|a, b| a.version == b.version);
    let mut report = Vec::new();
    for installed in &doomed {
        let size = fs::disk_use(installed.dir());
        if !is_dry_run {
            resolver.store.remove(installed)?;
        }
        let verb = if is_dry_run { "would remove" } else { "removed" };
        ui::note(format_args!("{verb} {product} {} ({})", installed.version, ui::size(size)));
        report.push(json!({"version": installed.version, "path": installed.path.to_string_lossy(), "size": size}));
    }
    if doomed.is_empty() {
        ui::note("no version has been unused for that long");
    }
    if session.json { ui::print_json(&report) } else { Ok(()) }
}

fn find(resolver: &Resolver, text: &str) -> Result<Installed> {
    let spec = resolver.argument(text)?;
    match resolver.look_up(resolver.want(&spec)?) {
        Choice::Installed(installed) if installed.is_inherited && !matches!(spec, Spec::Exact(_)) => {
            let (dir, flag) = (ui::path(installed.dir()), resolver.flavor.flag());
            bail!("{dir} belongs to another manager; to remove it, run: tfshim uninstall{flag} {}", installed.version)
        }
        Choice::Installed(installed) => Ok(installed),
        _ => {
            let flavor = resolver.flavor;
            bail!("{} {} is not installed; see: tfshim list{}", flavor.product(), ui::inline(text), flavor.flag())
        }
    }
}

fn unused(resolver: &Resolver, idle: Duration) -> Vec<Installed> {
    let default = resolver.store.default().ok().flatten().and_then(|pin| resolver.choose(&pin.spec).ok());
    let is_default =
        |it: &Installed| matches!(&default, Some(Choice::Installed(default)) if default.version == it.version);
    let is_idle = |it: &Installed| it.last_used().is_some_and(|time| time.elapsed().is_ok_and(|age| age >= idle));
    resolver.store.list().into_iter().filter(|installed| is_idle(installed) && !is_default(installed)).collect()
}
