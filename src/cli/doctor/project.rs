//! This project's lock file, and what earlier runs have left behind.

use super::{Level, Report};
use crate::backup::errored::Errored;
use crate::backup::{Crashes, Unfinished};
use crate::cli::Session;
use crate::project::backend::NotInitialised;
use crate::project::{StateRef, advice, name};
use crate::providers::check;
use crate::recorder::Records;
use crate::terraform::local_lock;
use crate::terraform::lockfile::LockFile;
use crate::terraform::state::{Content, ERRORED_FILE};
use crate::{importer, ui};

pub fn lock_file(session: &Session, report: &mut Report) {
    let ctx = &session.ctx.at(session.ctx.project_dir());
    for finding in check::with_unchecked(ctx, check::flavor_of(&ctx.dir, session.flavor)) {
        let message = format!("{}: {}", finding.file, finding.message);
        if finding.kind == check::Kind::Unchecked {
            report.add(Level::Note, format!("{message} without the network"), ctx.tfshim("providers check"));
        } else {
            report.add(if finding.mirrored { Level::Note } else { Level::Problem }, message, finding.fix);
        }
    }
    if LockFile::path(&ctx.dir).exists() {
        report.otherwise("the lock file is complete");
    }
}

pub fn runs(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    if let Some((problem, remedy)) = session.obstacle() {
        return report.add(Level::Problem, problem, remedy);
    }
    let named = session.state_file.as_ref().map(|_| session.state());
    let state = match named.unwrap_or_else(|| StateRef::current(ctx)) {
        Ok(state) => state,
        Err(error) => {
            let level = if error.is::<NotInitialised>() { Level::Note } else { Level::Problem };
            return report.add(level, format!("{error:#}"), advice::terraform(ctx, session.flavor, "init"));
        }
    };
    if importer::has_unfinished_run(ctx) {
        let message =
            "an earlier tfshim left a run that did not finish, and its records have not been carried over yet";
        report.add(Level::Problem, message, "tfshim log --all; tfshim doctor");
    }
    let crashes = Crashes::of(ctx, &state);
    let at_rest =
        state.path().filter(|path| crashes.any() && local_lock::holder(path).is_ok_and(|holder| holder.is_none()));
    let content = at_rest.and_then(|path| Content::of_file(path).ok());
    if let Some(damage) = content.and_then(|content| crashes.damage(&content)) {
        report.add(Level::Problem, format!("{}\n{} the command below", damage.text, damage.remedy), damage.command);
    } else if let Some(Unfinished { text, may_have_left_a_lock, advice }) = crashes.unfinished() {
        let commands: Vec<String> = advice.into_iter().map(|(_, command)| command).collect();
        let lock = if may_have_left_a_lock { "it may have left the state locked; " } else { "" };
        report.add(
            Level::Problem,
            format!("{text}\n{lock}the next plan that succeeds clears this"),
            commands.join("; "),
        );
    }
    let whole = state.path().and_then(|path| Content::of_file(path).ok());
    let held = whole.as_ref().and_then(Content::summary).filter(|held| !held.is_encrypted);
    match Records::of(ctx, &state).compare(held) {
        Ok(unsaved) if unsaved.is_empty() => {}
        Ok(unsaved) => {
            let message = format!("an apply did work that is not known to be in the state: {}", unsaved.counts());
            report.add(Level::Problem, message, state.tfshim(ctx, "recover --adopt"));
        }
        Err(error) => report.add(Level::Problem, format!("{error:#}"), state.tfshim(ctx, "recover --forget")),
    }
    let errored = Errored::find(ctx);
    if let Some(errored) = errored.as_ref().filter(|errored| !errored.is_whole()) {
        let (problem, recover) = errored.damage(ctx, &state);
        report.add(Level::Problem, problem, format!("rm {}; {recover}", ui::quote(&errored.path)));
    } else if let Some(errored) = errored {
        let message = format!("{} holds changes that could not be saved to the state", ui::path(&errored.path));
        report.add(
            Level::Problem,
            message,
            advice::terraform(ctx, session.state_flavor(), &format!("state push {ERRORED_FILE}")),
        );
    }
    let elsewhere = ctx.ledger.open_runs().into_iter();
    for open in
        elsewhere.filter(|open| !open.liveness.is_running() && open.run.writes_state && open.run.state != state.label)
    {
        let message = format!("{} on {} did not finish", open.run.command, name::in_a_report(ctx, &open.run));
        report.add(Level::Note, ui::inline(&message), format!("tfshim -C {} doctor", ui::quote(&open.run.dir)));
    }
    report.otherwise(format!("no unfinished run, and no {ERRORED_FILE}"));
}
