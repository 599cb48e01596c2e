//! What can be written into the ledger.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Effect, Inventory, LeftState, Run, SnapshotId, StateId};

/// All that a run leaves in the ledger at its start, or at its end. It is written in one transaction.
#[derive(Debug, Default)]
pub struct RunEntry {
    pub run: Run,
    pub(super) notes: Vec<(StateId, Note)>,
}

#[derive(Debug)]
pub enum Note {
    /// This run is now the last to have reached it.
    Reached(Milestone),
    /// No run counts as having reached it any more.
    Withdrawn(Milestone),
    Inventory(Inventory),
    /// An address was found to have come or gone elsewhere. It is noted once, however many runs find that.
    MovedElsewhere(String, Effect),
    /// `None` from the start of a run that may write, and after one whose result is unknown.
    Left(Option<LeftState>),
    /// `None` if the lock was found free.
    Lock(Option<LockSighting>),
    /// What the guard found in the last plan. `null` if that one could not be reviewed.
    Review(serde_json::Value),
    /// What the guard remembers of the run's project directory, on this state.
    Checkout(serde_json::Value),
    Wrote(StateWrite),
    /// A run that died no longer matters: the lock has been shown to be free, and the state whole.
    Settled(Box<Run>),
    LineageRead {
        lineage: String,
        fingerprint: String,
    },
}

/// Something that a later run may ask about: "which run last…?"
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// Started Terraform or OpenTofu.
    Ran,
    /// Succeeded, with a command that writes the state.
    Wrote,
    /// Applied a whole plan.
    Applied,
    /// Applied a whole plan, with no sign that the state is another directory's.
    Owned,
    /// Showed that the resources agree with its versions: by a whole apply, or by a whole plan without changes.
    Agreed,
    /// Applied a whole plan that was given variable files.
    AppliedVarFiles,
    /// Destroyed everything.
    Destroyed,
    /// Saved the plan with this SHA-256.
    SavedPlan(String),
}

/// A remote lock that was found held, so that a later `-lock=false` is warned without a probe.
#[derive(Debug, Serialize, Deserialize)]
pub struct LockSighting {
    pub at: Timestamp,
    pub holder: String,
}

/// A change of a state, by the snapshots on either side of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateWrite {
    pub previous: Option<SnapshotId>,
    pub result: Option<SnapshotId>,
}

/// The kinds of sighting. They are stored, so they must not change.
pub(super) mod kind {
    pub const INVENTORY: &str = "inventory";
    pub const LEFT_STATE: &str = "left";
    pub const LOCK: &str = "lock";
    pub const REVIEW: &str = "review";

    pub fn checkout(project: &str) -> String {
        format!("checkout {project}")
    }
}

impl RunEntry {
    pub fn new(run: Run) -> Self {
        Self { run, notes: Vec::new() }
    }

    /// About the state that the run locked.
    pub fn note(&mut self, note: Note) {
        self.notes.push((self.run.state_id.clone(), note));
    }

    pub fn note_on(&mut self, state: &StateId, note: Note) {
        self.notes.push((state.clone(), note));
    }
}

impl Milestone {
    /// It is stored, so it must not change.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Ran => "ran".to_owned(),
            Self::Wrote => "wrote".to_owned(),
            Self::Applied => "applied".to_owned(),
            Self::Owned => "owned".to_owned(),
            Self::Agreed => "agreed".to_owned(),
            Self::AppliedVarFiles => "applied var files".to_owned(),
            Self::Destroyed => "destroyed".to_owned(),
            Self::SavedPlan(sha256) => format!("saved plan {sha256}"),
        }
    }
}
