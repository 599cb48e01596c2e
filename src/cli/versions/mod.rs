//! The commands that install, choose and list versions.

mod choose;
mod install;
mod report;

use anyhow::Result;

use super::{Session, Status};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Install the mirror's newest match for each version
    Install {
        /// A version, prefix or constraint, latest, latest:REGEX, latest-allowed or min-required
        /// [default: what this directory asks for]
        #[arg(value_name = "VERSION")]
        versions: Vec<String>,
    },
    /// Remove installed versions
    Uninstall {
        /// A version; any other form means its best installed match
        #[arg(value_name = "VERSION", required_unless_present = "unused_for")]
        versions: Vec<String>,
        /// Remove every version that has not run for DAYS days, except the default
        #[arg(long, value_name = "DAYS", conflicts_with = "versions", value_parser = install::parse_days)]
        unused_for: Option<u32>,
        /// Only show what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    /// Set the default version, installing it if need be
    Use {
        /// Any form that install takes, - for the previous default, or system for the next on PATH
        version: String,
    },
    /// Write an exact version to this directory's pin file
    Pin {
        /// Any form that install takes [default: the version that runs here]
        version: Option<String>,
    },
    /// List the installed versions
    List,
    /// List the versions on the mirror, newest first
    ListRemote {
        /// Show only those that match
        version: Option<String>,
    },
    /// Show which binary runs here, and why
    Which,
}

pub fn run(session: &Session, command: Command) -> Result<Status> {
    match command {
        Command::Install { versions } => install::install(session, &versions),
        Command::Uninstall { versions, unused_for, dry_run } => {
            install::uninstall(session, &versions, unused_for, dry_run)
        }
        Command::Use { version } => choose::set_default(session, &version),
        Command::Pin { version } => choose::pin(session, version.as_deref()),
        Command::List => report::list(session),
        Command::ListRemote { version } => report::list_remote(session, version.as_deref()),
        Command::Which => report::which(session),
    }?;
    Ok(Status::Fine)
}
