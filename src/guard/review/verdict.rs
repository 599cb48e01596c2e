//! The one table that turns what is at stake, and why, into what tfshim does about it.

use serde::{Deserialize, Serialize};

use super::{LossAction, Request, Stake};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// `-replace` names this very address.
    ReplaceFlag,
    /// `-target` names this very address.
    TargetFlag,
    /// A `destroy`, or a taint.
    Command,
    /// The configuration has changed, with no sign of an accident.
    Edit,
    WrongTarget,
    StaleCheckout,
    Rename,
    Shift,
    Upgrade,
    /// The provider no longer finds it.
    Vanished,
    /// It has left the state, and nobody here asked for that.
    LeftState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Nothing,
    /// Listed if it has scrolled off the screen.
    Note,
    Warning,
    /// A warning, at which an unattended run stops.
    Stop,
}

pub fn verdict(stake: Stake, action: LossAction, cause: Cause, request: &Request) -> Verdict {
    use Cause::{Command, Edit, ReplaceFlag, TargetFlag, Upgrade};
    use LossAction::{Create, Destroy, Forget, Replace};

    // Whoever applies a saved plan has had the chance to read it.
    let stop_unless_saved = if request.applies_saved_plan { Verdict::Warning } else { Verdict::Stop };
    match (stake, action, cause) {
        (Stake::Routine, ..) => Verdict::Nothing,
        // These destroy nothing, so there is nothing to stop.
        (_, Create | Forget, _) => Verdict::Warning,

        (Stake::Protected, ..) => Verdict::Stop,

        // `-target` says which resource to work on. With nobody watching, that is no wish to replace it.
        (Stake::Data, Replace, TargetFlag) if request.is_unattended => stop_unless_saved,
        (_, _, ReplaceFlag | TargetFlag) => Verdict::Nothing,

        (Stake::Data, Destroy, Command | Edit) => Verdict::Warning,
        (Stake::Data, ..) => stop_unless_saved,

        (Stake::Ordinary, _, Command) => Verdict::Nothing,
        // A module's new version may well drop a resource.
        (Stake::Ordinary, _, Edit) | (Stake::Ordinary, Destroy, Upgrade) => Verdict::Note,
        (Stake::Ordinary, ..) => Verdict::Warning,
    }
}
