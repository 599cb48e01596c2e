//! `tfshim recover --adopt`: all that a killed apply needs, in one command.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::{Options, killed_run, preview, report};
use crate::adopt::{Adoption, Failure, Losses, Progress, Project, Variables};
use crate::backup::errored::Errored;
use crate::backup::restore::{Original, Restore};
use crate::backup::{Crashes, StateBackup};
use crate::cli::backup::RestoreLog;
use crate::cli::{Session, Status};
use crate::driver::{Binary, Capability};
use crate::ledger::SnapshotId;
use crate::lock::{Lock, LockState, LockStatus};
use crate::process::{self, Deferral};
use crate::project::{StateRef, advice, datadir};
use crate::recorder::{Records, imports};
use crate::run::{Notice, Notices};
use crate::terraform::state::Content;
use crate::terraform::state::edit::State;
use crate::ui;

/// Its name in the log and in a snapshot.
pub const COMMAND: &str = "recover --adopt";

struct Recovery<'a> {
    session: &'a Session,
    state: &'a StateRef,
    binary: &'a Binary,
    records: &'a Records,
    options: &'a Options,
    /// It stays until the state is to be written, and so keeps teammates out while the plans run.
    stale_lock: Option<LockStatus>,
}

pub fn run(session: &Session, state: &StateRef, records: &Records, options: &Options) -> Result<Status> {
    let ctx = &session.ctx;
    ensure!(!records.has_live_run(), "an apply is running on {}; wait until it has ended", state.name);
    let mut adoption = None;
    if !records.is_empty() || Crashes::of(ctx, state).any() {
        let binary = &session.binary()?;
        let mut recovery = Recovery { session, state, binary, records, options, stale_lock: None };
        let lock = recovery.check_lock()?;
        recovery.restore_what_was_saved()?;
        adoption = recovery.adopt()?;
        if recovery.stale_lock.is_some() {
            recovery.get_consent("Go on?")?;
        }
        // The lock is free and the state whole, so the next plan need not speak of the dead run.
        if lock != LockState::Unknown {
            Crashes::of(ctx, state).settlement(None).into_iter().for_each(|note| state.journal(ctx).note(note));
        }
    }

    let unsaved = records.compare(None)?;
    let (adopted, left) = adoption.map(|adoption| (adoption.adopted, adoption.left)).unwrap_or_default();
    if session.json {
        let mut json = report::to_json(&unsaved);
        json["adopted"] = adopted.iter().map(|it| it.address.as_str()).collect();
        json["not_adopted"] =
            left.iter().map(|it| json!({ "address": it.address, "reason": it.reason.to_string() })).collect::<Value>();
        ui::print_json(&json)?;
    } else if unsaved.is_empty() && adopted.is_empty() && left.is_empty() {
        ui::print(report::nothing_to_recover(state));
    } else {
        let commands = report::Commands::new(session, state).with_variables(&options.plan_args);
        preview::next_steps(&left, &unsaved, &commands)
            .iter()
            .for_each(|paragraph| ui::print(format!("\n{paragraph}")));
    }
    if unsaved.created.is_empty() {
        imports::spent_files(ctx.project_dir(), &state.label).into_iter().for_each(Notice::print);
    }
    Ok(if unsaved.is_empty() { Status::Fine } else { Status::FoundSomething })
}

