use anyhow::Result;

use super::{Session, Status};

#[derive(Debug, clap::Subcommand)]
pub enum Command {}

pub fn run(_session: &Session, command: Command) -> Result<Status> {
    match command {}
}
