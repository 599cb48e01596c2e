//! `tfshim backup restore`.

use anyhow::{Result, bail};
use serde_json::json;

use super::restore_log::RestoreLog;
use super::{diff, find};
use crate::backup::StateBackup;
use crate::backup::errored::Errored;
use crate::backup::restore::Restore;
use crate::cli::Session;
use crate::lock::Lock;
use crate::process::{self, Deferral};
use crate::run::Notices;
use crate::ui;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A snapshot's ID or a unique start or end of it, `latest` or `previous`
    id: String,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Restore a snapshot that is not known to be of this very state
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
    let restore = Notices::printing(|notices| Restore::prepare(backup, &history, &id, options.force, notices))?;

    let changes = restore.diff.as_ref().map_or(vec!["(the two states cannot be compared)".to_owned()], diff::lines);
    let preview = format!(
        "Restoring snapshot {id} changes {} like this:\n{}\nOnly the state is rewritten: infrastructure is not changed.",
        state.name,
        changes.join("\n")
    );
    if session.json {
        ui::note(preview)
    } else {
        diff::print(&preview)
    }
    let log = RestoreLog::new(ctx, &state, &restore);
    if let Some(warning) = log.warning() {
        warning.print();
    }
    if !options.yes {
        ui::confirm("Restore it?", "nothing was restored")?;
    }

    // A signal takes effect only once the ledger says how far the restore got.
    let _signals = Deferral::until_dropped()?;
    let undo = Notices::printing(|notices| restore.keep_current(notices))?;
    let mut notices = Notices::default();
    let restored = log.carry_out(undo.as_ref(), &mut notices);
    if let Some(written) = restored.as_ref().ok().and_then(|it| it.summary()).filter(|it| !it.is_encrypted) {
        log.update_records(&id, written, &mut notices);
    }
    notices.print();
    if restored.is_err() && process::check_interrupt().is_err() {
        let diff = state.tfshim(ctx, &format!("backup diff {id}"));
        ui::note(format_args!("interrupted; the restore may have been written all the same; to see, run: {diff}"));
    }
    let serial = restored?.summary().map(|summary| summary.serial);

    if let Some(errored) = Errored::find(ctx).filter(|errored| errored.is_snapshot(&id)) {
        notices.tolerate("the history was not updated", errored.settle(&backup.history()));
    }
    notices.print();
    if session.json {
        return ui::print_json(&json!({ "restored": id, "serial": serial, "undo": undo, "diff": restore.diff }));
    }
    ui::print(format_args!(
        "Restored, as serial {}. Run a plan to compare it with what exists.",
        serial.unwrap_or_default()
    ));
    if let Some(undo) = undo {
        let force = if restore.undo_needs_force { " --force" } else { "" };
        ui::print(format_args!("To undo this, run: {}", state.tfshim(ctx, &format!("backup restore {undo}{force}"))));
    }
    Ok(())
}
