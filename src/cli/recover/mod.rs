//! `tfshim recover`.

mod adopt;
mod killed_run;
mod preview;
mod report;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::{Session, Status};
use crate::backup::errored::Errored;
use crate::backup::{Crashes, StateBackup};
use crate::driver::{Capability, helper_limit};
use crate::process::helper;
use crate::project::StateRef;
use crate::recorder::Records;
use crate::recorder::imports::{self, Import, Owner, Remedies};
use crate::run::{Notice, Notices, Unsaved};
use crate::terraform::state::{Content, Summary};
use crate::ui;
pub(super) use adopt::COMMAND as ADOPT_COMMAND;
use report::{Commands, listing, lists, to_json, with_id};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Put what was created back into the state, after clearing the dead run's lock and mending a torn state
    #[arg(long, conflicts_with_all = ["write", "forget"])]
    adopt: bool,
    /// With --adopt, do not ask
    #[arg(long, short, requires = "adopt")]
    yes: bool,
    /// Put import blocks for what was created into a new file
    #[arg(long, conflicts_with = "forget")]
    write: bool,
    /// Dismiss the list
    #[arg(long)]
    forget: bool,
    /// With --adopt, the variables that the killed apply had besides its files, such as -var NAME=VALUE
    #[arg(last = true, requires = "adopt")]
    plan_args: Vec<OsString>,
}

/// The records, compared with the state as it is now.
struct Comparison<'a> {
    session: &'a Session,
    state: &'a StateRef,
    held: Summary,
    unsaved: Unsaved,
    /// The addresses at which the state has the very object that was destroyed. Any other may be alive.
    surely_gone: Vec<String>,
    /// An apply is under way.
    is_running: bool,
}

/// What `--write` came to.
#[derive(Default)]
struct Written {
    file: Option<PathBuf>,
    commands: Vec<String>,
}

pub fn run(session: &Session, options: &Options) -> Result<Status> {
    let state = session.state()?;
    let read = Records::need_lineage(&session.ctx, &state).then(|| read_and_note_lineage(session, &state));
    let records = Records::of(&session.ctx, &state);
    if options.forget {
        return forget(session, &state, &records);
    }
    if options.adopt {
        return adopt::run(session, &state, &records, options);
    }
    let comparison = Notices::printing(|notices| Comparison::make(session, &state, &records, read, notices))?;
    let remedies = imports::decide(&comparison.unsaved, &comparison.held, &comparison.surely_gone);
    let written = if options.write { Some(comparison.write(&remedies)?) } else { None };
    if session.json {
        let mut json = to_json(&comparison.unsaved);
        if let Some(Written { file, commands }) = written {
            (json["file"], json["commands"]) = (json!(file.as_deref().map(ui::path)), json!(commands));
        }
        ui::print_json(&json)?;
    } else if comparison.unsaved.is_empty() && comparison.is_running {
        ui::print("The applies that have ended left nothing to recover. Run this again when the present one has.");
    } else if comparison.unsaved.is_empty() {
        ui::print(report::nothing_to_recover(&state));
    } else {
        ui::print(comparison.report(&remedies, written.as_ref()).join("\n\n"));
    }
    Ok(if comparison.unsaved.is_empty() { Status::Fine } else { Status::FoundSomething })
}

/// Under new credentials, only the lineage tells which of the states at one address this is.
fn read_and_note_lineage(session: &Session, state: &StateRef) -> Result<Content> {
    let (ctx, binary) = (&session.ctx, session.binary_for(state)?);
    let content = read_state(session, &StateBackup { ctx, binary: &binary, state, command: "recover" })?;
    if let Some(held) = content.summary().filter(|held| !held.lineage.is_empty()) {
        state.journal(ctx).note_lineage(&held.lineage);
    }
    Ok(content)
}

