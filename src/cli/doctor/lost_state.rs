//! A state that is gone, empty or another one, where this machine last saw resources.

use super::{Level, Report};
use crate::cli::Session;
use crate::guard::inventory;
use crate::guard::wording::LossReport;
use crate::ledger::StateLoss;
use crate::terraform::local_lock;
use crate::terraform::state::Content;

/// A remote state is not read, so of one this tells what the last run found.
pub fn check(session: &Session, report: &mut Report) {
    // The check of the runs reports a state that cannot be found.
    let (ctx, Ok(state)) = (&session.ctx, session.state()) else { return };
    let inventory = inventory::load(ctx, &state);
    let loss = match state.path() {
        // Terraform empties the file each time that it writes it.
        Some(path) if local_lock::holder(path).is_ok_and(|holder| holder.is_some()) => return,
        Some(path) => Content::of_file(path).ok().and_then(|content| inventory.loss_in(&content)),
        None => inventory.loss,
    };
    if let Some(loss) = loss.filter(|loss| *loss != StateLoss::Emptied) {
        let LossReport { problem, restore } =
            LossReport::new(ctx, &state, loss, inventory.resources.len(), &inventory.last_sighting());
        let fix = restore.unwrap_or_else(|| "put back an older version of it; there is no snapshot here".to_owned());
        let condition = if loss == StateLoss::GoneOrEmpty { "unless someone ran destroy: " } else { "" };
        report.add(Level::Problem, problem, format!("{condition}{fix}"));
    } else if state.path().is_some() && inventory.expects_any() {
        report.ok("the state is the one that this machine last saw");
    }
}
