//! Provider packages and lock files.
//!
//! A shared plugin cache gives Terraform packages without their signed hashes, and is unpacked over
//! in place. So it is hidden (`cache`), and before `init`:
//!
//! 1. The versions that Terraform would select are found (`selection`).
//! 2. Those that the `store` lacks are fetched by Terraform itself, in a scratch configuration with
//!    no lock file, so that what it writes there is the word of their registry or mirror (`fetch`).
//! 3. The hashes go into the lock file, and the packages into `.terraform` as hard links (`init`).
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
mod project;
mod scratch;
pub mod search;
mod selection;
mod shadow;
pub mod store;

use std::process::Command;

use anyhow::Result;

pub use explain::missing_packages;
pub use fix::fix;

use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::{Binary, Capability};
use crate::process::Exit;
use crate::run::{Notice, Notices};
use crate::terraform::Call;
use crate::terraform::args::Kind;
use crate::terraform::cli_config::CACHE_VARIABLE;
use project::Project;

const STORE_FAILED: &str = "cannot use the provider store";

/// Runs a command as the user's own, supervised.
pub type Launch<'a> = &'a mut dyn FnMut(Command) -> Result<Exit>;

/// Takes news that cannot wait, such as why nothing is happening yet.
pub type SayNow<'a> = &'a (dyn Fn(Notice) + Sync);

/// Carries out `init` or `providers lock`. The user's command is launched at most once.
pub fn run(
    ctx: &Context,
    binary: &Binary,
    call: &Call,
    launch: Launch,
    say_now: SayNow,
    notices: &mut Notices,
) -> Result<Exit> {
    let mut command = binary.command(&call.args);
    let has_lock_files = binary.can(ctx, Capability::LockFile);
    let must_hide = ctx.config.providers.cache == CacheMode::Hide && call.kind() == Kind::Init;
    // Without a lock file there is nothing for the user's cache to spoil, and no way to replace it.
    if !ctx.dir.is_dir() || !(has_lock_files || must_hide) {
        return launch(command);
    }
    let opened = Project::open(ctx, binary, Some(call), say_now);
    let Some(project) = notices.tolerate("cannot hide the plugin cache", opened) else {
        command.env_remove(CACHE_VARIABLE);
        return launch(command);
    };
    let outcome = match call.kind() {
        Kind::Init => init::run(&project, call, launch),
        _ => lock::run(&project, call, launch),
    };
    project.close(notices);
    outcome
}
