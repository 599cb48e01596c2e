//! tfshim under its own name: the management commands.

mod providers;
mod versions;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::context::Context;
use crate::env::Env;
use crate::terraform::Flavor;
use crate::ui;

/// Manage the `terraform` shim: versions, providers, state backups and locks
#[derive(Debug, Parser)]
#[command(name = "tfshim", version, max_term_width = 100)]
struct Cli {
    /// Act as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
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
    #[command(flatten)]
    Versions(versions::Command),
    /// Check and repair lock files, and manage the provider store
    #[command(subcommand)]
    Providers(providers::Command),
}

/// What the global options select.
pub struct Session {
    pub ctx: Context,
    pub json: bool,
    pub flavor: Flavor,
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
    let session = Session { ctx, json: cli.json, flavor };
    match cli.command {
        Command::Versions(command) => versions::run(&session, command),
        Command::Providers(command) => providers::run(&session, command),
    }
}
