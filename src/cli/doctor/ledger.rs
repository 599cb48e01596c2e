//! The ledger of runs.

use super::{Level, Report};
use crate::cli::Session;
use crate::importer;

pub fn check(session: &Session, report: &mut Report) {
    let ctx = &session.ctx;
    ctx.ledger.verify();
    if let Some(problem) = ctx.ledger.take_problem() {
        let fix = "remove the cause; the next plan or apply sets a damaged ledger aside, and no snapshot is lost";
        report.add(Level::Problem, format!("{problem:#}"), fix);
    } else if importer::is_pending(ctx) {
        let message = "the runs of an earlier tfshim are not in the ledger yet, so they were not checked";
        report.add(Level::Note, message, "tfshim log --all");
    }
}
