//! Finds the states that a call may write, backs them up, and gathers what the observers need to know.

use anyhow::{Context as _, Result};

use crate::backup::{History, Phase, StateBackup, migration};
use crate::config::GuardMode;
use crate::context::Context;
use crate::driver::{self, Binary, Capability, Scratch};
use crate::guard::strict;
use crate::ledger::Run;
use crate::lock::Lock;
use crate::project::StateRef;
use crate::run::{Backup, Facts, Notices, SavedPlan, var_files};
use crate::terraform::args::Kind;
use crate::terraform::plan::Plan;
use crate::terraform::{Call, Subcommand, lockfile};
use crate::{fs, importer, ui};

/// `None` for a call that touches no state. `is_provisional` says that a hook may yet initialise the
/// project, so a state that cannot be found is no cause for a word.
pub fn gather<'a>(
    ctx: &'a Context,
    call: &'a Call,
    binary: &'a Binary,
    is_provisional: bool,
) -> Result<Option<Facts<'a>>> {
    if call.kind() != Kind::PassThrough {
        Scratch::sweep(&ctx.paths);
        Notices::printing(|notices| importer::run(ctx, notices));
    }
    let writes = call.kind() != Kind::Plan;
    let states = Notices::printing(|notices| match find_states(ctx, call, binary, notices) {
        Err(_) if is_provisional => Ok(Vec::new()),
        states if writes && ctx.config.backups.required => {
            states.context("backups.required is set, so nothing was run")
        }
        states => Ok(notices.tolerate("the state is not backed up or checked", states).unwrap_or_default()),
    })?;
    if call.kind() == Kind::WritesState {
        fs::room::keep_for(states.iter().filter_map(|state| state.path().map(Into::into)));
    }
    let mut backed_up = Vec::new();
    for state in states {
        Notices::printing(|notices| importer::claim(ctx, &state, notices));
        let backup = StateBackup { ctx, binary, state: &state, command: call.name() };
        let before = if writes {
            Notices::printing(|notices| backup.automatic(Phase::Before, &Backup::NotRead, notices))?
        } else {
            Backup::NotRead
        };
        backed_up.push((state, before));
    }
    let mut backed_up = backed_up.into_iter();
    let Some((state, before)) = backed_up.next() else {
        // Without a state no observer will check a saved plan, so strict mode must not let it through.
        if !is_provisional {
            strict::ensure_checked_or_accepted(ctx, call)?;
        }
        return Ok(None);
    };
    let saved_plan = saved_plan(ctx, call, binary);
    let given_var_files = match &saved_plan {
        Some(saved) => var_files::of_saved_plan(&state.journal(ctx), saved.sha256.as_deref()),
        None => var_files::given(ctx, call),
    };
    Ok(Some(Facts {
        ctx,
        call,
        binary,
        id: Run::new_id(),
        is_shared: Lock { ctx, binary, state: &state }.is_in_use(),
        state,
        before,
        others: backed_up.collect(),
        saved_plan,
        given_var_files,
        provider_versions: lockfile::provider_versions(&ctx.dir).unwrap_or_default(),
    }))
}

/// Whether a hook has changed the target, the state, the providers or the plan since the facts were gathered.
pub fn are_outdated(facts: Option<&Facts>, ctx: &Context, call: &Call, binary: &Binary) -> bool {
    let Some(facts) = facts else { return true };
    let Ok(states) = find_states(ctx, call, binary, &mut Notices::default()) else { return true };
    let ids = facts.states().map(|(state, _)| &state.id);
    let plan_now = Plan::applied_by(&ctx.dir, call).and_then(|path| fs::sha256_of_file(&path).ok());
    !states.iter().map(|state| &state.id).eq(ids)
        || facts.states().any(|(state, before)| facts.writes_state() && is_outdated(ctx, state, before))
        || lockfile::provider_versions(&ctx.dir).unwrap_or_default() != facts.provider_versions
        || plan_now != facts.saved_plan.as_ref().and_then(|saved| saved.sha256.clone())
}

fn is_outdated(ctx: &Context, state: &StateRef, before: &Backup) -> bool {
    match (before, state.path()) {
        // The hook may be the one that signs in.
        (Backup::NotRead, _) => !state.is_hosted(),
        (_, Some(path)) => {
            // Reading a named pipe would wait for ever.
            let now = if path.is_file() { fs::sha256_of_file(path).unwrap_or_default() } else { String::new() };
            before.reading().is_some_and(|before| before.sha256 != now)
        }
        (_, None) if ctx.config.backups.required => true,
        // A hook's own call to `terraform` has left a snapshot, so the backend need not be asked again.
        (_, None) => before.id().is_none() || History::of(&ctx.paths, &state.id).ids().last() != before.id(),
    }
}

/// The one that Terraform locks comes first.
fn find_states(ctx: &Context, call: &Call, binary: &Binary, notices: &mut Notices) -> Result<Vec<StateRef>> {
    let of_call = || StateRef::of_call(ctx, call, binary.flavor, || !binary.can(ctx, Capability::ChdirOnly));
    match call.kind() {
        Kind::PassThrough | Kind::ProvidersLock => Ok(Vec::new()),
        Kind::Init if ctx.config.backups.are_off() && ctx.config.guard.mode == GuardMode::Off => Ok(Vec::new()),
        Kind::Init => migration::states_at_risk(ctx, binary, call, notices),
        Kind::WritesState if lacks_arguments(ctx, call) => Ok(Vec::new()),
        Kind::Plan | Kind::WritesState => of_call(),
        Kind::Unknown => {
            let states = of_call()?;
            // A typing error reaches no backend, so neither may its backup.
            let is_local = states.iter().all(|state| state.path().is_some());
            Ok(if is_local || driver::has_command(ctx, binary, &call.command) { states } else { Vec::new() })
        }
    }
}

/// Whether Terraform is sure to refuse the command line before it opens a state.
fn lacks_arguments(ctx: &Context, call: &Call) -> bool {
    use Subcommand::{Apply, Import, StateMv, StatePush, StateRm};
    match (&call.command, call.positionals.first()) {
        (Import | StateMv | StatePush | StateRm, None) => true,
        // A word could be the value of a flag that we do not know, or part of one that Terraform splits differently.
        (Apply, Some(plan)) if call.args.contains(plan) => {
            call.flags.iter().all(|(name, value)| value.is_some() || name == "auto-approve")
                && !ctx.dir.join(plan).exists()
        }
        _ => false,
    }
}

fn saved_plan(ctx: &Context, call: &Call, binary: &Binary) -> Option<SavedPlan> {
    let path = Plan::applied_by(&ctx.dir, call)?;
    let plan = match ctx.config.guard.mode {
        GuardMode::Off => None,
        _ => driver::plan::read(ctx, binary, &path).inspect_err(|error| ui::debug(|| format!("{error:#}"))).ok(),
    };
    Some(SavedPlan { sha256: fs::sha256_of_file(&path).ok(), path, plan })
}
