//! Points out an `errored.tfstate`, whether an earlier run left it or this one.

use anyhow::Result;

use crate::backup::StateBackup;
use crate::backup::errored::Errored;
use crate::ledger::RunEntry;
use crate::run::{Ending, Facts, Notices, Observer};
use crate::terraform::Subcommand;

pub struct UnsavedState<'a> {
    facts: &'a Facts<'a>,
    /// What was there before the run.
    found: Option<Errored>,
}

impl<'a> UnsavedState<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        Self { facts, found: Errored::find(facts.ctx) }
    }

    fn backup(&self) -> StateBackup<'a> {
        StateBackup::of_run(self.facts, &self.facts.state)
    }

    fn pushes(&self, errored: &Errored) -> bool {
        let Facts { ctx, call, .. } = self.facts;
        call.command == Subcommand::StatePush && call.positionals.iter().any(|path| errored.is_at(&ctx.dir.join(path)))
    }
}

impl Observer for UnsavedState<'_> {
    fn check(&mut self, notices: &mut Notices) -> Result<()> {
        if let Some(errored) = &self.found
            && self.facts.surely_uses_state()
            && !self.pushes(errored)
        {
            errored.report_found(&self.backup(), notices);
        }
        Ok(())
    }

    fn verdict(&mut self, ending: &Ending, _: &mut RunEntry, notices: &mut Notices) {
        let Some(errored) = Errored::find(self.facts.ctx) else { return };
        if self.pushes(&errored) && ending.outcome.succeeded() {
            notices.tolerate("the history was not updated", errored.settle(&self.backup().history()));
        } else if self.found.as_ref() != Some(&errored) {
            errored.report_new(&self.backup(), notices);
        }
    }
}
