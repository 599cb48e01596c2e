//! Commands that a message suggests, spelt so that they work where the user stands.

use super::datadir;
use crate::context::Context;
use crate::terraform::Flavor;
use crate::ui;

/// A `terraform` or `tofu` command for this directory and workspace.
pub fn terraform(ctx: &Context, flavor: Flavor, arguments: &str) -> String {
    let chdir = if ctx.dir == ctx.env.cwd() { String::new() } else { format!(" -chdir={}", ui::quote(&ctx.dir)) };
    format!("{}{}{chdir} {arguments}", datadir::variables(ctx, &datadir::workspace(ctx)), flavor.command())
}
