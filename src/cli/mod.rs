//! tfshim under its own name: the management commands.

mod backup;
mod doctor;
mod guard;
mod lock;
mod log;
mod providers;
mod rehearse;
mod settings;
mod setup;
mod versions;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::context::Context;
use crate::driver::{Binary, Handoff, Nature};
use crate::env::Env;
use crate::project::{StateRef, datadir};
use crate::run::journal::Journal;
use crate::shell::Shell;
use crate::terraform::Flavor;
use crate::ui;
use crate::version::select;

/// Manage the `terraform` shim: versions, providers, state backups and locks
#[derive(Debug, Parser)]
#[command(name = "tfshim", version, max_term_width = 100)]
struct Cli {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// Act on this local state file, as Terraform's -state does
    #[arg(long, value_name = "FILE", global = true)]
    state: Option<PathBuf>,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Use OpenTofu instead of Terraform
    #[arg(long, global = true)]
    tofu: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Link the shim and put it first on PATH
    Setup(setup::Setup),
    /// Check the installation and this project, offline and without changing anything
    Doctor,
    /// Print the shell code that sets up PATH and completion
    Env { shell: Shell },
    /// Print a completion script for tfshim
    Completions { shell: clap_complete::Shell },
    /// Show every setting with its source
    Config,
    /// Let the nearest .tfshim.toml run hooks and change settings
    Trust,
    /// Take that trust back
    Untrust,
    #[command(flatten)]
    Versions(versions::Command),
    /// Check and repair lock files, and manage the provider store
    #[command(subcommand)]
    Providers(providers::Command),
    /// Inspect and restore state snapshots
    #[command(subcommand)]
    Backup(backup::Command),
    /// Explain and clear state locks
    #[command(subcommand)]
    Lock(lock::Command),
    /// List the runs on this state, newest first
    Log(log::Options),
    /// Show what an upgrade would do, without changing anything
    Rehearse(rehearse::Options),
    /// Accept a risky plan in strict mode
    #[command(subcommand)]
    Guard(guard::Command),
    /// Print the command reference, or write man pages
    #[command(hide = true)]
    Manual {
        #[arg(long, value_name = "DIR")]
        man: Option<PathBuf>,
    },
}

/// What the global options select.
pub struct Session {
    pub ctx: Context,
    pub json: bool,
    pub flavor: Flavor,
    state_file: Option<PathBuf>,
}

impl Session {
    fn state(&self) -> Result<StateRef> {
        match &self.state_file {
            Some(file) => Ok(StateRef::file(&self.ctx.dir.join(file), &datadir::workspace(&self.ctx))),
            None => StateRef::initialised(&self.ctx, self.flavor),
        }
    }

    fn binary(&self) -> Result<Binary> {
        Ok(select::select(&self.ctx, self.state_flavor())?.binary)
    }

    /// A local state is read without a binary, so a recovery never waits for an install.
    fn binary_for(&self, state: &StateRef) -> Result<Binary> {
        let flavor = self.state_flavor();
        let unused =
            || Ok(Binary::found(flavor, flavor.command().into(), Nature::Real, &Handoff::inherited(&self.ctx)));
        if state.path().is_some() { unused() } else { self.binary() }
    }

    /// OpenTofu without `--tofu` too, if that is what last ran on this state or wrote the lock file.
    fn state_flavor(&self) -> Flavor {
        let journal = StateRef::current(&self.ctx).map(|state| Journal::of(&self.ctx.paths, &state.key));
        match journal.ok().and_then(|journal| journal.last_binary()) {
            Some(name) if name == Flavor::Tofu.command() => Flavor::Tofu,
            Some(_) => self.flavor,
            None => crate::providers::check::flavor_of(&self.ctx.dir, self.flavor),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Fine = 0,
    /// The cause has been reported already.
    Failed = 1,
    FoundSomething = 3,
}

pub fn main(env: Env, args: Vec<OsString>) -> ExitCode {
    ui::init(&env);
    let cli = Cli::parse_from(std::iter::once("tfshim".into()).chain(args));
    let status = run(env, cli).unwrap_or_else(|error| {
        ui::error(&error);
        Status::Failed
    });
    ExitCode::from(status as u8)
}

fn run(env: Env, cli: Cli) -> Result<Status> {
    let ctx = Context::load(env, cli.dir.as_deref());
    ensure!(ctx.dir.is_dir(), "{} is not a directory; check the path after -C", ui::path(&ctx.dir));
    let flavor = if cli.tofu { Flavor::Tofu } else { Flavor::Terraform };
    let session = Session { ctx, json: cli.json, flavor, state_file: cli.state };
    // `env` and `completions` run in every new shell, and `doctor` lists them itself.
    if !matches!(cli.command, Command::Doctor | Command::Env { .. } | Command::Completions { .. }) {
        session.ctx.config.report_problems();
    }
    match cli.command {
        Command::Setup(options) => setup::setup(&session, &options),
        Command::Env { shell } => setup::env(&session, shell),
        Command::Completions { shell } => setup::completions(shell),
        Command::Manual { man } => setup::manual(man.as_deref()),
        Command::Doctor => doctor::run(&session),
        Command::Config => settings::show(&session),
        Command::Trust => settings::trust(&session),
        Command::Untrust => settings::untrust(&session),
        Command::Backup(command) => backup::run(&session, command),
        Command::Lock(command) => lock::run(&session, command),
        Command::Log(options) => log::run(&session, &options),
        Command::Rehearse(options) => rehearse::run(&session, &options),
        Command::Guard(command) => guard::run(&session, command),
        Command::Versions(command) => versions::run(&session, command),
        Command::Providers(command) => providers::run(&session, command),
    }
}
