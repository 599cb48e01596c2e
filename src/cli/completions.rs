//! `tfshim completions`: clap's script for the commands and options, and a call back for snapshot IDs.

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;

use super::{Cli, Status};
use crate::backup::History;
use crate::env::Env;
use crate::ui;

/// Marks the word that is being completed. No argument can hold it.
const CURSOR: char = '\0';

#[derive(Debug, clap::Args)]
pub struct Options {
    shell: Shell,
    /// Print the snapshot IDs that could end this command line instead
    #[arg(long, value_name = "LINE", hide = true)]
    snapshots_for: Option<String>,
}

pub fn run(env: &Env, options: &Options) -> Result<Status> {
    match &options.snapshots_for {
        Some(line) => snapshot_ids(env, line).unwrap_or_default().iter().for_each(ui::print),
        None => drop(std::io::stdout().write_all(script(options.shell).as_bytes())),
    }
    Ok(Status::Fine)
}

fn script(shell: Shell) -> String {
    let mut generated = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tfshim", &mut generated);
    let generated = String::from_utf8_lossy(&generated);
    match shell {
        Shell::Bash => format!("{generated}{}", include_str!("../../shell/snapshots.bash")),
        Shell::Fish => format!("{generated}{}", include_str!("../../shell/snapshots.fish")),
        Shell::Zsh => {
            let functions =
                generated.rsplit_once("if [ \"$funcstack[1]\"").map_or(&*generated, |(functions, _)| functions);
            format!("{functions}{}", include_str!("../../shell/snapshots.zsh"))
        }
        _ => generated.into_owned(),
    }
}

/// Newest first; `None` unless the line ends where a snapshot is named. Only files are read.
fn snapshot_ids(env: &Env, line: &str) -> Option<Vec<String>> {
    let expand = |word: String| match (word.strip_prefix("~/"), env.home()) {
        (Some(rest), Some(home)) => home.join(rest).into_os_string(),
        _ => word.into(),
    };
    let words: Vec<OsString> = shlex::split(&format!("{line}{CURSOR}"))?.into_iter().map(expand).collect();
    let matches = Cli::command().try_get_matches_from(words).ok()?;
    let (_, arguments) = matches.subcommand_matches("backup")?.subcommand()?;
    let typed =
        ["id", "other"].iter().find_map(|name| arguments.try_get_one::<String>(name).ok()??.strip_suffix(CURSOR))?;

    let session = Cli::from_arg_matches(&matches).ok()?.session(env.clone(), Vec::new()).ok()?;
    let ids = History::of(&session.ctx.paths, &session.state().ok()?.id).ids();
    let names = ["latest", "previous"].into_iter().chain(ids.iter().rev().map(|id| id.as_str()));
    Some(names.filter(|name| name.starts_with(typed)).map(str::to_owned).collect())
}