/// Works even if the backend is gone.
fn forget(session: &Session, state: &StateRef, records: &Records) -> Result<Status> {
    let unsaved = records.compare(None).unwrap_or_default();
    if !unsaved.is_empty() && records.may_be_foreign(&session.ctx, state) {
        Notice::warning("this list was made with other backend settings or credentials, so it may be another state's")
            .with_remedy("Keep what is printed here until you have checked.")
            .print();
    }
    if !unsaved.is_empty() && !session.json {
        // In full, for there is no other copy.
        ui::print(lists(&unsaved).join("\n\n") + "\n");
    }
    records.forget()?;
    if session.json {
        ui::print_json(&to_json(&unsaved))?;
    } else if unsaved.is_empty() {
        ui::print("Nothing to dismiss");
    } else {
        ui::print(format_args!("Dismissed the list: {}", unsaved.counts()));
    }
    Ok(Status::Fine)
}

impl<'a> Comparison<'a> {
    /// `read` is the outcome, if the state has been read already.
    fn make(
        session: &'a Session,
        state: &'a StateRef,
        records: &Records,
        read: Option<Result<Content>>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let ctx = &session.ctx;
        let is_running = records.has_live_run();
        let mut comparison = Self {
            session,
            state,
            held: Summary::default(),
            unsaved: records.compare(None)?,
            surely_gone: Vec::new(),
            is_running,
        };
        if is_running {
            notices.push(Notice::note("an apply is running on this state; what it does is left out until it ends"));
        }
        if !ctx.config.output.watch {
            notices.push(Notice::warning(
                "output.watch is false, so applies on a terminal or into a file are not recorded",
            ));
        }
        if !comparison.unsaved.addresses().is_empty() {
            let binary = session.binary_for(state)?;
            let backup = StateBackup { ctx, binary: &binary, state, command: "recover" };
            match read.unwrap_or_else(|| read_state(session, &backup)) {
                Ok(Content::Whole(held)) => {
                    comparison.unsaved = records.compare(Some(&held))?;
                    notices.tolerate("the record was not tidied", records.settle(Some(&held)));
                    let destroyed = records.losses(&held)?.destroyed.into_iter();
                    comparison.surely_gone = destroyed.filter(|old| old.is_certain).map(|old| old.address).collect();
                    comparison.held = held;
                }
                Ok(content) => {
                    let damage = Crashes::of(ctx, state).damage_report(&content);
                    notices.extend(
                        damage.map(|damage| Notice::warning(damage).with_remedy("Then run this command again.")),
                    );
                    comparison.unsaved = records.compare(Some(&comparison.held))?;
                }
                Err(error) => {
                    let unread = Notice::failed(&format!("{} was not read", state.name), &error);
                    notices
                        .push(unread.with_remedy("It may have part of this list; run this again when it can be read."));
                }
            }
        }
        if !comparison.unsaved.is_empty()
            && let Some(errored) = Errored::find(ctx).filter(Errored::is_whole)
        {
            let binary = session.binary_for(state)?;
            errored.report_found(&StateBackup { ctx, binary: &binary, state, command: "recover" }, notices);
        }
        if comparison.unsaved.created.is_empty() {
            notices.extend(imports::spent_files(ctx.project_dir(), &state.label));
        }
        Ok(comparison)
    }

    fn write(&self, remedies: &Remedies) -> Result<Written> {
        let ctx = &self.session.ctx;
        if remedies.imports.is_empty() {
            return Ok(Written::default());
        }
        let binary = self.session.binary()?;
        // Terragrunt copies a unit's files into its working copy, but a file put in the copy may be deleted.
        let lacks_unit = ctx.working_copy.is_some() && ctx.unit().is_none();
        if !binary.can(ctx, Capability::ImportBlocks) || lacks_unit {
            let commands = Commands::new(self.session, self.state);
            let command = |Import { address, id }: &Import| commands.import(address, Some(id));
            return Ok(Written { file: None, commands: remedies.imports.iter().map(command).collect() });
        }
        let declared = imports::declared(ctx.project_dir(), binary.flavor);
        let mut missing = remedies.imports.clone();
        missing.retain(|import| !declared.contains(import.address));
        if missing.is_empty() {
            return Ok(Written::default());
        }
        Ok(Written {
            file: Some(imports::write(
                ctx.project_dir(),
                &missing,
                &Owner { label: &self.state.label, lineage: Some(&self.held.lineage) },
            )?),
            commands: Vec::new(),
        })
    }

