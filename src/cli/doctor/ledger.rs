//! The ledger of runs.

use super::{Level, Report};
use crate::cli::Session;
use crate::{importer, ui};

pub fn check(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    ctx.ledger.verify();
    if let Some(problem) = ctx.ledger.take_problem() {
        let fix = format!(
            "remove the cause, or start a new ledger, which loses no snapshot: mv {0} {0}.old",
            ui::quote(ctx.paths.store("ledger"))
        );
        report.add(Level::Problem, format!("{problem:#}"), fix);
    } else if importer::has_journals(ctx) {
        let message = "the runs of an earlier tfshim are not in the ledger yet, so they were not checked";
        report.add(Level::Note, message, "tfshim log --all");
    }
}
