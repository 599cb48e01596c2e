//! Runs the user's commands around Terraform's.

use std::io;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, bail};

use crate::config::{Hook, When};
use crate::context::Context;
use crate::driver::Binary;
use crate::process::{self, Protection};
use crate::project::datadir;
use crate::run::SnapshotId;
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
        let is_nested = ctx.env.get(MARKER).is_some();
        let applies = |hook: &&Hook| !is_nested && matches(hook, call);
        for project in &ctx.config.projects {
            if call.kind() == Kind::WritesState && project.skipped_hooks.iter().any(|hook| applies(&hook)) {
                let (file, trust) = (ui::path(&project.path), &project.trust_command);
                ui::note(format_args!("skipped the hooks in {file}, which is not trusted; read it, then run: {trust}"));
            }
        }
        if call.kind() == Kind::WritesState && !is_nested {
            ctx.config.hooks.iter().for_each(warn_of_misspelling);
        }
        Self { ctx, call, binary, due: ctx.config.hooks.iter().filter(applies).collect() }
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
    pub fn after(&self, backup: Option<&SnapshotId>, status: ExitStatus) {
        let moments = if self.call.succeeded(status) { &[When::Post][..] } else { &[When::Error, When::Post] };
        for when in moments {
            for hook in self.due.iter().filter(|hook| hook.when == *when) {
                if let Err(error) = self.run(hook, backup, Some(status)) {
                    ui::note(format_args!("warning: {error:#}"));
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
fn warn_of_misspelling(hook: &Hook) {
    let names = hook.commands.iter().map(|name| name.split_whitespace().collect::<Vec<_>>().join(" "));
    for name in names.filter(|name| name != "*" && Subcommand::named(name).kind() == Kind::Unknown) {
        let (place, name) = (format!("{}:{}", ui::path(&hook.file), hook.line), ui::inline(&name));
        ui::note(format_args!(
            "warning: the hook at {place} is for `{name}`, which is no known command; check its spelling"
        ));
    }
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