    /// Paragraphs: the lists, and then what to do.
    fn report(&self, remedies: &Remedies, written: Option<&Written>) -> Vec<String> {
        let (commands, unsaved) = (Commands::new(self.session, self.state), &self.unsaved);
        let mut paragraphs = lists(unsaved);
        let adopt = |heading| listing(heading, [commands.recover("--adopt")]);
        if let Some(written) = written {
            if !self.surely_gone.is_empty() {
                let first = if remedies.remove_first.is_empty() { "Take" } else { "Before any import, take" };
                let removal =
                    commands.terraform("state rm", &Vec::from_iter(self.surely_gone.iter().map(ui::quote)).join(" "));
                paragraphs.extend(listing(&format!("{first} what was destroyed out of the state:"), [removal]));
            }
            paragraphs.extend(written.instructions().into_iter().filter(|_| !remedies.imports.is_empty()));
            if self.surely_gone.len() < unsaved.destroyed.len() || !unsaved.half_provisioned.is_empty() {
                paragraphs.extend(adopt("No import mends what the state has wrong. To check that, and mend it:"));
            }
        } else if unsaved.addresses().len() > unsaved.created_again.len() {
            paragraphs.extend(adopt("To bring the state up to date, so that nothing is created twice:"));
        }
        let duplicates = remedies.duplicates.iter().map(|import| with_id(import.address, Some(import.id)));
        paragraphs.extend(listing(
            "The state has another object at each of these addresses. Delete the one that you do not need:",
            duplicates,
        ));
        if unsaved.still_in_flight().next().is_some() || !remedies.unnamed.is_empty() {
            let heading = "Look for each one that has no ID above. If it exists, delete it, or import it:";
            paragraphs.extend(listing(heading, [commands.import("ADDRESS", None)]));
        }
        paragraphs.extend(commands.for_gaps(unsaved));
        paragraphs.extend(commands.to_dismiss(unsaved));
        paragraphs
    }
}

impl Written {
    fn instructions(&self) -> [String; 2] {
        let blocks = |done: String| {
            format!(
                "{done}\nThe next apply adopts those resources. Delete the file after that apply.\n\
                 Until then, do not commit it, and apply no other workspace or backend from this directory."
            )
        };
        let what_to_do = match (&self.file, listing("To adopt what was created, run:", &self.commands)) {
            (Some(file), _) => blocks(format!("Wrote import blocks to {}", ui::path(file))),
            (None, Some(commands)) => commands,
            (None, None) => blocks("Wrote nothing: a file in this project has those import blocks already.".to_owned()),
        };
        let caveat = "Some types cannot be imported by their printed ID, and some cannot be imported at all.\n\
                      If an import fails, find the right ID in the provider's documentation, or use --adopt, which needs none.";
        [what_to_do, caveat.to_owned()]
    }
}

/// Stores no copy, so it works whatever the settings for backups say.
fn read_state(session: &Session, backup: &StateBackup) -> Result<Content> {
    let content = backup.look()?.content;
    if !content.summary().is_some_and(|summary| summary.is_encrypted) {
        return Ok(content);
    }
    let ctx = &session.ctx;
    let mut pull = session.binary()?.helper(ctx, &ctx.dir);
    let mut running = helper::start(pull.args(["state", "pull"]), helper_limit(ctx))?;
    let content = Content::read(&mut running).context("it is encrypted")?;
    if !running.finish()?.status.success() || session.state_file.is_some() {
        bail!("OpenTofu did not decrypt it; give its key in TF_ENCRYPTION or in TF_VAR_ variables");
    }
    Ok(content)
}
