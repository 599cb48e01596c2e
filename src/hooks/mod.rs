//! Runs the user's commands around Terraform's.

use std::io;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, bail};

use crate::config::{Hook, When};
use crate::context::Context;
use crate::driver::Binary;
use crate::ledger::SnapshotId;
use crate::process::{self, Protection};
use crate::project::datadir;
use crate::run::{Notice, Notices};
use crate::terraform::args::Kind;
use crate::terraform::{Call, Subcommand};
use crate::ui;

/// Set for a hook, and so for any `terraform` that it calls.
const MARKER: &str = "TFSHIM_HOOK_COMMAND";

/// The hooks that match one call.
pub struct Hooks<'a> {
    ctx: &'a Context,
    call: &'a Call,
    binary: &'a Binary,
    due: Vec<&'a Hook>,
}

impl<'a> Hooks<'a> {
    pub fn of(ctx: &'a Context, call: &'a Call, binary: &'a Binary) -> Self {
        let is_due = |hook: &&Hook| ctx.env.get(MARKER).is_none() && matches(hook, call);
        Self { ctx, call, binary, due: ctx.config.hooks.iter().filter(is_due).collect() }
    }

    /// The hooks that will not run though someone may count on them. Only a change to the state is worth the word.
    pub fn missed(&self) -> Notices {
        let mut notices = Notices::default();
        if self.call.kind() != Kind::WritesState || self.ctx.env.get(MARKER).is_some() {
            return notices;
        }
        for project in &self.ctx.config.projects {
            if project.skipped_hooks.iter().any(|hook| matches(hook, self.call)) {
                let (file, trust) = (ui::path(&project.path), &project.trust_command);
                notices.push(Notice::note(format!(
                    "skipped the hooks in {file}, which is not trusted; read it, then run: {trust}"
                )));
            }
        }
        notices.extend(self.ctx.config.hooks.iter().flat_map(misspellings));
        notices
    }

    pub fn any_before(&self) -> bool {
        self.due.iter().any(|hook| hook.when == When::Pre)
    }

    pub fn any_after(&self) -> bool {
        self.due.iter().any(|hook| hook.when != When::Pre)
    }

    pub fn before(&self, backup: Option<&SnapshotId>) -> Result<()> {
        for hook in self.due.iter().filter(|hook| hook.when == When::Pre) {
            if let Err(error) = self.run(hook, backup, None) {
                bail!("{error:#}, so {} did not run", self.binary.flavor.product());
            }
        }
        Ok(())
    }

    /// `error` hooks run after a failure, and then `post` hooks in any case.
    pub fn after(&self, backup: Option<&SnapshotId>, status: ExitStatus, say: &dyn Fn(Notice)) {
        let moments = if self.call.succeeded(status) { &[When::Post][..] } else { &[When::Error, When::Post] };
        for when in moments {
            for hook in self.due.iter().filter(|hook| hook.when == *when) {
                if let Err(error) = self.run(hook, backup, Some(status)) {
                    say(Notice::warning(format!("{error:#}")));
                }
            }
        }
    }

    fn run(&self, hook: &Hook, backup: Option<&SnapshotId>, status: Option<ExitStatus>) -> Result<()> {
        let name = format!("the {} hook at {}:{}", hook.when.name(), ui::path(&hook.file), hook.line);
        ui::debug(|| format!("running {name}"));
        let mut command = Command::new(hook.program(self.ctx.env.home().as_deref()));
        command
            .args(hook.run.iter().skip(1))
            .current_dir(&self.ctx.dir)
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .env(MARKER, if self.call.command.words().is_empty() { "help" } else { self.call.name() })
            .env("TFSHIM_HOOK_DIR", &self.ctx.dir)
            .env("TFSHIM_HOOK_WORKSPACE", datadir::workspace(self.ctx))
            .env("TFSHIM_HOOK_BINARY", &self.binary.path)
            .env("TFSHIM_HOOK_BACKUP", backup.map_or("", SnapshotId::as_str))
            .envs(status.map(|status| ("TFSHIM_HOOK_EXIT_CODE", process::shell_code(status).to_string())));
        match process::supervise(command, Protection::None, |_| ()) {
            Ok(outcome) if outcome.interrupts > 0 => bail!("{name} was interrupted"),
            Ok(outcome) if outcome.status.success() => Ok(()),
            Ok(outcome) => bail!("{name} failed ({})", outcome.status),
            Err(error) => bail!("{name} failed ({error:#})"),
        }
    }
}

/// A hook that is meant to stand in the way of a command must not go unnoticed for a typing mistake.
fn misspellings(hook: &Hook) -> Vec<Notice> {
    let names = hook.commands.iter().map(|name| name.split_whitespace().collect::<Vec<_>>().join(" "));
    let unknown = names.filter(|name| name != "*" && Subcommand::named(name).kind() == Kind::Unknown);
    let warning = |name: String| {
        let (file, line, name) = (ui::path(&hook.file), hook.line, ui::inline(&name));
        Notice::warning(format!(
            "the hook at {file}:{line} is for `{name}`, which is no known command; check its spelling"
        ))
    };
    unknown.map(warning).collect()
}

/// `state` covers `state rm`, and `destroy` covers `apply -destroy`.
fn matches(hook: &Hook, call: &Call) -> bool {
    let covers = |wanted: &String| {
        let words: Vec<&str> = wanted.split_whitespace().collect();
        let command: Vec<&str> = call.command.words().split(' ').collect();
        words == ["*"]
            || (!words.is_empty() && command.starts_with(&words))
            || (words == ["destroy"] && call.destroys())
    };
    hook.commands.is_empty() || hook.commands.iter().any(covers)
}
