//! tfshim under the names `terraform` and `tofu`.

mod facts;
mod gate;
mod observers;
mod output;
mod snapshots;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;

use crate::backup::Upkeep;
use crate::config::CacheMode;
use crate::context::Context;
use crate::driver::Binary;
use crate::env::Env;
use crate::guard::strict;
use crate::hooks::Hooks;
use crate::run::{Notice, Notices};
use crate::terraform::args::Kind;
use crate::terraform::{Call, Flavor, Subcommand};
use crate::version::select::{self, Selected};
use crate::{fs, process, providers, shell, ui};
use observers::Observers;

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
    let call = Call::parse_for(flavor, args, &env);
    let ctx = Context::load(env, call.chdir.as_deref());
    if call.is_on("no-color") {
        ui::forbid_color();
    }
    let is_completing = ctx.env.get("COMP_LINE").is_some();
    if !is_completing && let Some(install) = call.autocomplete {
        shell::autocomplete(&ctx, flavor, install)?.into_iter().for_each(Notice::print);
        return Ok(ExitStatus::default());
    }

    if call.kind() == Kind::WritesState {
        // Until the state has been found, it is taken to be here.
        fs::room::keep_for([ctx.dir.join("terraform.tfstate")]);
    }
    let is_disabled = is_completing || ctx.env.is_on("TFSHIM_DISABLE");
    if matches!(call.kind(), Kind::Plan | Kind::WritesState) && !is_disabled {
        ctx.ledger.open_ahead();
    }
    let Selected { binary, has_come_back, ignores_downloads } = select::select(&ctx, flavor, &Notice::print)?;
    if is_disabled || has_come_back {
        return Err(process::exec(binary.command(&call.args)));
    }
    ui::debug(|| format!("`{}` is {:?}, for {}", call.name(), call.kind(), ui::path(&binary.path)));
    if call.kind() != Kind::PassThrough {
        Notices::of_settings(&ctx.config).print();
    }

    if call.command == Subcommand::Console && std::io::stdin().is_terminal() {
        // A console holds the lock, ignores interrupts, and unlocks when it reads the end of its terminal.
        process::ignore_hang_up();
    }
    let hooks = Hooks::of(&ctx, &call, &binary);
    if call.kind() == Kind::PassThrough && !hooks.any_before() && !hooks.any_after() {
        return Err(process::exec(binary.command(&call.args)));
    }
    let status = watch(&ctx, &call, &binary, &hooks)?;
    if call.kind() == Kind::Init
        && status.code() == Some(1)
        && !ignores_downloads
        && let Some(notice) = select::retry_advice(&ctx, &binary)
    {
        notice.print();
    }
    Ok(status)
}

/// The run itself; see docs/architecture.md. An error before Terraform has started is a refusal.
// Not inlined, so that a call which only passes through touches little stack.
#[inline(never)]
fn watch(ctx: &Context, call: &Call, binary: &Binary, hooks: &Hooks) -> Result<ExitStatus> {
    strict::ensure_saved(ctx, binary, call)?;
    hooks.missed().print();
    let later_facts;
    let first_facts = facts::gather(ctx, call, binary, hooks.any_before())?;
    let mut observers = Observers::checking(first_facts.as_ref())?;
    hooks.before(observers.snapshot_before())?;
    if hooks.any_before() && facts::are_outdated(first_facts.as_ref(), ctx, call, binary) {
        later_facts = facts::gather(ctx, call, binary, false)?;
        observers = Observers::checking(later_facts.as_ref())?;
    }

    let upkeep = (call.kind() != Kind::PassThrough).then(|| Upkeep::start(ctx));
    let installs =
        matches!(call.kind(), Kind::Init | Kind::ProvidersLock) && ctx.config.providers.cache != CacheMode::Off;
    let exit = if installs {
        Notices::printing(|notices| install_providers(ctx, call, binary, &observers, notices))?
    } else if observers.any() || hooks.any_after() {
        observers.launch(binary.command(&call.args))?
    } else {
        return Err(process::exec(binary.command(&call.args)));
    };

    process::keep_status(exit.status);
    observers.conclude(&exit);
    Notices::printing(|notices| upkeep.map(|upkeep| upkeep.finish(notices)));
    if !installs
        && exit.status.code() == Some(1)
        && let Some(notice) = providers::missing_packages(ctx, binary)
    {
        notice.print();
    }
    hooks.after(observers.snapshot_before(), exit.status, &Notice::print);
    Ok(exit.status)
}

/// Runs `init` or `providers lock` with the provider store.
fn install_providers(
    ctx: &Context,
    call: &Call,
    binary: &Binary,
    observers: &Observers,
    notices: &mut Notices,
) -> Result<process::Exit> {
    let (next, installation) = providers::Installation::prepare(ctx, binary, call, &Notice::print, notices)?;
    let exit = match next {
        providers::Next::Run(command) => observers.launch(*command),
        providers::Next::Exit(status) => Ok(status.into()),
    };
    installation.finish(exit.as_ref().ok())?;
    exit
}
