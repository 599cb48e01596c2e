//! Provider packages and lock files.

use std::process::Command;

use anyhow::Result;

use crate::context::Context;
use crate::process::Outcome;
use crate::terraform::{Binary, Call};

/// Carries out `init` or `providers lock`. `launch` runs a command as the user's own, supervised.
pub fn run(
    _ctx: &Context,
    binary: &Binary,
    call: &Call,
    launch: &mut dyn FnMut(Command) -> Result<Outcome>,
) -> Result<Outcome> {
    launch(binary.command(&call.args))
}
