//! Which commands a binary has.

use super::{Binary, helper_limit};
use crate::context::Context;
use crate::process::helper;
use crate::terraform::Subcommand;

/// A binary that cannot be asked is taken to have it.
pub fn has_command(ctx: &Context, binary: &Binary, command: &Subcommand) -> bool {
    let mut help = binary.helper(ctx, &ctx.dir);
    help.args(command.words().split(' ')).arg("-help");
    // For a word that it does not know after `state`, Terraform gives the help for `state`.
    let usage = format!(" {}", command.words());
    helper::run(&mut help, helper_limit(ctx)).map_or(true, |output| {
        let text = String::from_utf8_lossy(&output.stdout);
        output.status.success()
            && (!command.words().contains(' ') || text.lines().take(3).any(|line| line.contains(&usage)))
    })
}
