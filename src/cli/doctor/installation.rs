//! PATH, the binary, the settings, and other tools that do the same jobs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::{Level, Report};
use crate::cli::{Session, settings};
use crate::context::Context;
use crate::driver::Nature;
use crate::run::Notice;
use crate::shell::{self, Shell};
use crate::terraform::Flavor;
use crate::version::{path_entries, select};
use crate::{backup, fs, providers, ui};

pub fn path(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    for flavor in [Flavor::Terraform, Flavor::Tofu] {
        let name = flavor.command();
        let entries: Vec<_> = path_entries(ctx, flavor).collect();
        let is_linked = shell::linked_names(&ctx.paths).contains(&name);
        let is_expected =
            flavor == session.flavor || is_linked || entries.iter().any(|entry| entry.nature == Nature::Ours);
        let fix = match shell::activation(ctx, Shell::of_user(ctx)) {
            Ok(line) if is_linked => format!("make this the last line of your shell's start-up file: {line}"),
            _ => format!("tfshim setup{}", flavor.flag()),
        };
        let level = if is_expected { Level::Problem } else { Level::Note };
        match entries.first() {
            Some(first) if first.nature == Nature::Ours => {
                report.ok(format!("`{name}` is the shim, at {}", ui::path(&first.path)));
            }
            Some(first) => {
                report.add(level, format!("`{name}` is {}, which shadows the shim", ui::path(&first.path)), fix)
            }
            None if is_linked && !ctx.paths.shims().join(name).exists() => {
                report.add(level, format!("the link `{name}` points to a tfshim that is gone"), "tfshim setup");
            }
            None if is_expected => report.add(level, format!("`{name}` is not on PATH"), fix),
            None => {}
        }
    }
}

pub fn binary(session: &Session, report: &mut Report) {
    let flavor = session.state_flavor();
    match select::explain(&session.ctx, flavor, &Notice::print) {
        Ok(explanation) => match explanation.path {
            Some(path) => report.ok(format!("{} runs here: {}", ui::path(&path), explanation.summary)),
            None => {
                let level = if session.ctx.config.install.auto { Level::Note } else { Level::Problem };
                let fix = format!("{}{}", session.ctx.tfshim("install"), flavor.flag());
                report.add(level, format!("not installed yet: {}", explanation.summary), fix);
            }
        },
        Err(error) => {
            report.add(Level::Problem, format!("no version can be chosen: {error:#}"), "correct the file named above")
        }
    }
}

pub fn settings(session: &Session, report: &mut Report) {
    let (ctx, config) = (&session.ctx, &session.ctx.config);
    for problem in &config.problems {
        report.add(Level::Problem, ui::inline(problem), "correct it, then check with: tfshim config");
    }
    for file in &config.projects {
        if let Some(parts) = settings::untrusted_parts(file) {
            report.add(Level::Note, parts, format!("read it, then run: {}", file.trust_command));
        }
    }
    if let Err(error) = backup::Encryption::as_written(config) {
        let message = format!("snapshots are encrypted to the default key instead: {error:#}");
        report.add(Level::Problem, message, "correct backups.recipients or backups.identity");
    }
    if let Some(remote) = config.unapplied_remote() {
        let message = format!("no backup of remote state can be taken: {}", ui::inline(&remote.reason));
        report.add(Level::Problem, message, "correct backups.remote");
    }
    for (is_off, key) in [(!config.backups.enabled, "backups.enabled"), (!config.backups.remote, "backups.remote")] {
        if is_off {
            report.add(
                Level::Note,
                format!("{key} is false ({})", config.source(key)),
                "remove that setting to have backups",
            );
        }
    }
    if ctx.env.is_on("TFSHIM_DISABLE") {
        report.add(Level::Note, "TFSHIM_DISABLE is set, so nothing is backed up or checked", "unset TFSHIM_DISABLE");
    }
    let trust = config.project().map(|file| {
        format!("; {} {}", ui::path(&file.path), if file.trusted { "is trusted" } else { "needs no trust" })
    });
    report.otherwise(format!("the settings are valid{}", trust.unwrap_or_default()));
}

pub fn managers(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    let others = [Flavor::Terraform, Flavor::Tofu].into_iter().flat_map(|flavor| path_entries(ctx, flavor));
    let managers: BTreeSet<PathBuf> =
        others.filter(|entry| entry.nature == Nature::Manager).map(|entry| entry.path).collect();
    for path in managers {
        let message = format!("{} is another version manager's shim or a wrapper script", ui::path(&path));
        report.add(Level::Note, message, "take its directory off PATH, unless you want tfshim to hand calls to it");
    }
    if let Some(tfenv) = foreign_tfenv(ctx) {
        let message = format!("`tfenv` is {}, whose `use` and `install` may not reach the shim", ui::path(&tfenv));
        report.add(Level::Note, message, "tfshim setup --tfenv");
    }
    report.otherwise("no other version manager is on PATH");
}

fn foreign_tfenv(ctx: &Context) -> Option<PathBuf> {
    let path = which::which_in("tfenv", ctx.env.get("PATH"), ctx.env.cwd()).ok()?;
    (fs::file_name(&fs::resolve(&path)) != "tfshim").then_some(path)
}

pub fn cache(session: &Session, report: &mut Report) {
    for note in providers::health::cache_notes(&session.ctx, session.state_flavor()) {
        report.add(if note.is_problem { Level::Problem } else { Level::Note }, note.message, note.fix);
    }
    report.otherwise("no plugin cache setting conflicts with the shim");
}
