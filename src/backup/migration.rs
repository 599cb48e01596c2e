//! The states that an `init` may move: it can replace those at the destination and empty the sources.

use anyhow::{Context as _, Result};
use jiff::{SignedDuration, Timestamp};

use crate::context::Context;
use crate::driver::{BackendAccess, Binary, Capability, resolve_backend};
use crate::project::{Backend, StateRef, datadir, local_workspaces};
use crate::run::Notices;
use crate::terraform::{Call, module};

/// How long after its last heartbeat a killed run may still have written.
const LAST_MOMENTS: SignedDuration = SignedDuration::from_secs(2);

/// Empty for an `init` that cannot migrate. The selected workspace at the destination comes first.
pub fn states_at_risk(ctx: &Context, binary: &Binary, init: &Call, notices: &mut Notices) -> Result<Vec<StateRef>> {
    if init.switch("backend") == Some(false) {
        return Ok(Vec::new());
    }
    let source = match Backend::recorded(ctx)? {
        Some(recorded) if !init.is_on("reconfigure") => Some(recorded.named_by(ctx, init)),
        _ => None,
    };
    let local = || local_workspaces(ctx, source.as_ref());
    let destination = || module::backend_block(&ctx.dir, binary.flavor);
    let may_migrate = match &source {
        // A first `init` offers to move the local states without being asked to.
        None => {
            let has_state = |name: &String| {
                let state = StateRef::new(ctx, None, name);
                state.path().is_some_and(|path| path.metadata().is_ok_and(|file| file.len() > 0))
                    || was_written_by_a_crash(ctx, &state)
            };
            local().iter().any(has_state) && destination().is_some()
        }
        Some(_) if init.is_on("migrate-state") || init.is_on("force-copy") => true,
        // So does any `init` before 0.15, and a move to HCP Terraform.
        Some(source) => {
            !binary.can(ctx, Capability::ExplicitMigration)
                || (!source.is_hosted() && destination().is_some_and(|declared| declared.kind == "cloud"))
        }
    };
    if !may_migrate {
        return Ok(Vec::new());
    }

    if ctx.config.backups.are_off() {
        let sources = local().into_iter().map(|name| StateRef::new(ctx, source.as_ref(), &name));
        return Ok(sources.filter(|state| was_written_by_a_crash(ctx, state)).collect());
    }

    let selected = datadir::workspace(ctx);
    let mut workspaces = match &source {
        Some(source) if source.is_hosted() => Vec::new(),
        // A backend without workspaces cannot list them.
        Some(source) if !source.is_local() => {
            BackendAccess::attempt(ctx, binary, source, BackendAccess::workspaces)?.unwrap_or_default()
        }
        _ => local(),
    };
    workspaces.retain(|name| *name != selected);
    workspaces.insert(0, selected);

    let mut backends = vec![source.clone()];
    match destination() {
        None => backends.insert(0, None),
        Some(declared) if ["cloud", "remote"].contains(&declared.kind.as_str()) => {}
        Some(declared) => {
            let resolved = resolve_backend(ctx, binary, &declared, init)
                .context("what this init may replace there is not backed up");
            if ctx.config.backups.required {
                backends.insert(0, Some(resolved?));
            } else if let Some(backend) = notices.tolerate("no backup of the destination", resolved) {
                backends.insert(0, Some(backend));
            }
        }
    }
    let mut states: Vec<StateRef> = Vec::new();
    for backend in &backends {
        for state in workspaces.iter().map(|name| StateRef::new(ctx, backend.as_ref(), name)) {
            if states.iter().all(|known| known.id != state.id) {
                states.push(state);
            }
        }
    }
    Ok(states)
}

/// An empty file is nothing to Terraform, but after a crash it is a state to be mended first. A migration
/// empties its source too, so the time of the last write has to tell the two apart.
fn was_written_by_a_crash(ctx: &Context, state: &StateRef) -> bool {
    let written = state.path().and_then(|path| Timestamp::try_from(path.metadata().ok()?.modified().ok()?).ok());
    let Some(written) = written else { return false };
    let runs = state.journal(ctx).open_runs();
    runs.iter().any(|open| open.run.writes_state && written.duration_since(open.last_seen) < LAST_MOMENTS)
}
