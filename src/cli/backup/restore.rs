//! `tfshim backup restore`.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::json;

use super::{diff, find};
use crate::backup::errored::Errored;
use crate::backup::restore::Restore;
use crate::backup::{Snapshot, StateBackup};
use crate::cli::Session;
use crate::lock::Lock;
use crate::run::Notices;
use crate::run::journal::{self, Journal, Run};
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A snapshot's ID or a unique start or end of it, `latest` or `previous`
    id: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Replace a state of another lineage, or take the snapshot of another workspace
    #[arg(long)]
    force: bool,
}

pub fn run(session: &Session, options: &Options) -> Result<()> {
    let (ctx, state) = (&session.ctx, session.state()?);
    let (history, id) = find::snapshot(session, &options.id)?;
    let binary = session.binary_for(&state)?;
    let lock = Lock { ctx, binary: &binary, state: &state }.status();
    if lock.is_locked() {
        bail!("nothing was restored: {}", lock.describe(&state));
    }
    let backup = StateBackup { ctx, binary: &binary, state: &state, command: "backup restore" };
    let restore = Restore::prepare(backup, history.read(&id, &ctx.config)?, options.force)?;
    if history.key() != state.key {
        let Snapshot { state: origin, dir, lineage, .. } = history.describe(&id, &ctx.config);
        let is_kin = restore.current.content.summary().is_some_and(|now| Some(&now.lineage) == lineage.as_ref());
        let (origin, target) = (ui::inline(&origin), &state.label);
        // From another directory it is a project that has moved; from this one, another workspace or file.
        ensure!(
            options.force || is_kin || ctx.dir != std::path::Path::new(&dir),
            "snapshot {id} is of {origin}, not of {target}\n\
             select that workspace, or name that file with --state; to copy it here all the same, add --force"
        );
        ui::note(format_args!("snapshot {id} is of another state, {origin}"));
    }

    let changes = restore.diff.as_ref().map_or(vec!["(the two states cannot be compared)".to_owned()], diff::lines);
    let preview = format!(
        "Restoring snapshot {id} changes {} like this:\n{}\nOnly the state is rewritten: infrastructure is not changed.",
        state.label,
        changes.join("\n")
    );
    if session.json {
        ui::note(preview)
    } else {
        ui::print(preview)
    }
    if !options.yes {
        ui::confirm("Restore it?", "nothing was restored")?;
    }

    let undo = Notices::printing(|notices| restore.keep_current(notices))?;
    let journal = Journal::of(&ctx.paths, &state.key);
    let mut run = Run {
        command: backup.command.to_owned(),
        dir: ctx.dir.to_string_lossy().into_owned(),
        state: state.label.clone(),
        workspace: state.workspace.clone(),
        binary: "tfshim".to_owned(),
        git_commit: journal::git_commit(&ctx.dir),
        before: undo.clone(),
        writes_state: true,
        ..Run::starting_now()
    };
    ui::tolerate("the restore is not in the journal", journal.open(&run));
    let restored = Notices::printing(|notices| restore.carry_out(notices));
    (run.finished, run.exit_code) = (Some(Timestamp::now()), Some(u8::from(restored.is_err())));
    if let (Ok(restored), Some(diff)) = (&restored, &restore.diff) {
        let resources =
            |addresses: &[String]| addresses.iter().filter(|address| !address.starts_with("output.")).collect();
        (run.after, run.added, run.removed) =
            (restored.id().cloned(), resources(&diff.added), resources(&diff.removed));
    }
    ui::tolerate("the restore is not in the journal", journal.close(&run));
    let serial = restored?.summary().map(|summary| summary.serial);

    let own = backup.history();
    undo.as_ref().map(|undo| ui::tolerate("the history was not updated", own.set_previous(Some(undo))));
    if let Some(errored) = Errored::find(ctx).filter(|errored| errored.is_snapshot(&id)) {
        ui::tolerate("the history was not updated", errored.settle(&own));
    }
    if session.json {
        return ui::print_json(&json!({ "restored": id, "serial": serial, "undo": undo, "diff": restore.diff }));
    }
    ui::print(format_args!(
        "Restored, as serial {}. Run a plan to compare it with what exists.",
        serial.unwrap_or_default()
    ));
    undo.inspect(|undo| {
        ui::print(format_args!("To undo this, run: {}", state.tfshim(ctx, &format!("backup restore {undo}"))))
    });
    Ok(())
}
