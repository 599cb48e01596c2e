//! Provider packages and lock files.
//!
//! Terraform never sees a shared cache, because it would take packages from it without learning
//! their signed hashes, and would unpack over them in place. Instead, before `init`:
//!
//! 1. Terraform is asked which versions it would select (`selection`).
//! 2. Those that the `store` lacks are fetched by Terraform itself, in a scratch configuration
//!    with no lock file and no mirror, so that what it writes there is the origin's word (`origin`).
//! 3. The hashes go into the lock file, and the packages into `.terraform` as hard links (`init`).
//!
//! The user's own `init` then finds everything installed, and checks each package against the lock
//! file. Whatever is missing or damaged it downloads as usual, so no failure here can stop it.

pub mod check;
pub mod health;
mod hide;
mod init;
mod installed;
mod lock;
mod origin;
mod package;
mod project;
mod scratch;
mod selection;
mod shadow;
pub mod store;

use std::process::Command;

use anyhow::Result;

pub use lock::fix;

use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::process::Outcome;
use crate::terraform::Call;
use crate::terraform::args::Kind;
use crate::terraform::cli_config::CACHE_VARIABLE;
use crate::ui;
use project::Project;

/// Runs a command as the user's own, supervised.
pub type Launch<'a> = &'a mut dyn FnMut(Command) -> Result<Outcome>;

/// Carries out `init` or `providers lock`. The user's `init` is launched exactly once.
pub fn run(ctx: &Context, binary: &Binary, call: &Call, launch: Launch) -> Result<Outcome> {
    let mut command = binary.command(&call.args);
    let has_lock_files = !binary.predates(ctx, 0, 14);
    let must_hide = ctx.config.providers.cache == CacheMode::Hide && call.kind() == Kind::Init;
    // Without a lock file there is nothing for the user's cache to spoil, and no way to replace it.
    if !ctx.dir.is_dir() || !(has_lock_files || must_hide) {
        return launch(command);
    }
    let Some(project) = ui::tolerate("cannot hide the plugin cache", Project::open(ctx, binary, Some(call))) else {
        command.env_remove(CACHE_VARIABLE);
        return launch(command);
    };
    match call.kind() {
        Kind::Init => init::run(&project, call, launch),
        _ => lock::run(&project, call, launch),
    }
}
