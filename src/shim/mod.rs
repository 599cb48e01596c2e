//! tfshim under the names `terraform` and `tofu`.

pub mod select;

use std::ffi::OsString;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, bail};

use crate::config::CacheMode;
use crate::context::Context;
use crate::env::Env;
use crate::process::{self, Protection};
use crate::terraform::args::Kind;
use crate::terraform::{Call, Flavor};
use crate::{providers, ui};

pub fn main(flavor: Flavor, env: Env, args: Vec<OsString>) -> ExitCode {
    ui::init(&env);
    match run(flavor, env, args) {
        Ok(status) => process::exit_like(status),
        Err(error) => {
            ui::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(flavor: Flavor, env: Env, args: Vec<OsString>) -> Result<ExitStatus> {
    let call = Call::parse(args, &env);
    if call.autocomplete.is_some() {
        bail!("autocomplete is not supported");
    }
    let ctx = Context::load(env, call.chdir.as_deref());
    let selected = select::select(&ctx, flavor)?;
    let installs =
        matches!(call.kind(), Kind::Init | Kind::ProvidersLock) && ctx.config.providers.cache != CacheMode::Off;
    if selected.is_bounce || ctx.env.is_on("TFSHIM_DISABLE") || !installs {
        return Err(process::exec(selected.binary.command(&call.args)));
    }
    let mut launch = |command| process::supervise(command, Protection::None, |_| ());
    Ok(providers::run(&ctx, &selected.binary, &call, &mut launch)?.status)
}
