//! tfshim under the names `terraform` and `tofu`.

mod watch;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;

use crate::config::CacheMode;
use crate::context::Context;
use crate::env::Env;
use crate::hooks::Hooks;
use crate::terraform::args::Kind;
use crate::terraform::{Call, Flavor, Subcommand};
use crate::version::select::{self, Selected};
use crate::{process, providers, shell, ui};
use watch::Watch;

pub fn main(flavor: Flavor, env: Env, args: Vec<OsString>) -> ExitCode {
    ui::init(&env);
    match run(flavor, env, args) {
        Ok(status) => process::exit_like(status),
        Err(error) => {
            ui::error(&error);
            // Never 2, which means "changes" under `-detailed-exitcode`.
            ExitCode::FAILURE
        }
    }
}

fn run(flavor: Flavor, env: Env, args: Vec<OsString>) -> Result<ExitStatus> {
    let call = Call::parse(args, &env);
    let ctx = Context::load(env, call.chdir.as_deref());
    if call.is_on("no-color") {
        ui::forbid_color();
    }
    let is_completing = ctx.env.get("COMP_LINE").is_some();
    if let Some(install) = call.autocomplete.filter(|_| !is_completing) {
        return shell::autocomplete(&ctx, flavor, install).map(|()| ExitStatus::default());
    }

    let Selected { binary, has_come_back, ignores_downloads } = select::select(&ctx, flavor)?;
    let hand_over = || Err(process::exec(binary.command(&call.args)));
    if is_completing || has_come_back || ctx.env.is_on("TFSHIM_DISABLE") {
        return hand_over();
    }
    ui::debug(|| format!("`{}` is {:?}, for {}", call.name(), call.kind(), ui::path(&binary.path)));
    if call.kind() != Kind::PassThrough {
        ctx.config.report_problems();
    }

    let hooks = Hooks::of(&ctx, &call, &binary);
    let mut watch = Watch::before(&ctx, &call, &binary)?;
    let backup = watch.backup_id();
    hooks.before(backup.as_ref())?;

    // A console holds the lock, ignores interrupts, and unlocks when it reads the end of its terminal.
    if call.command == Subcommand::Console && std::io::stdin().is_terminal() {
        process::ignore_hang_up();
    }
    let installs =
        matches!(call.kind(), Kind::Init | Kind::ProvidersLock) && ctx.config.providers.cache != CacheMode::Off;
    if !installs && !watch.has_steps_after() && !hooks.any_after() {
        return hand_over();
    }
    let outcome = match installs {
        true => providers::run(&ctx, &binary, &call, &mut |command| watch.launch(command)),
        false => watch.launch(binary.command(&call.args)),
    };

    outcome.iter().for_each(|outcome| process::keep_status(outcome.status));
    watch.after(outcome.as_ref().ok());
    let status = outcome?.status;
    if call.kind() == Kind::Init && status.code() == Some(1) && !ignores_downloads {
        select::suggest_retry(&ctx, &binary);
    }
    hooks.after(backup.as_ref(), status);
    Ok(status)
}
