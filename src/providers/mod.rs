//! Provider packages and lock files.
//!
//! A shared plugin cache gives Terraform packages without their signed hashes, and is unpacked over
//! in place. So it is hidden (`cache`), and before `init`:
//!
//! 1. The versions that Terraform would select are found (`selection`).
//! 2. Those that the `store` lacks are fetched by Terraform itself, in a scratch configuration with
//!    no lock file, so that what it writes there is the word of their registry or mirror (`fetch`).
//! 3. The hashes go into the lock file, and the packages into `.terraform` as clones or hard links (`init`).
//!
//! The user's own `init` then finds everything installed, and checks each package against the lock
//! file. Whatever is missing or damaged it downloads as usual, so no failure of the store can stop it.

mod cache;
pub mod check;
mod explain;
mod fetch;
mod fix;
pub mod health;
mod init;
mod installed;
mod lock;
mod modules;
mod needs;
mod package;
mod platforms;
mod progress;
mod project;
mod republished;
pub mod search;
mod selection;
mod space;
pub mod store;

use std::process::{Command, ExitStatus};

use anyhow::Result;

pub use explain::missing_packages;
pub use fix::fix;

use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::{Binary, Capability};
use crate::process::{Deferral, Exit, check_interrupt};
use crate::run::{Notice, Notices};
use crate::terraform::Call;
use crate::terraform::args::Kind;
use crate::terraform::cli_config::CACHE_VARIABLE;
use crate::terraform::lockfile::LockFile;
use init::Init;
use lock::Delegated;
use project::Project;
use space::WorkingSpace;

const STORE_FAILED: &str = "cannot use the provider store";

/// Takes news that cannot wait, such as why nothing is happening yet.
pub type SayNow<'a> = &'a (dyn Fn(Notice) + Sync);

/// What the caller does between `Installation::prepare` and `Installation::finish`.
pub enum Next {
    /// Runs this as the user's own command.
    Run(Box<Command>),
    /// Nothing, as the command has been answered without Terraform.
    Exit(ExitStatus),
}

impl From<Command> for Next {
    fn from(command: Command) -> Self {
        Self::Run(Box::new(command))
    }
}

/// An `init` or a `providers lock` that is under way.
pub struct Installation<'a>(Pending<'a>);

/// What is left to do once Terraform has run.
enum Pending<'a> {
    Nothing,
    /// Dropping the project tidies up.
    TidyUp(Project<'a>),
    ExplainFaults(Project<'a>, LockFile),
    Init(Box<Init<'a>>),
    /// The directory comes first, since it lies in the project's scratch directory.
    SaveLockFile(Box<Delegated>, Project<'a>),
}

impl<'a> Installation<'a> {
    pub fn prepare(
        ctx: &'a Context,
        binary: &'a Binary,
        call: &Call,
        say_now: SayNow<'a>,
        notices: &'a mut Notices,
    ) -> Result<(Next, Self)> {
        let mut as_typed = binary.command(&call.args);
        let has_work = match ctx.config.providers.cache {
            CacheMode::Off => false,
            CacheMode::Hide if call.kind() == Kind::Init => true,
            // Without a lock file there is nothing for the user's cache to spoil, and no way to replace it.
            CacheMode::Hide | CacheMode::Store => binary.can(ctx, Capability::LockFile),
        };
        if !has_work || !ctx.dir.is_dir() {
            return Ok((as_typed.into(), Self(Pending::Nothing)));
        }
        // Ctrl-C during a download takes effect on return, once the project is as it was.
        let _signals = Deferral::until_dropped()?;
        let Some(space) = notices.tolerate("cannot hide the plugin cache", WorkingSpace::create(ctx)) else {
            as_typed.env_remove(CACHE_VARIABLE);
            return Ok((as_typed.into(), Self(Pending::Nothing)));
        };
        let project = Project::open(ctx, binary, space, Some(call), say_now, notices);
        let (next, pending) =
            if call.kind() == Kind::Init { init::prepare(project, call) } else { lock::prepare(project, call)? };
        let installation = Self(pending);
        if let Err(interrupted) = check_interrupt() {
            return installation.finish(None).and(Err(interrupted.into()));
        }
        Ok((next, installation))
    }

    /// `exit` is `None` if Terraform could not be started.
    pub fn finish(self, exit: Option<&Exit>) -> Result<()> {
        let succeeded = exit.is_some_and(|exit| exit.status.success());
        match self.0 {
            Pending::Nothing => {}
            Pending::TidyUp(project) => drop(project),
            Pending::ExplainFaults(project, file) => explain::faults(&project, &file, succeeded),
            Pending::Init(init) => init.finish(exit),
            Pending::SaveLockFile(delegated, project) if succeeded => delegated.save(&project)?,
            Pending::SaveLockFile(..) => {}
        }
        Ok(())
    }
}
