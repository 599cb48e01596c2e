//! tfshim under its own name: the management commands.

mod backup;
mod completions;
mod doctor;
mod guard;
mod help;
mod lock;
mod log;
mod providers;
mod recover;
mod rehearse;
mod session;
mod settings;
mod setup;
mod status;
mod versions;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{FromArgMatches, Parser};

use crate::context::Context;
use crate::env::Env;
use crate::run::{Notice, Notices};
use crate::shell::Shell;
use crate::terraform::Flavor;
use crate::ui;
use session::Session;

/// Runs as `terraform`, with a guard that names an accident before you say yes
#[derive(Debug, Parser)]
#[command(name = "tfshim", version = env!("VERSION_AND_COMMIT"), max_term_width = 100)]
// The shared options come after a command's own.
#[command(next_display_order = 100)]
struct Cli {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    /// Act on this local state file, as Terraform's -state does
    #[arg(long, value_name = "FILE", global = true)]
    state: Option<PathBuf>,
    /// Act on this directory, not on Terragrunt's working copy of it
    #[arg(long, global = true)]
    here: bool,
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
    /// Show where things stand, and what needs attention
    Status(status::Options),
    /// Link the shim and put it first on PATH
    Setup(setup::Setup),
    /// Check the installation and this project; changes nothing
    Doctor,
    /// Print the shell code that sets up PATH and completion
    Env { shell: Shell },
    /// Print a completion script for tfshim
    Completions(completions::Options),
    /// Show every setting with its source, or set one
    Config {
        #[command(subcommand)]
        change: Option<settings::Change>,
    },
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
    /// Find what a killed or failed apply left out of the state
    Recover(recover::Options),
    /// List the runs on this state, newest first
    Log(log::Options),
    /// Show what an upgrade would do, without changing anything
    Rehearse(rehearse::Options),
    /// Show what the guard found, or accept a risky plan
    #[command(subcommand)]
    Guard(guard::Command),
    /// Print the command reference, or write man pages
    #[command(hide = true)]
    Manual {
        #[arg(long, value_name = "DIR")]
        man: Option<PathBuf>,
    },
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
    if let Some(error) = rehearse::missing_dashes(&env, &args) {
        ui::error(&error);
        return ExitCode::from(2);
    }
    let matches = help::command().try_get_matches_from(std::iter::once("tfshim".into()).chain(args.clone()));
    let cli = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) => {
            ui::error(&help::redirect(&error, &args).unwrap_or_else(|| error.exit()));
            return ExitCode::from(2);
        }
    };
    let status = run(env, cli, args).unwrap_or_else(|error| {
        ui::error(&error);
        Status::Failed
    });
    ExitCode::from(status as u8)
}

impl Cli {
    fn session(&self, env: Env, args: Vec<OsString>) -> Result<Session> {
        let ctx = Context::load(env, self.dir.as_deref());
        ensure!(ctx.dir.is_dir(), "{} is not a directory; check the path after -C", ui::path(&ctx.dir));
        let flavor = if self.tofu { Flavor::Tofu } else { Flavor::Terraform };
        let mut session = Session::new(ctx, args, self.json, flavor, self.state.clone());
        match self.command {
            _ if self.here => {}
            // The shell's set-up has nothing to do with a project.
            Command::Env { .. } | Command::Completions(_) => {}
            Command::Providers(_) => session.return_to_unit(),
            _ => session.follow_terragrunt(),
        }
        Ok(session)
    }
}

fn run(env: Env, cli: Cli, args: Vec<OsString>) -> Result<Status> {
    if cli.json {
        ui::report_to_a_program();
    }
    let session = cli.session(env, args)?;
    // `env` and `completions` run in every new shell, and `doctor` and `status` list them themselves.
    if !matches!(cli.command, Command::Doctor | Command::Status(_) | Command::Env { .. } | Command::Completions(_)) {
        Notices::of_settings(&session.ctx.config).print();
    }
    if cli.command.uses_the_ledger() {
        session.import_earlier_data();
    }
    let status = dispatch(&session, cli.command);
    Notice::of_ledger(&session.ctx).into_iter().for_each(Notice::print);
    status
}

impl Command {
    /// `doctor` reads it too, but changes nothing.
    fn uses_the_ledger(&self) -> bool {
        use Command::{Backup, Guard, Lock, Log, Recover, Rehearse, Status};
        matches!(self, Backup(_) | Guard(_) | Lock(_) | Log(_) | Recover(_) | Rehearse(_) | Status(_))
    }
}

fn dispatch(session: &Session, command: Command) -> Result<Status> {
    match command {
        Command::Setup(options) => setup::setup(session, &options),
        Command::Env { shell } => setup::env(session, shell),
        Command::Completions(options) => completions::run(&session.ctx.env, &options),
        Command::Manual { man } => help::manual(man.as_deref()),
        Command::Status(options) => status::run(session, &options),
        Command::Doctor => doctor::run(session),
        Command::Config { change: None } => settings::show(session),
        Command::Config { change: Some(change) } => settings::set(session, &change),
        Command::Trust => settings::trust(session),
        Command::Untrust => settings::untrust(session),
        Command::Backup(command) => backup::run(session, command),
        Command::Lock(command) => lock::run(session, command),
        Command::Recover(options) => recover::run(session, &options),
        Command::Log(options) => log::run(session, &options),
        Command::Rehearse(options) => rehearse::run(session, &options),
        Command::Guard(command) => guard::run(session, command),
        Command::Versions(command) => versions::run(session, command),
        Command::Providers(command) => providers::run(session, command),
    }
}
