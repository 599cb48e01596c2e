//! Picks the binary for a call.

use anyhow::{Context as _, Result};

use crate::context::Context;
use crate::terraform::{Binary, Flavor};

pub struct Selected {
    pub binary: Binary,
    /// Another manager's shim has handed our own call back to us, so its steps have run already.
    pub is_bounce: bool,
}

pub fn select(ctx: &Context, flavor: Flavor) -> Result<Selected> {
    let this = std::env::current_exe()?.canonicalize()?;
    let path = which::which_in_all(flavor.command(), ctx.env.get("PATH"), ctx.env.cwd())?
        .find(|path| path.canonicalize().is_ok_and(|path| path != this))
        .with_context(|| format!("no {} on PATH", flavor.command()))?;
    Ok(Selected { binary: Binary { flavor, path, is_wrapper: false }, is_bounce: false })
}
