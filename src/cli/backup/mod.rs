//! `tfshim backup`.

mod diff;
mod encrypt;
mod find;
mod list;
mod restore;
mod restore_log;
mod values;

use std::io::{self, IsTerminal};
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use serde_json::json;

pub(super) use restore_log::RestoreLog;

use super::{Session, Status};
use crate::backup::keys::Identities;
use crate::backup::retention::{self, Pruned};
use crate::backup::{Damaged, History, Phase, Reader, StateBackup, Upkeep, keychain};
use crate::run::Notices;
use crate::terraform::state::{Content, Flaw};
use crate::ui;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Take a snapshot of the current state now
    Create,
    /// List this state's snapshots, newest first
    List {
        /// Every state's, including projects that were moved or deleted
        #[arg(long)]
        all: bool,
    },
    /// Print a snapshot exactly as it was stored
    Show {
        /// A snapshot's ID or a unique start or end of it, `latest` or `previous`
        id: String,
    },
    /// Show the resources added, removed and changed since a snapshot
    Diff {
        /// The older side
        #[arg(default_value = "previous")]
        id: String,
        /// The newer side [default: the current state]
        other: Option<String>,
        /// Show the values too, except sensitive ones
        #[arg(long)]
        values: bool,
    },
    /// Put a snapshot back as the current state; infrastructure is not changed
    Restore(restore::Options),
    /// Print the secret key that snapshots are encrypted to by default, for safekeeping and for `age -d`
    Key,
    /// Encrypt the snapshots that are still in clear, or encrypt to keys of your own from now on
    Encrypt {
        /// The age public keys to encrypt to [default: those that are set, or else the default key]
        #[arg(value_name = "RECIPIENT")]
        recipients: Vec<String>,
    },
    /// Remove the snapshots that are past the retention settings, of every state
    Prune {
        /// Also those that no longer read back whole
        #[arg(long)]
        damaged: bool,
    },
    /// Remove this state's whole history
    Purge {
        /// Every state's history
        #[arg(long)]
        all: bool,
        /// The history with this key instead, as `list --all` shows it
        #[arg(long, value_name = "KEY", conflicts_with = "all")]
        history: Option<String>,
        /// Only the copies of remote states that `backups.remote = false` no longer allows
        #[arg(long, conflicts_with_all = ["all", "history"])]
        remote: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    let needs_key = matches!(command, Command::Show { .. } | Command::Diff { .. } | Command::Restore(_) | Command::Key);
    if needs_key && io::stdin().is_terminal() && !session.ctx.env.is_automated() {
        keychain::allow_unlock_dialog();
    }
    match command {
        Command::Create => create(session),
        Command::List { all } => list::run(session, all),
        Command::Show { id } => show(session, &id),
        Command::Diff { id, other, values } => diff::run(session, &id, other.as_deref(), values),
        Command::Restore(options) => restore::run(session, &options),
        Command::Key => encrypt::print_key(session),
        Command::Encrypt { recipients } => encrypt::run(session, &recipients),
        Command::Prune { damaged } => prune(session, damaged),
        Command::Purge { all, history, remote, yes } => purge(session, all, history.as_deref(), remote, yes),
    }?;
    Ok(Status::Fine)
}

fn create(session: &Session) -> Result<()> {
    let (ctx, state) = (&session.ctx, session.state()?);
    let backup = StateBackup { ctx, binary: &session.binary_for(&state)?, state: &state, command: "backup create" };
    let taken = Notices::printing(|notices| backup.take(Phase::Manual, notices))?;
    let Some(id) = taken.id().cloned() else {
        let list = state.tfshim(ctx, "backup list");
        let cause = match (taken.content(), state.path()) {
            (Some(Content::Torn(flaw @ Flaw::Marked(_))), Some(path)) => flaw.explain(path),
            (Some(Content::Torn(flaw)), _) => format!("{}; for an earlier version, see: {list}", flaw.cause()),
            (Some(Content::Empty), _) => format!("is empty; for an earlier version, see: {list}"),
            _ => "does not exist yet".to_owned(),
        };
        bail!("there is nothing to back up: {} {cause}", state.name);
    };
    Notices::printing(|notices| {
        notices.tolerate("the history was not tidied", retention::prune(ctx, &[backup.history()]))
    });
    Notices::printing(|notices| Upkeep::start(ctx).finish(notices));
    if session.json {
        return ui::print_json(&list::rows(ctx, &backup.history(), &[id]).first());
    }
    ui::print(id);
    Ok(())
}

fn show(session: &Session, id: &str) -> Result<()> {
    let (history, id) = find::snapshot(session, id)?;
    history.verify(&id, &session.ctx.config)?;
    match io::copy(&mut history.open(&id, &session.ctx.config)?, &mut io::stdout().lock()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn prune(session: &Session, damaged: bool) -> Result<()> {
    let ctx = &session.ctx;
    // A project's own limits reach only its own state.
    let is_project_limit = ["keep_last", "keep_days", "max_size"]
        .iter()
        .any(|key| ctx.config.is_set_by_project(&format!("backups.{key}")));
    let histories =
        if is_project_limit { vec![History::of(&ctx.paths, &session.state()?.id)] } else { History::all(&ctx.paths) };
    let mut pruned = Pruned::default();
    // First, so that a damaged snapshot is not kept in place of a whole one.
    if damaged {
        let identities = Rc::new(Identities::new(&ctx.paths, &ctx.config));
        for history in &History::all(&ctx.paths) {
            let (reader, mut ids) = (Reader::new(history, identities.clone()), history.ids());
            ids.retain(|id| reader.verify(id).is_err_and(|error| error.is::<Damaged>()));
            pruned.remove(history, &ids)?;
        }
    }
    let Pruned { removed, freed } = retention::prune_on_request(ctx, &histories)?;
    report(session, &Pruned { removed: removed + pruned.removed, freed: freed + pruned.freed })
}

fn purge(session: &Session, all: bool, key: Option<&str>, remote: bool, yes: bool) -> Result<()> {
    crate::driver::Scratch::sweep(&session.ctx.paths);
    let mut histories = History::all_with_released(&session.ctx.paths);
    let mut whose = "every state".to_owned();
    if let Some(key) = key {
        histories.retain(|history| history.state().as_str() == key);
        ensure!(!histories.is_empty(), "no history has the key {}; see: tfshim backup list --all", ui::inline(key));
        whose = format!("history {key}");
    } else if remote {
        histories.retain(|history| history.unwanted_remote_state(&session.ctx).is_some());
        whose = ui::count(histories.len(), "remote state");
    } else if !all {
        let state = session.state()?;
        histories.retain(|history| history.state() == state.id);
        whose = state.name;
    }
    let count = histories.iter().map(|history| history.ids().len()).sum();
    let question = format!("This deletes {} of {whose}, for good.", ui::count(count, "snapshot"));
    if count > 0 && !yes {
        ui::confirm(&question, "nothing was deleted")?;
    }
    let mut pruned = Pruned::default();
    histories.iter().try_for_each(|history| retention::purge(history, &mut pruned))?;
    report(session, &pruned)
}

fn report(session: &Session, pruned: &Pruned) -> Result<()> {
    if session.json {
        return ui::print_json(&json!(pruned));
    }
    ui::print(format_args!("Removed {}, freeing {}", ui::count(pruned.removed, "snapshot"), ui::size(pruned.freed)));
    Ok(())
}
