//! `tfshim list`, `tfshim list-remote` and `tfshim which`.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::Session;
use crate::run::{Notice, Notices};
use crate::version::select::Explanation;
use crate::version::{Choice, Reason, Source, Spec, fetch, select};
use crate::{fs, ui};

pub fn list(session: &Session) -> Result<()> {
    let resolver = session.resolver();
    let resolution = Notices::printing(|notices| notices.tolerate("no version is active here", resolver.resolve()));
    let default = resolver.store.default().ok().flatten().map(|pin| pin.text);
    let (mut rows, mut report) = (Vec::new(), Vec::new());
    for installed in resolver.store.list() {
        let version = installed.version.to_string();
        let active =
            resolution.as_ref().filter(|it| matches!(&it.choice, Choice::Installed(it) if it.path == installed.path));
        let is_default = default.as_ref() == Some(&version);
        let last_used = installed.last_used().and_then(|time| Timestamp::try_from(time).ok());
        let size = fs::disk_use(installed.dir());
        report.push(json!({
            "version": version,
            "path": installed.path.to_string_lossy(),
            "active": active.is_some(),
            "default": is_default,
            "size": size,
            "last_used": last_used,
        }));
        rows.push(vec![
            format!("{} {version}", if active.is_some() { '*' } else { ' ' }),
            ui::size(size),
            last_used.map_or_else(|| format!("in {}", ui::path(installed.dir())), |it| format!("used {}", ui::ago(it))),
            active.map_or_else(|| if is_default { "the default" } else { "" }.to_owned(), |it| it.why()),
        ]);
    }
    if session.json {
        return ui::print_json(&report);
    }
    let explained = select::explain(&session.ctx, session.flavor, &drop).ok();
    if let Some(Explanation { path: Some(path), summary, .. }) =
        explained.filter(|it| matches!(it.resolution.choice, Choice::Other(_)))
    {
        ui::note(format_args!("{} runs here, which tfshim did not install ({summary})", ui::path(&path)));
    } else if rows.is_empty() {
        let flavor = session.flavor;
        ui::note(format_args!(
            "no {} is installed; get one with: {}{}",
            flavor.product(),
            session.ctx.tfshim("install"),
            flavor.flag()
        ));
    }
    ui::print_table(&rows);
    Ok(())
}

pub fn list_remote(session: &Session, filter: Option<&str>) -> Result<()> {
    let resolver = session.resolver();
    let want = filter.map(|text| resolver.want(&resolver.argument(text)?)).transpose()?;
    let mut releases = fetch::releases(&resolver)?;
    releases.retain(|version| want.iter().all(|want| want.admits(version)));
    if !session.json {
        releases.iter().for_each(ui::print);
        return Ok(());
    }
    let entry = |version| {
        let is_installed = resolver.store.find(version).is_some();
        json!({"version": version, "prerelease": version.is_prerelease(), "installed": is_installed})
    };
    ui::print_json(&releases.iter().map(entry).collect::<Vec<Value>>())
}

pub fn which(session: &Session) -> Result<()> {
    let flavor = session.flavor_here();
    let explanation = select::explain(&session.ctx, flavor, &Notice::print)?;
    let resolution = &explanation.resolution;
    // Only a pin settles the version without the unit's module.
    let is_settled = matches!(&resolution.reason, Reason::Pinned(pin) if !matches!(pin.spec, Spec::LatestAllowed | Spec::MinRequired));
    match session.obstacle() {
        Some(_) if is_settled => {}
        Some((problem, remedy)) if !resolution.requirements.is_empty() => {
            Notice::warning(format_args!("{problem}; its required_version can change this answer"))
                .with_remedy(remedy)
                .print();
        }
        _ => session.require_one_site()?,
    }
    if !session.json {
        match &explanation.path {
            Some(path) => ui::print(ui::path(path)),
            None if session.ctx.config.install.auto => {
                ui::print("not installed yet: the first run installs it, if the mirror has it")
            }
            None => ui::print(format_args!("not installed: run {}{}", session.ctx.tfshim("install"), flavor.flag())),
        }
        ui::print(&explanation.summary);
        if let [_, others @ ..] = &resolution.requirements[..] {
            others.iter().for_each(|requirement| ui::print(format_args!("  {requirement}")));
        }
        return Ok(());
    }
    let (kind, pin) = match &resolution.reason {
        Reason::Pinned(pin) if matches!(pin.source, Source::Variable(_)) => ("variable", Some(pin)),
        Reason::Pinned(pin) => ("pin", Some(pin)),
        Reason::Default(pin) => ("default", Some(pin)),
        Reason::NextOnPath => ("path", None),
        Reason::NewestInstalled => ("newest-installed", None),
        Reason::NewestRelease => ("newest-release", None),
    };
    let requirements = resolution.requirements.iter();
    let requirements =
        requirements.map(|it| json!({"constraint": it.text, "file": it.file.to_string_lossy(), "line": it.line}));
    ui::print_json(&json!({
        "version": explanation.version,
        "path": explanation.path.as_ref().map(|path| path.to_string_lossy()),
        "installed": explanation.path.is_some(),
        "reason": resolution.why(),
        "kind": kind,
        "source": pin.map(|pin| pin.source.to_string()),
        "requested": pin.map(|pin| &pin.text),
        "required_version": requirements.collect::<Vec<Value>>(),
    }))
}
