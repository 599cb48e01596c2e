//! What Terraform said, whether in text or in JSON.

use super::totals::Totals;
use crate::terraform::lock_info::LockError;
use crate::terraform::plan::Change;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A managed instance that is in the state is being read from its provider.
    Refreshed {
        address: String,
        id: Option<String>,
    },
    /// Terraform's own note that the refresh found it deleted. From 1.2 on, text has the note only if something
    /// that changes refers to the resource.
    Gone {
        address: String,
    },
    Moved {
        from: String,
        to: String,
    },
    /// The plan imports it, so although it was refreshed it is not in the state.
    Imported {
        address: String,
    },
    /// Comes before the end of a plan, before a prompt and last of all, if the parser knows of a terminal.
    Cursor(Cursor),
    /// Before 0.15, `-auto-approve` prints no plan, and neither does the apply of a saved one.
    Planned(Change),
    /// The plan is complete. `None` where Terraform printed no totals. In text, deposed objects are taken out of
    /// the totals, as they are not `Planned`.
    PlanEnded(Option<Totals>),
    /// The question whether to apply the plan.
    Prompt,
    /// The answer was not "yes", so nothing was applied.
    Declined,
    Began(Step),
    /// A provisioner starts, between the beginning and the end of a creation or a destruction.
    Provisioning {
        address: String,
    },
    Done(Step),
    /// "Apply complete!" or "Destroy complete!". Deposed objects count as destroyed. In text this comes only at the
    /// end of the stream.
    Completed(Totals),
    /// An error, by its heading and the resource that it names. In text without a box, this and the events below
    /// come only at the end of the stream, as `Declined` does.
    Failed {
        summary: String,
        address: Option<String>,
    },
    LockError(LockError),
    Crash(Crash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// How many rows the output has filled so far.
    pub row: usize,
    /// How many of them the terminal shows.
    pub height: usize,
}

impl Cursor {
    /// `None` if there is no terminal.
    pub(super) fn event(self) -> Option<Event> {
        (self.height > 0).then_some(Event::Cursor(self))
    }
}

/// One operation on one managed instance, during an apply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub address: String,
    pub operation: Operation,
    pub id: Option<String>,
    /// The old object of a replacement that created the new one first.
    pub is_deposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Destroy,
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Provider,
    /// A provider's call was cancelled: a crash, unless the run was interrupted.
    Cancelled,
    Panic,
}
