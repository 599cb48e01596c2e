//! `tfshim lock`.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{Session, Status};
use crate::backup::{Phase, StateBackup};
use crate::lock::{Lock, LockState, LockStatus, breaking};
use crate::run::{Backup, Notices};
use crate::ui::{self, Style};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Say whether the state's lock is free, held or stale, with the evidence
    Status,
    /// Check the lock, back up the state, ask, unlock and verify
    Break {
        /// Do not ask, if the lock is shown to be stale
        #[arg(long, short)]
        yes: bool,
        /// The ID of a lock that is not shown to be stale, instead of typing it
        #[arg(long, value_name = "ID")]
        id: Option<String>,
    },
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    let state = session.state()?;
    let lock = Lock { ctx: &session.ctx, binary: &session.binary_for(&state)?, state: &state };
    let finding = lock.status();
    lock.remember(&finding);
    match command {
        Command::Status if session.json => ui::print_json(&finding)?,
        Command::Status => print_status(&finding, &finding.describe(&state)),
        Command::Break { yes, id } => return break_lock(session, &lock, &finding, yes, id),
    }
    Ok(match finding.state {
        LockState::Free => Status::Fine,
        LockState::Held | LockState::Stale => Status::FoundSomething,
        LockState::Unknown => Status::Failed,
    })
}

fn print_status(finding: &LockStatus, description: &str) {
    let style = match finding.state {
        LockState::Free => Style::Good,
        LockState::Held | LockState::Unknown => Style::Warn,
        LockState::Stale => Style::Bad,
    };
    let mut lines = description.lines();
    // Between words, so that the terminal does not break the lock's ID.
    ui::print_spans(&[style.of(ui::wrapped(2, lines.next().unwrap_or_default()).join("\n  "))]);
    lines.for_each(|line| ui::print(format_args!("  {line}")));
}

fn break_lock(session: &Session, lock: &Lock, finding: &LockStatus, yes: bool, id: Option<String>) -> Result<Status> {
    let is_locked = finding.state != LockState::Free;
    let mut snapshot = None;
    if is_locked {
        if let Err(error) = lock.ensure_breakable(finding) {
            ui::note(finding.describe(lock.state));
            return Err(error);
        }
        let backup = StateBackup { ctx: lock.ctx, binary: lock.binary, state: lock.state, command: "lock break" };
        snapshot =
            Notices::printing(|notices| backup.automatic(Phase::Before, &Backup::NotRead, notices))?.id().cloned();
        ui::note(LockStatus { fix: None, ..finding.clone() }.describe(lock.state));
        get_consent(finding, yes, id)?;
        lock.break_as_agreed(finding)?;
    }
    if session.json {
        ui::print_json(&json!({ "state": LockState::Free, "broken": is_locked, "snapshot": snapshot }))?;
    } else if is_locked {
        ui::print(format_args!("The lock on {} is broken, and now reads as free.", lock.state.name));
        if let Some(id) = snapshot {
            ui::print(format_args!("The state as it stood is snapshot {id}."));
        }
        if finding.state == LockState::Stale {
            let recover = lock.state.tfshim(lock.ctx, "recover --adopt");
            ui::print(format_args!("To adopt what the dead run created and did not save, run: {recover}"));
        } else {
            ui::print("A run that died may have created resources that the state lacks: read the next plan with care.");
        }
    } else {
        ui::print(format_args!("Nothing to break: {}", finding.describe(lock.state).replace('\n', "\n  ")));
    }
    Ok(Status::Fine)
}

fn get_consent(finding: &LockStatus, yes: bool, id: Option<String>) -> Result<()> {
    let holder = finding.holder.clone().unwrap_or_default();
    let token = breaking::token(&holder.info);
    let answer = match id {
        Some(id) => id,
        None if finding.state == LockState::Stale => {
            if !yes {
                ui::confirm("Break this lock?", "nothing was unlocked")?;
            }
            return Ok(());
        }
        None if yes => bail!(
            "nothing was unlocked: --yes covers only a lock that is shown to be stale; if its run is surely over, add: --id={}",
            ui::quote(token)
        ),
        None => {
            let what = if holder.info.id.is_some() { "the lock's ID" } else { "'unknown'" };
            ui::ask(&format!("Breaking the lock of a live run can corrupt the state. To break it, type {what}:"))
                .unwrap_or_default()
        }
    };
    ensure!(answer == token, "nothing was unlocked: that is not the ID of this lock, which is {}", ui::inline(token));
    Ok(())
}
