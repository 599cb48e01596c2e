//! What every parser of a run's output is told, so that all of them read it alike.

use super::Facts;
use crate::terraform::Subcommand;
use crate::terraform::address::Quoting;
use crate::terraform::output::{Expectations, ExpectedPlan, Format};
use crate::terraform::version::Capability;

impl Facts<'_> {
    pub fn expected_output(&self) -> Expectations {
        let can = |capability| self.binary.can(self.ctx, capability);
        let plans = (self.call.applies() || self.call.command == Subcommand::Plan) && self.call.positionals.is_empty();
        let prints_plan = plans && (!self.call.is_on("auto-approve") || can(Capability::PlanAlwaysPrinted));
        Expectations {
            format: if self.call.is_on("json") { Format::Json } else { Format::Text },
            quoting: if can(Capability::HclKeys) { Quoting::Hcl } else { Quoting::Go },
            plan: match self.plan() {
                Some(saved) => ExpectedPlan::Saved(saved.steps().collect()),
                None if prints_plan => ExpectedPlan::Printed,
                None => ExpectedPlan::Unknown,
            },
        }
    }
}