impl<'a> Recovery<'a> {
    fn backup(&self) -> StateBackup<'a> {
        StateBackup { ctx: &self.session.ctx, binary: self.binary, state: self.state, command: COMMAND }
    }

    fn lock(&self) -> Lock<'a> {
        Lock { ctx: &self.session.ctx, binary: self.binary, state: self.state }
    }

    fn tfshim(&self, arguments: &str) -> String {
        self.state.tfshim(&self.session.ctx, arguments)
    }

    /// With `--json`, stdout has nothing but the JSON.
    fn say(&self, text: impl std::fmt::Display) {
        if self.session.json { ui::note(text) } else { ui::print(text) }
    }

    fn check_that_it_can_be_done(&self) -> Result<()> {
        let ctx = &self.session.ctx;
        let obstacle = if self.state.is_hosted() {
            "its service keeps the state"
        } else if !self.binary.can(ctx, Capability::ProviderSources) {
            "that takes Terraform 0.13 or later"
        } else if datadir::is_encrypted(ctx, self.binary.flavor) {
            "OpenTofu encrypts it and its plans"
        } else {
            return Ok(());
        };
        let write = self.tfshim("recover --write");
        bail!("nothing can be adopted into {}, because {obstacle}\nto import instead, run: {write}", self.state.name)
    }

    fn check_lock(&mut self) -> Result<LockState> {
        let finding = self.lock().status();
        self.lock().remember(&finding);
        ensure!(finding.state != LockState::Held, "nothing was changed: {}", finding.describe(self.state));
        if finding.state == LockState::Stale {
            self.lock().ensure_breakable(&finding)?;
            self.stale_lock = Some(finding.clone());
        }
        Ok(finding.state)
    }

    /// Asks, unless `--yes`, and then breaks the dead run's lock if that is still there.
    fn get_consent(&mut self, question: &str) -> Result<()> {
        if let Some(finding) = &self.stale_lock {
            self.say(format_args!("To be broken first: {}.", finding.headline(self.state)));
        }
        if !self.options.yes {
            ui::confirm(question, "nothing was changed")?;
        }
        if let Some(finding) = self.stale_lock.take() {
            self.lock().break_as_agreed(&finding)?;
            self.say("The lock is broken.");
        }
        Ok(())
    }

    /// What Terraform itself wrote has every attribute, so it comes before anything that is read back.
    fn restore_what_was_saved(&mut self) -> Result<()> {
        let (ctx, state, backup) = (&self.session.ctx, self.state, self.backup());
        let errored = Errored::find(ctx).filter(Errored::is_whole);
        if state.path().is_none() && errored.is_none() {
            return Ok(());
        }
        let content = backup.look()?.content;
        let (id, reason) = match (Crashes::of(ctx, state).damage(&content), &errored) {
            (Some(damage), _) => match damage.snapshot {
                Some(id) => (id, format!("The killed run left {} empty or torn.", state.name)),
                None => bail!("{}\n{}: {}\nThen run this again.", damage.text, damage.remedy, damage.command),
            },
            (None, Some(errored)) => match self.snapshot_of_unsaved_state(errored, &content) {
                Some(id) => {
                    (id, format!("Terraform could not save the state, and left it in {}.", ui::path(&errored.path)))
                }
                None => {
                    Notices::printing(|notices| errored.report_found(&backup, notices));
                    return Ok(());
                }
            },
            (None, None) => return Ok(()),
        };
        let restore = Notices::printing(|notices| Restore::prepare(backup, &backup.history(), &id, false, notices))?;
        let resources = ui::count(restore.snapshot.instances.len(), "resource");
        self.say(format_args!("{reason}\nIts last whole version is snapshot {id}, with {resources}."));
        self.get_consent("Restore it?")?;

        let _signals = Deferral::until_dropped()?;
        let undo = Notices::printing(|notices| restore.keep_current(notices))?;
        let restored = Notices::printing(|it| RestoreLog::new(ctx, state, &restore).carry_out(undo.as_ref(), it))?;
        restored.summary().map(|restored| self.records.note_write(restored)).transpose()?;
        errored.filter(|errored| errored.is_snapshot(&id)).map(|it| it.settle(&backup.history())).transpose()?;
        self.say("Restored.\n");
        Ok(())
    }

    /// `None` unless the state is still as the failed run found it, for otherwise a restore could undo someone's work.
    fn snapshot_of_unsaved_state(&self, errored: &Errored, now: &Content) -> Option<SnapshotId> {
        let (ctx, history) = (&self.session.ctx, self.backup().history());
        let run = killed_run::find(ctx, self.state)?;
        let is_unchanged = match (&run.before, now.summary()) {
            (Some(before), Some(now)) => history.describe(before, &ctx.config).serial == Some(now.serial),
            (before, now) => before.is_none() && now.is_none() && !run.found_state,
        };
        let is_of_that_run = |id: &SnapshotId| id.time().is_some_and(|time| time >= run.started);
        history.ids().into_iter().rfind(|id| is_unchanged && errored.is_snapshot(id) && is_of_that_run(id))
    }

    /// `None` if the state lacks nothing that is known.
    fn adopt(&mut self) -> Result<Option<Adoption>> {
        if self.records.compare(None)?.addresses().is_empty() {
            return Ok(None);
        }
        self.check_that_it_can_be_done()?;
        let original = Original::read(self.backup())?;
        let held = Content::read(original.bytes())?.summary().cloned().unwrap_or_default();
        self.records.settle(Some(&held))?;
        let losses = self.records.losses(&held)?;
        if losses.is_empty() {
            return Ok(None);
        }
        let (ctx, state) = (&self.session.ctx, self.state);
        let set_aside = || imports::SetAside::new(&[ctx.project_dir(), &ctx.dir], &state.label);
        let adoption = {
            let _signals = Deferral::until_dropped()?;
            let _import_blocks = set_aside()?;
            self.work_out(State::parse(original.bytes())?, &losses)?
        };
        self.say(preview::changes(&adoption).join("\n\n"));
        if let Some(file) =
            killed_run::changed_file(ctx, state, self.binary.flavor).filter(|_| !adoption.adopted.is_empty())
        {
            preview::changed_configuration(&file, &adoption.adopted).print();
        }
        if adoption.changes_state() {
            self.write(&original.replace_with(&adoption.state)?, &adoption)?;
            set_aside()?.for_good().into_iter().for_each(Notice::print);
        }
        self.records.note_adoption(&adoption)?;
        Ok(Some(adoption))
    }

    fn work_out(&self, held: State, losses: &Losses) -> Result<Adoption> {
        let Self { session: Session { ctx, .. }, state, binary, .. } = *self;
        let recorded = killed_run::variables(ctx, state);
        let variables = Variables::gather(ctx, binary, &recorded, &self.options.plan_args)?;
        if let Some(file) = variables.missing_files.first() {
            bail!(
                "the killed apply read variables from {}, which is gone\nGive them after `--`: {} -var-file=FILE",
                ui::path(file),
                self.command_again()
            );
        }
        ensure!(variables.missing_names.is_empty(), self.ask_for(&variables.missing_names));

        let line = ui::Progress::start(&ctx.env);
        let report = |progress: Progress| match progress {
            Progress::Plan { number, on_trial, adopted } => {
                ui::note(preview::round(number, on_trial, adopted));
                line.set("planning");
            }
            Progress::Import { address } => line.set(&format!("trying to import {address}")),
        };
        let worked_out =
            Adoption::work_out(Project { ctx, binary, state, variables: &variables }, held, losses, &report);
        worked_out.map_err(|error| match error.downcast_ref::<Failure>() {
            _ if process::check_interrupt().is_err() => anyhow!("interrupted; nothing was adopted"),
            Some(failure) => self.explain(failure),
            None => error.context("nothing was adopted"),
        })
    }

    fn explain(&self, failure: &Failure) -> anyhow::Error {
        let obstacles = failure.obstacles();
        if !obstacles.missing_variables.is_empty() {
            return anyhow!(self.ask_for(&obstacles.missing_variables));
        }
        let problem = format!("nothing was adopted, because a plan fails: {failure}");
        if obstacles.needs_target {
            return anyhow!(
                "{problem}\nIf the killed apply had -target, give it too: {} -target=ADDRESS",
                self.command_again()
            );
        }
        let needs_init = obstacles.needs_modules || obstacles.needs_providers || obstacles.needs_reconfigure;
        let (purpose, command) = if needs_init { ("mend that", "init") } else { ("see why", "plan -lock=false") };
        let command = advice::terraform(&self.session.ctx, self.binary.flavor, command);
        anyhow!("{problem}\nTo {purpose}, run: {command}")
    }

    fn ask_for(&self, names: &[String]) -> String {
        let problem =
            format!("adopting needs the values that the killed apply had for: {}", ui::inline(&names.join(", ")));
        match advice::with_inputs(&self.session.ctx).filter(|_| self.options.plan_args.is_empty()) {
            Some(exec) => format!("{problem}\nTo give it the unit's inputs, run: {exec} tfshim {COMMAND}"),
            None => {
                let flags: String = names.iter().map(|name| format!(" -var {}=VALUE", ui::quote(name))).collect();
                format!("{problem}\nGive them after `--`: {}{flags}", self.command_again())
            }
        }
    }

    /// Up to where more options for the plans go. Those that were given are not repeated, as they can be secrets.
    fn command_again(&self) -> String {
        self.tfshim(&format!("{COMMAND} --{}", if self.options.plan_args.is_empty() { "" } else { " ..." }))
    }

    fn write(&mut self, edit: &Restore, adoption: &Adoption) -> Result<()> {
        let (ctx, state) = (&self.session.ctx, self.state);
        let no_copy = self.backup().why_no_copy();
        if let Some(no_copy) = &no_copy {
            ensure!(!ctx.config.backups.required, "nothing was changed: backups.required is set, and {no_copy}");
            Notice::warning(format_args!("no snapshot is taken, so no restore can undo this: {no_copy}")).print();
        }
        self.say("\nOnly the state is rewritten: infrastructure is not changed.");
        self.get_consent("Write the state?")?;

        // A signal takes effect only once the ledger and the record say how far this got.
        let _signals = Deferral::until_dropped()?;
        let undo = if no_copy.is_some() { None } else { Notices::printing(|notices| edit.keep_current(notices))? };
        let written = Notices::printing(|it| RestoreLog::new(ctx, state, edit).carry_out(undo.as_ref(), it));
        if written.is_err() && process::check_interrupt().is_err() {
            let recover = self.tfshim("recover");
            ui::note(format_args!("interrupted; the state may have been written all the same; to see, run: {recover}"));
        }
        self.records.note_write(written?.summary().context("the state does not read back whole")?)?;
        self.say(format_args!("Adopted {} into {}.", ui::count(adoption.adopted.len(), "resource"), state.name));
        if no_copy.is_none() {
            self.say(format_args!("To undo this, run: {}", self.tfshim("backup restore previous")));
        }
        Ok(())
    }
}
