//! Asks the providers for their schemas.

use std::time::Duration;

use super::Binary;
use crate::context::Context;
use crate::process::helper;
use crate::terraform::schema::Sensitivity;

/// `None` if the project is not initialised.
pub fn sensitivity(ctx: &Context, binary: &Binary) -> Option<Sensitivity> {
    let mut command = binary.helper(ctx, &ctx.dir);
    let output = helper::run(command.args(["providers", "schema", "-json"]), Duration::from_secs(300)).ok()?;
    Sensitivity::parse(&output.stdout)
}
