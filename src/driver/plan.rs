//! Reads a saved plan: straight from its zip in milliseconds, or else through `show -json`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::Binary;
use crate::context::Context;
use crate::process::helper;
use crate::terraform::plan::Plan;
use crate::ui;

pub fn read(ctx: &Context, binary: &Binary, path: &Path) -> Result<Plan> {
    Plan::from_archive(fs_err::File::open(path)?).or_else(|error| {
        ui::debug(|| format!("asking `show -json` about {}: {error:#}", ui::path(path)));
        show(ctx, binary, path)
    })
}

pub fn show(ctx: &Context, binary: &Binary, path: &Path) -> Result<Plan> {
    let mut command = binary.helper(ctx, &ctx.dir);
    from_show(helper::start(command.args(["show", "-json"]).arg(path), Duration::from_secs(300))?)
        .with_context(|| format!("cannot read the plan {}", ui::path(path)))
}

pub fn from_show(mut running: helper::Running) -> Result<Plan> {
    let plan = Plan::from_json(&mut running);
    ensure!(running.finish()?.status.success(), "`show -json` failed");
    plan
}
